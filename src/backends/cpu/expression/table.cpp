#include "backends/cpu/expression/table.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/expression/machine.h"

namespace eaves::cpu {
namespace {

constexpr int64_t kEntries = 256;
/// No formula has an Argument in this slot.
constexpr int kIndexSlot = 1;

bool depends_on_the_index_alone(const Expr& function) {
  bool is_alone = true;
  visit(function, [&](const Expr& part) {
    is_alone &= part.op() != Op::Load && part.op() != Op::Symbol && part.op() != Op::Require &&
                (part.op() != Op::Argument || part->slot == kIndexSlot);
  });
  return is_alone;
}

/// By the interpreter, so that a table changes no result.
std::vector<uint8_t> tabulate(const Expr& function, const Expr& index, const Kernels& kernels) {
  const Expr column = Expr::index("%entry", kEntries);
  const Expr value = replaced(function, index, cast(index.dtype(), Expr::argument(0, DType::Float32)));
  std::array<float, kEntries> values{};
  std::iota(values.begin(), values.end(), lowest_byte(index.dtype()));
  const Bindings no_sizes;
  std::atomic<bool> fault;
  run_in_place(compile({cast(DType::Float32, value), column, {column}, {kEntries}}, kernels),
               {kernels, {}, nullptr, no_sizes, fault}, {0, 1, 0, kEntries}, values.data(), kEntries);
  std::vector<uint8_t> entries;
  for (const float entry : values) entries.push_back(static_cast<uint8_t>(entry - lowest_byte(function.dtype())));
  return entries;
}

}  // namespace

std::optional<Table> Table::of(const Expr& value, const Kernels& kernels) {
  std::vector<Expr> bytes;  // The earliest first.
  visit(value, [&](const Expr& part) {
    if (is_byte(part.dtype()) && part->reads_data && part != value) bytes.push_back(part);
  });
  for (const Expr& byte : bytes) {
    const Expr index = Expr::argument(kIndexSlot, byte.dtype());
    if (const Expr function = replaced(value, byte, index); depends_on_the_index_alone(function))
      return Table{byte, tabulate(function, index, kernels)};
  }
  return std::nullopt;
}

}  // namespace eaves::cpu
