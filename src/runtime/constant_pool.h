#pragma once

#include <map>

#include "plan/device.h"

namespace eaves {

/// The constants that an engine's plans have put on its devices, so that profiles which pack a weight alike share it.
/// It keeps none alive, and serves one thread at a time.
class ConstantPool {
 public:
  /// The memory that holds each of `constants`, which all belong on `device`. What is new takes one allocation.
  std::vector<Memory> upload(Device& device, std::span<const Buffer* const> constants);

 private:
  struct Resident {
    Tensor content;
    Memory::weak_type memory;
  };

  Memory find(const Buffer& constant) const;

  std::multimap<std::pair<int, size_t>, Resident> residents_;  ///< By device and size.
};

}  // namespace eaves
