#include "backends/reference/reference.h"

#include <array>

#include "base/fail.h"
#include "plan/interpreted.h"

namespace eaves {
namespace {

class ReferenceBackend final : public Backend {
 public:
  const DeviceInfo& info() const override { return device_->info(); }
  std::shared_ptr<Device> device() const override { return device_; }

  bool accepts(const Node& /*node*/) const override { return true; }
  bool takes_any_view() const override { return false; }
  LayoutWishes wishes(const Node& /*node*/, Multiply /*multiply*/) const override { return {}; }

  std::span<const std::unique_ptr<Tactic>> tactics() const override { return tactics_; }
  bool is_tuned() const override { return false; }

  std::string compiler_fingerprint() const override { return {}; }
  Tensor compile(const std::string& /*source*/) const override { broken("reference kernels have no source"); }

 private:
  std::shared_ptr<Device> device_ = reference_device();
  std::array<std::unique_ptr<Tactic>, 1> tactics_{interpreting_tactic("reference", [](const Node&) { return true; })};
};

}  // namespace

std::shared_ptr<Backend> reference_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace eaves
