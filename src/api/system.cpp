#include "eaves/system.h"

#include "api/guard.h"
#include "api/machine.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/survey.h"

namespace eaves {

System survey() {
  return api::guarded(0, [] {
    System system{.why_no_gpu = cuda::why_unavailable().value_or("")};
    cuda::survey(system);
    const api::Machine host = api::Machine::open({api::DeviceChoice::Kind::Cpu}, Reporter(nullptr));
    system.devices.push_back({host.device(), api::describe(host.info())});
    return system;
  });
}

}  // namespace eaves
