#include "plan/profiler.h"

#ifdef EAVES_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

#include <cstdlib>

#include "base/text.h"

namespace eaves {

#ifdef EAVES_HAS_NVTX

bool is_profiled() {
  static const bool has_tool = std::getenv("NVTX_INJECTION64_PATH") != nullptr;  // How NVTX itself finds one.
  return has_tool;
}

ProfilerRange::ProfilerRange(const Step& step) {
  constexpr size_t kMostNames = 8;
  if (!is_profiled()) return;
  const std::span names = std::span(step.source_nodes).first(std::min(step.source_nodes.size(), kMostNames));
  nvtxRangePushA(
      text("{}: {}{}", step.tactic, join(names, " + "), names.size() < step.source_nodes.size() ? " + ..." : "")
          .c_str());
}

ProfilerRange::~ProfilerRange() {
  if (is_profiled()) nvtxRangePop();
}

#else

bool is_profiled() { return false; }
ProfilerRange::ProfilerRange(const Step& /*step*/) {}
ProfilerRange::~ProfilerRange() = default;

#endif

}  // namespace eaves
