#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace eaves {

/// While it lives, notes the constants whose elements this thread builds into expressions or into other constants. A
/// graph does not follow a change to one of those, although it may still read it elsewhere.
class ElementsRead {
 public:
  ElementsRead();
  ElementsRead(const ElementsRead&) = delete;
  ElementsRead& operator=(const ElementsRead&) = delete;
  ~ElementsRead();

  /// Does nothing unless one lives.
  static void note(const Tensor& constant);

  /// Takes the names from those constants, in regions too, so that nobody replaces them by name.
  void unname_in(Graph& graph) const;

 private:
  ElementsRead* outer_;
  std::unordered_set<const void*> elements_;
};

}  // namespace eaves
