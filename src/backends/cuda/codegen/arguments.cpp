#include "backends/cuda/codegen/arguments.h"

#include <algorithm>

#include "base/fail.h"
#include "plan/operand_constant.h"

namespace eaves::cuda {

std::string_view stored_type(DType dtype) {
  switch (dtype) {
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    case DType::Float16: return "Half";
    case DType::BFloat16: return "BFloat";
    case DType::Int8: return "i8";
    case DType::Int16: return "i16";
    case DType::Int32: return "int";
    case DType::Int64: return "i64";
    case DType::UInt8: return "u8";
    case DType::UInt16: return "u16";
    case DType::UInt32: return "u32";
    case DType::UInt64: return "u64";
    case DType::Bool: return "u8";
    case DType::Float8E4M3FN: return "Float8E4M3FN";
    case DType::Float8E4M3FNUZ: return "Float8E4M3FNUZ";
    case DType::Float8E5M2: return "Float8E5M2";
    case DType::Float8E5M2FNUZ: return "Float8E5M2FNUZ";
    case DType::Float8E8M0: return "Float8E8M0";
    case DType::Float4E2M1: return "Float4E2M1";
    case DType::Int4: return "Int4";
    case DType::UInt4: return "UInt4";
    case DType::Int2: return "Int2";
    case DType::UInt2: return "UInt2";
  }
  broken("an element type without a spelling");
}

Arguments::Arguments(const Site& site, std::span<const Value* const> outputs) : site_(site) {
  for (const Value* output : outputs) {
    const View& view = site.view(output);
    outputs_.push_back({outputs_.empty() ? "output" : text("output{}", outputs_.size()), view.dtype, view.alignment()});
  }
}

int Arguments::slot_of(const Value& value) {
  if (slots_.contains(&value)) return slots_.at(&value);
  if (value.constant) {
    auto [layout, packed] = OperandConstant::of(value, site_);
    repack(value, value.dtype(), View::of(0, value.dtype(), value.shape(), layout).strides, std::move(packed));
  } else {
    const View& view = site_.view(&value);
    add_input(value, {.dtype = view.dtype, .alignment = view.alignment(), .strides = view.strides});
    step_inputs_.emplace_back(&value);
  }
  return slots_.at(&value);
}

void Arguments::repack(const Value& value, DType dtype, Shape strides, PackedConstant packed) {
  add_input(value, {.dtype = dtype, .alignment = kBufferAlignment, .strides = std::move(strides)});
  step_inputs_.emplace_back(std::move(packed));
}

void Arguments::add_input(const Value& value, Field field) {
  slots_[&value] = static_cast<int>(fields_.size());
  field.name = text("input{}", fields_.size());
  fields_.push_back(std::move(field));
}

void Arguments::add(std::string name, DType dtype, PackedConstant constant) {
  fields_.push_back({std::move(name), dtype, kBufferAlignment});
  step_inputs_.emplace_back(std::move(constant));
}

int Arguments::slot_named(std::string_view name) const {
  const auto found = std::ranges::find(fields_, name, &Field::name);
  return found != fields_.end() ? static_cast<int>(found - fields_.begin()) : -1;
}

std::string Arguments::size(const Expr& size) {
  if (std::ranges::find(sizes_, size) == sizes_.end()) sizes_.push_back(size);
  return text("args.size{}", std::ranges::find(sizes_, size) - sizes_.begin());
}

std::string Arguments::declaration() const {
  std::string code = "struct Arguments {\n";
  for (const Field& field : fields_) code += text("  const {}* {};\n", stored_type(field.dtype), field.name);
  for (const Field& field : outputs_) code += text("  {}* {};\n", stored_type(field.dtype), field.name);
  code += "  u32* status;\n  u64* stamps;\n  CacheHints hints;\n";
  for (size_t i = 0; i < sizes_.size(); ++i) code += text("  i64 size{};\n", i);
  return code + "};\n";
}

}  // namespace eaves::cuda
