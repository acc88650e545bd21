#include "backends/cuda/codegen/arguments.h"

#include <algorithm>

#include "base/fail.h"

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
  }
  broken("an element type without a spelling");
}

Arguments::Arguments(const Site& site, const Value& output)
    : site_(site), output_{"output", site.view(&output).dtype, site.view(&output).alignment()} {}

int Arguments::slot_of(const Value& value) {
  const auto [entry, is_new] = slots_.emplace(&value, fields_.size());
  if (!is_new) return entry->second;
  std::string name = text("input{}", entry->second);
  if (value.constant) {
    add(std::move(name), value.dtype(), {{&value}, "plain", [tensor = *value.constant] { return tensor; }});
  } else {
    fields_.push_back({std::move(name), site_.view(&value).dtype, site_.view(&value).alignment()});
    step_inputs_.emplace_back(&value);
  }
  return entry->second;
}

void Arguments::add(std::string name, DType dtype, PackedConstant constant) {
  fields_.push_back({std::move(name), dtype, kBufferAlignment});
  step_inputs_.emplace_back(std::move(constant));
}

std::string Arguments::size(const Expr& size) {
  if (std::ranges::find(sizes_, size) == sizes_.end()) sizes_.push_back(size);
  return text("args.size{}", std::ranges::find(sizes_, size) - sizes_.begin());
}

std::string Arguments::declaration() const {
  std::string code = "struct Arguments {\n";
  for (const Field& field : fields_) code += text("  const {}* {};\n", stored_type(field.dtype), field.name);
  code += text("  {}* {};\n  u32* status;\n", stored_type(output_.dtype), output_.name);
  for (size_t i = 0; i < sizes_.size(); ++i) code += text("  i64 size{};\n", i);
  return code + "};\n";
}

}  // namespace eaves::cuda
