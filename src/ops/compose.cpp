#include "ops/compose.h"

#include <unordered_map>

#include "base/fail.h"
#include "base/hash.h"

namespace eaves::ops {
namespace {

struct Request {
  const Value* value;
  Index index;
  Expr guard;

  bool operator==(const Request&) const = default;
};

struct RequestHash {
  size_t operator()(const Request& request) const {
    uint64_t hash = hash_combine(std::hash<const Value*>{}(request.value), request.guard->hash);
    for (const Expr& position : request.index) hash = hash_combine(hash, position->hash);
    return hash;
  }
};

class Composer {
 public:
  explicit Composer(const Boundary& boundary) : boundary_(boundary) {}

  /// Remembers its answers: without that, a chain of diamonds would take exponential time.
  Expr element(const Request& request) {
    if (const auto known = done_.find(request); known != done_.end()) return known->second;
    const std::optional<Expr> at_boundary = boundary_(*request.value, request.index, request.guard);
    const Expr result = at_boundary ? *at_boundary : inline_producer(request);
    done_.emplace(request, result);
    return result;
  }

 private:
  class NodeOperands final : public Operands {
   public:
    NodeOperands(Composer& composer, const Node& node, Expr guard)
        : composer_(composer), node_(node), guard_(std::move(guard)) {}

    Expr load(size_t operand, const Index& index, const Expr& guard) override {
      const Value* input = node_.inputs[operand];
      const Expr wanted = guard_ & guard;
      if (always(!wanted)) return Expr::integer(input->dtype(), 0);
      return composer_.element({input, index, wanted});
    }

    Expr reduce(Op combiner, const Shape& extents, const std::function<Expr(const Index&)>& body) override {
      Index variables;
      for (const Expr& extent : extents)
        variables.push_back(extent == 0 || extent == 1 ? Expr(0)
                                                       : Expr::index(text("%k{}", composer_.loops_++), extent));
      Expr result = body(variables);
      for (size_t loop = extents.size(); loop-- > 0;) {
        if (extents[loop] == 0) return identity_of(combiner, result.dtype());
        if (extents[loop] != 1) result = Expr::reduce(combiner, variables[loop], extents[loop], result);
      }
      return result;
    }

    Expr checked(const Expr& condition, const Expr& value) override { return required(condition | !guard_, value); }

   private:
    Composer& composer_;
    const Node& node_;
    Expr guard_;
  };

  Expr inline_producer(const Request& request) {
    const Node* node = request.value->producer;
    ensure(node != nullptr && node->primitive->element != nullptr, "composition stops where there is no expression");
    const auto assumption = node->primitive->assumption;
    const Expr sizes_fit = assumption != nullptr ? assumption(*node) : Expr::boolean(true);
    NodeOperands operands(*this, *node, request.guard & sizes_fit);
    const Expr result = node->primitive->element(*node, request.index, operands);
    return always(sizes_fit) ? result : required(sizes_fit | !request.guard, result);
  }

  const Boundary& boundary_;
  std::unordered_map<Request, Expr, RequestHash> done_;
  int loops_ = 0;
};

}  // namespace

Expr compose(const Value& value, const Index& index, const Boundary& boundary, const Expr& guard) {
  return Composer(boundary).element({&value, index, guard});
}

}  // namespace eaves::ops
