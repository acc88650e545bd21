#include "cli/version.h"

#include <algorithm>

#include "base/table.h"
#include "base/text.h"
#include "eaves/eaves.h"
#include "eaves/system.h"

namespace eaves::cli {

std::string describe_version() {
  const System system = survey();
  std::vector<std::vector<std::string>> rows;
  if (!system.why_no_gpu.empty()) rows.push_back({"cuda", "none: " + system.why_no_gpu});
  for (const System::Device& device : system.devices) rows.push_back({device.name, device.description});
  for (const System::Library& library : system.libraries)
    rows.push_back({library.name, text("{} ({})", library.version, library.path)});
  if (system.why_no_gpu.empty() && std::ranges::count(system.libraries, "NVRTC", &System::Library::name) == 0)
    rows.push_back(
        {"NVRTC", "none: engines load, but building one needs `pip install eaves[cuda]` or the CUDA toolkit"});
  return text("eaves {}\n{}", version(), format_table("<<", rows));
}

}  // namespace eaves::cli
