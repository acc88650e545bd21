// A plan is plain data: what to run, where, in which order, and on which memory.
#pragma once

#include "ir/graph.h"
#include "plan/view.h"

namespace eaves {

/// The machine that a plan's steps were made for.
struct DeviceInfo {
  std::string backend;       ///< "cuda", "cpu" or "reference".
  std::string architecture;  ///< What its code runs on, such as "sm_90"; empty if on anything.
  std::string name;          ///< What it was tuned on, such as "NVIDIA H100 80GB HBM3".

  bool operator==(const DeviceInfo&) const = default;
};

struct Buffer {
  enum class Kind { Input, Output, Constant, Activation };

  Kind kind = Kind::Activation;
  int device = 0;      ///< Into Plan::devices.
  int64_t bytes = 0;   ///< At the largest sizes.
  int64_t offset = 0;  ///< An Activation's place in its device's arena.
  Tensor content;      ///< A Constant's.
};

struct Plan;

struct Step {
  enum class Kind {
    Compute,
    Copy,  ///< From one dense view to another, on any two devices.
    If,    ///< Operands as ops::kIf has them, all dense; `regions` has both branches.
    Loop,  ///< Operands as ops::kLoop has them, all dense; `regions` has the body.
  };

  Kind kind = Kind::Compute;
  int device = 0;
  /// The earlier steps that must end first. Steps that no chain of these orders may run side by side. A step may
  /// start early, but touches nothing other than constants until they have ended.
  std::vector<int> after;
  std::vector<View> inputs;
  std::vector<View> outputs;

  /// What the device runs: compiled code (into Plan::code, or -1) or a graph to interpret, and its parameters.
  int code = -1;
  std::shared_ptr<const Graph> graph;
  Attributes parameters;

  /// These have the devices of the plan around them, and arenas of their own.
  std::vector<Plan> regions;

  /// For reports, and for repeating a build.
  std::string tactic;
  std::string candidate;
  std::string choice_key;  ///< Identifies the nodes that it covers, and how they are stored.
  std::string kin_key;     ///< The same, whatever the constants are and wherever the nodes stand in their graph.
  std::string source_key;  ///< A digest of the source of its code.
  std::vector<std::string> source_nodes;
  double flops = 0;  ///< These three at the optimal sizes.
  double bytes = 0;
  double time_us = 0;
  Attributes account;  ///< A Compute step's: see plan/account.h.
};

/// A free size of the inputs, or one that an earlier stage has read from data.
struct SizeSymbol {
  std::string name;
  int64_t min = 0, opt = 0, max = 0;
};

/// What the steps rely on, and the symbols' ranges do not promise: that two branches meet at one size, for instance.
struct SizeCondition {
  Expr holds;
  std::string refusal;  ///< What goes wrong otherwise, in the user's words.

  /// Refuses sizes that break it. It allocates nothing otherwise.
  void check(const Bindings& sizes) const;
};

struct Plan {
  struct Port {
    std::string name;
    View view;  ///< The whole of an Input or Output buffer on device 0, dense, in the model's type.
  };

  std::vector<DeviceInfo> devices;
  std::vector<SizeSymbol> symbols;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Buffer> buffers;
  std::vector<int64_t> arena_bytes;       ///< By device.
  std::vector<Tensor> code;               ///< UInt8.
  std::vector<Step> steps;                ///< In an order in which they may run one by one.
  bool checked = true;                    ///< False if it was made for a described target, and so never ran.
  std::vector<SizeCondition> conditions;  ///< No step may run on sizes that break one.
  bool is_baseline = false;               ///< Whether steps are launched one by one. Such a plan is never stored.
};

/// Checks, without any device, that indices and views stay in bounds, that each read is ordered after the writes it
/// needs, and that buffers share memory only where dependencies order all their uses. Throws an internal error.
void verify(const Plan& plan);

}  // namespace eaves
