// The public side of custom operators: their registry, and arithmetic on sizes.
#include <mutex>

#include "base/fail.h"
#include "ops/custom.h"

namespace eaves {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const CustomOperator>> operators;
};

Registry& registry() {
  static auto* const instance = new Registry;  // Never destroyed: the functions' code may be unloaded by then.
  return *instance;
}

void replace(const std::string& name, std::shared_ptr<const CustomOperator> definition) {
  // The old one is destroyed outside the lock, since that runs the user's code.
  const std::scoped_lock lock(registry().mutex);
  registry().operators[name].swap(definition);
}

Size combine(Op op, const Size& a, const Size& b) { return size_of(binary(op, expr_of(a), expr_of(b))); }

Size divide(Op op, const Size& a, const Size& b) {
  require(b.value() != 0, "the size {} is divided by zero", to_string(a));
  return combine(op, a, b);
}

}  // namespace

void register_operator(CustomOperator definition) {
  const bool has_kernel = definition.host || definition.cuda;
  const bool is_complete = definition.decompose ? !definition.infer && !has_kernel : definition.infer && has_kernel;
  if (definition.name.empty()) fail(ErrorKind::Usage, "a custom operator needs a name, such as 'com.example.Swish'");
  if (!is_complete)
    fail(ErrorKind::Usage,
         "the custom operator '{}' needs `decompose` alone, or else `infer` with `host`, `cuda` or both",
         definition.name);
  const auto shared = std::make_shared<const CustomOperator>(std::move(definition));
  replace(shared->name, shared);
}

void unregister_operator(const std::string& name) { replace(name, nullptr); }

std::shared_ptr<const CustomOperator> ops::find_custom(const std::string& name) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().operators.find(name);
  return found != registry().operators.end() ? found->second : nullptr;
}

Size::Size(int64_t value) : Size(size_of(value)) {}
std::optional<int64_t> Size::value() const { return formula_->expr.constant(); }

Size operator+(const Size& a, const Size& b) { return combine(Op::Add, a, b); }
Size operator-(const Size& a, const Size& b) { return combine(Op::Sub, a, b); }
Size operator*(const Size& a, const Size& b) { return combine(Op::Mul, a, b); }
Size operator/(const Size& a, const Size& b) { return divide(Op::FloorDiv, a, b); }
Size operator%(const Size& a, const Size& b) { return divide(Op::Mod, a, b); }
Size min(const Size& a, const Size& b) { return combine(Op::Min, a, b); }
Size max(const Size& a, const Size& b) { return combine(Op::Max, a, b); }
bool operator==(const Size& a, const Size& b) { return expr_of(a) == expr_of(b); }

std::string to_string(const Size& size) {
  const Expr& expr = expr_of(size);
  return expr.op() == Op::Symbol ? expr->name : to_string(expr);
}

}  // namespace eaves
