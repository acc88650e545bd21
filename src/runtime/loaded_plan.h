#pragma once

#include "runtime/constant_pool.h"

namespace eaves {

/// In the order of Plan::devices.
using Devices = std::vector<std::shared_ptr<Device>>;

/// A plan whose constants and code are on its devices. It is immutable, and contexts share it.
class LoadedPlan {
 public:
  /// What is loaded for the plan, or for one of its regions.
  struct Body {
    const Plan* plan = nullptr;
    std::vector<std::byte*> constants;                   ///< By buffer; null for the other kinds.
    std::vector<std::shared_ptr<const Module>> modules;  ///< By Step::code.
    std::vector<std::vector<Body>> regions;              ///< By step.
  };

  /// Shares constants with the other plans of `pool`, which have the same devices.
  LoadedPlan(std::shared_ptr<const Plan> plan, Devices devices, ConstantPool* pool = nullptr);

  const Plan& plan() const { return *plan_; }
  const Devices& devices() const { return devices_; }
  const Body& body() const { return body_; }

 private:
  std::shared_ptr<const Plan> plan_;
  Devices devices_;
  std::vector<Memory> constant_memory_;
  Body body_;
};

}  // namespace eaves
