// Custom operators whose functions are Python's. _operators.py gives those the forms that users know.
#include "eaves/operators.h"

#include <nanobind/stl/variant.h>

#include "plain.h"

namespace eaves::python {
namespace {

/// It takes the GIL to be copied or destroyed.
using Callback = std::function<nb::object(nb::handle inputs, nb::handle attributes, nb::handle parts)>;
using PlainType = std::pair<std::string, std::vector<Size>>;
using PlainKernel = std::tuple<std::string, std::string, std::array<Size, 3>, std::array<int64_t, 3>,
                               std::vector<std::variant<Size, float>>, int64_t>;
using PlainAttribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                                    std::vector<std::string>, ConstHostArray>;

Tensor copy_of(const ConstHostArray& array) {
  return borrow_tensors({{"of an operator", array}}).begin()->second.clone();
}

nb::dict to_python(const OperatorAttributes& attributes) {
  nb::dict converted;
  for (const auto& [name, attribute] : attributes)
    converted[readable(name)] = std::visit(
        []<class T>(const T& value) {
          if constexpr (std::same_as<T, Tensor>)
            return nb::cast(share_tensor(value.clone()));
          else if constexpr (std::same_as<T, std::string>)
            return nb::object(nb::bytes(value.data(), value.size()));
          else
            return nb::cast(value);
        },
        attribute);
  return converted;
}

OperatorAttributes from_python(const std::map<std::string, PlainAttribute>& attributes) {
  OperatorAttributes converted;
  for (const auto& [name, attribute] : attributes)
    converted[name] = std::visit(
        []<class T>(const T& value) -> OperatorAttribute {
          if constexpr (std::same_as<T, ConstHostArray>)
            return copy_of(value);
          else
            return value;
        },
        attribute);
  return converted;
}

/// A Decomposition, which Python may hold on to for longer than that lasts.
struct Parts {
  std::weak_ptr<Decomposition> lent;

  Decomposition& get() const {
    if (lent.expired()) throw Error(ErrorKind::Usage, "this decomposition has ended; use it only within `decompose`");
    return *lent.lock();
  }
};

template <class Result>
Result call(const Callback& callback, const OperatorNode& node, Decomposition* parts = nullptr) {
  const nb::gil_scoped_acquire gil;
  const std::shared_ptr<Decomposition> loan(parts, [](Decomposition* /*not owned*/) {});
  return nb::cast<Result>(
      callback(nb::cast(node.inputs, nb::rv_policy::copy), to_python(node.attributes), nb::cast(Parts{loan})));
}

std::vector<OperandType> infer_with(const Callback& infer, const OperatorNode& node) {
  return each(call<std::vector<PlainType>>(infer, node), [](const PlainType& type) {
    const std::optional<DType> dtype = parse_dtype(type.first);
    if (!dtype)
      throw Error(ErrorKind::BadInput, "`infer` gives the type " + type.first + ", which eaves does not have");
    return OperandType{*dtype, type.second};
  });
}

std::vector<Tensor> run_with(const Callback& host, const std::vector<Tensor>& inputs,
                             const OperatorAttributes& attributes) {
  const nb::gil_scoped_acquire gil;
  // Python may keep the arrays, so they are copies.
  const auto arrays = each(inputs, [](const Tensor& input) { return share_tensor(input.clone()); });
  const nb::object results = host(nb::cast(arrays), to_python(attributes), nb::none());
  return each(nb::cast<std::vector<ConstHostArray>>(results), copy_of);
}

CudaKernel kernel_with(const Callback& cuda, const OperatorNode& node) {
  const auto [source, name, grid, block, scalars, shared_bytes] = call<PlainKernel>(cuda, node);
  return {source, name, grid, block, scalars, shared_bytes};
}

void register_callbacks(const std::string& name, int version, const std::map<std::string, Callback>& callbacks) {
  CustomOperator definition{name, version};
  for (const auto& [role, callback] : callbacks) {
    if (role == "infer") definition.infer = std::bind_front(infer_with, callback);
    if (role == "host") definition.host = std::bind_front(run_with, callback);
    if (role == "cuda") definition.cuda = std::bind_front(kernel_with, callback);
    if (role == "decompose")
      definition.decompose = [decompose = callback](Decomposition& parts, const OperatorNode& node) {
        return call<std::vector<Operand>>(decompose, node, &parts);
      };
  }
  register_operator(std::move(definition));
}

}  // namespace

void define_operators(nb::module_& module) {
  nb::class_<Size>(module, "Size")
      .def(nb::init<int64_t>())
      .def("value", &Size::value)
      .def("text", [](const Size& size) { return to_string(size); })
      .def("equals", [](const Size& a, const Size& b) { return a == b; })
      .def("combine", [](const Size& a, const std::string& operation, const Size& b) {
        static const std::map<std::string, Size (*)(const Size&, const Size&)> operations = {
            {"+", operator+ },
             {"-", operator- }, {"*", operator* }, {"//", operator/ }, {"%", operator% }, {"min", min}, {"max", max}};
        return operations.at(operation)(a, b);
      });
  nb::class_<Operand>(module, "Operand").def(nb::init<>()).def("type", [](const Operand& operand) {
    return PlainType(to_string(operand.dtype), operand.shape);
  });
  nb::class_<Parts>(module, "Parts")
      .def("apply", [](const Parts& parts, const std::string& op, const std::vector<Operand>& inputs,
                       const std::map<std::string, PlainAttribute>& attributes,
                       size_t count) { return parts.get().apply(op, inputs, from_python(attributes), count); })
      .def("constant",
           [](const Parts& parts, const ConstHostArray& array) { return parts.get().constant(copy_of(array)); });
  module.def("register_operator", register_callbacks);
  module.def("unregister_operator", unregister_operator);
}

}  // namespace eaves::python
