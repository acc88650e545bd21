// libFuzzer's entry to each parser. $EAVES_FUZZ_TARGET chooses one. It may refuse its input, but not crash, hang, or
// blame itself. Models are lowered too, since that is where their attributes are first believed.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/temporary_folder.h"
#include "cli/files/npy.h"
#include "eaves/scales.h"
#include "formats/onnx/onnx.h"
#include "formats/tensorflow/reader/readers.h"
#include "runtime/file/engine_file.h"

namespace eaves {
namespace {

void read_onnx(const SharedBytes& file) { onnx::lower(onnx::read(file, ""), {}); }

/// Its content tells the binary and text forms of a GraphDef, a SavedModel and UFF apart, so only their seeds differ.
void read_tensorflow(const SharedBytes& file) {
  if (tensorflow::looks_like_model(file.bytes)) tensorflow::lower(tensorflow::read(file, "", {}), {});
}

/// Without waiting for the disk, which would take most of the time.
void write_quickly(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << cli::as_text(bytes);
}

/// The input is the index. The names are those of the seeds.
void read_checkpoint(const SharedBytes& index) {
  static const TemporaryFolder kFolder;
  const std::array<std::byte, 256> zeros{};
  write_quickly(kFolder / "variables.index", index.bytes);
  write_quickly(kFolder / "variables.data-00000-of-00001", zeros);
  tensorflow::Checkpoint checkpoint(kFolder / "variables");
  for (const char* name : {"layer/bias", "layer/weights"}) checkpoint.tensor(name);
}

/// The last item, and then the first, for which a compressed member starts again.
void read_ends(const cli::Stack& stack) {
  const int64_t count = stack.shape.empty() ? 1 : stack.shape[0];
  if (count == 0) return;
  stack.item(count - 1);
  stack.item(0);
}

/// Arrays are read whole, and an item at a time. A refusal by one reader must not hide the file from the other.
void read_both_ways(const std::function<void()>& whole, const std::function<void()>& by_items) {
  try {
    whole();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Internal) by_items();
    throw;
  }
  by_items();
}

void read_array(const SharedBytes& file) {
  read_both_ways([&] { cli::read_npy(file, "input"); }, [&] { read_ends(cli::open_npy(file, "input")); });
}

void read_arrays(const SharedBytes& file) {
  const auto by_items = [&] {
    for (const auto& [name, stack] : cli::open_npz(file, "input")) read_ends(stack);
  };
  read_both_ways([&] { cli::read_npz(file, "input"); }, by_items);
}

using Target = void (*)(const SharedBytes&);

Target chosen_target() {
  const std::map<std::string_view, Target> targets = {
      {"onnx", read_onnx},
      {"graph_def", read_tensorflow},
      {"graph_text", read_tensorflow},
      {"saved_model", read_tensorflow},
      {"uff", read_tensorflow},
      {"checkpoint", read_checkpoint},
      {"engine", [](const SharedBytes& file) { engine_file::read(file); }},
      {"scales", [](const SharedBytes& file) { parse_scales(cli::as_text(file.bytes)); }},
      {"npy", read_array},
      {"npz", read_arrays},
  };
  const char* name = std::getenv("EAVES_FUZZ_TARGET");
  if (name != nullptr && targets.contains(name)) return targets.at(name);
  std::fputs("set EAVES_FUZZ_TARGET to one of:", stderr);
  for (const auto& [known, target] : targets) std::fprintf(stderr, " %s", known.data());
  std::exit(2);
}

}  // namespace
}  // namespace eaves

/// An exception that escapes is a finding.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const eaves::Target kTarget = eaves::chosen_target();
  const std::span bytes = std::as_bytes(std::span(data, size));
  try {
    kTarget(eaves::share({bytes.begin(), bytes.end()}));
  } catch (const eaves::Error& error) {
    static const bool kMustAccept = std::getenv("EAVES_FUZZ_MUST_ACCEPT") != nullptr;  // For checking seeds.
    if (kMustAccept || error.kind() == eaves::ErrorKind::Internal) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the API reports it as a lack of memory.
  }
  return 0;
}
