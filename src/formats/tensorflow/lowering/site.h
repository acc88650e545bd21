#pragma once

#include <deque>
#include <unordered_map>

#include "formats/common/idioms.h"
#include "formats/common/size_arithmetic.h"

namespace eaves::tensorflow {

using namespace formats;

/// A node's results. Those that eaves does not compute are null, or left off the end.
using Results = std::vector<Value*>;

/// A list within a loop that is hoped to do no more with it than write the next element. A tensor that the loop only
/// appends to is such a list, of its pieces.
struct Filling {
  const size_t* variable = nullptr;  ///< Tells it from all others.
  Value* iteration = nullptr;
  int64_t first = 0;          ///< How many elements were written before the loop.
  Value* position = nullptr;  ///< Of this iteration's element, once that is written.
  Value* element = nullptr;
};

/// Tells the loop that it does more.
struct ListIsRead : std::exception {
  explicit ListIsRead(const Filling& filling) : variable(filling.variable) {}

  const size_t* variable;
};

/// A TensorArray or a TensorList. It does not reach the graph: writing makes another list of the same values.
struct List {
  Expr size;
  DType dtype = DType::Float32;
  std::optional<Shape> element;       ///< The shape of an element that was never written, where that is declared.
  bool grows = false;                 ///< Whether writing beyond the end makes it longer.
  Value* stacked = nullptr;           ///< All elements, along axis 0...
  std::map<int64_t, Value*> written;  ///< ...except for those written since, at known positions.
  Value* joined = nullptr;            ///< Instead of those: elements of unknown lengths, concatenated.
  std::optional<Filling> filling;     ///< Instead of any elements.
};

struct Complex {
  Value* real;
  Value* imaginary;
};

/// A lookup table that never changes: two vectors of one length.
struct Table {
  Tensor keys;
  Tensor values;
};

/// What is passed around like a tensor but is none: one of these, or the reason why using it is Unsupported.
using Other = std::variant<List, Complex, Table, std::string>;

/// Where nodes go: the model's graph, or a region inside another site.
class Site {
 public:
  explicit Site(Graph& graph) : graph_(&graph) {}
  Site(Graph& region, const Site& outer) : graph_(&region), others_(outer.others_) {}

  Graph& graph() const { return *graph_; }

  /// A value of the site around this one, for use here. Unless it is known, it becomes an input of the region.
  Value* capture(Value* outer);
  /// The outer values behind those inputs.
  const Results& arguments() const { return arguments_; }

  /// A stand-in, which belongs to no graph.
  Value* stand_in(Other other);
  /// Null for a tensor.
  const Other* other_of(const Value* value) const;
  const List* list_of(const Value* value) const { return std::get_if<List>(other_of(value)); }
  /// Refuses a stand-in.
  Value* tensor(Value* value) const;

  /// The elements of a small tensor. Those that depend on data become symbols, which the run binds.
  std::vector<Expr> elements_of(Value* value) { return reader_.elements_of(*graph_, value); }

  /// The same tensor as a constant or in terms of sizes, if it is small and follows from those. Shape arithmetic is
  /// thus done node by node, and whether a value is known shows without a search.
  Value* settled(Value* value);

 private:
  struct Others {
    std::deque<Value> stand_ins;
    std::unordered_map<const Value*, Other> meanings;
  };

  Graph* graph_;
  std::shared_ptr<Others> others_ = std::make_shared<Others>();
  Results arguments_;
  std::unordered_map<const Value*, Value*> captured_;
  formats::ElementReader reader_;
};

bool is_settled(const Value* value);

/// Tensors of one shape, along a new axis.
Value* stack(Graph& graph, const Results& elements, int64_t axis);
Value* stack(Graph& graph, const List& list);
/// The shape of a list's elements, if that is known yet.
std::optional<Shape> element_shape(const List& list);

}  // namespace eaves::tensorflow
