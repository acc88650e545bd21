#include <filesystem>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/files/npy.h"
#include "cli/files/zip.h"
#include "cli/source.h"
#include "cli/stopwatch.h"
#include "eaves/refit.h"

namespace eaves::cli {
namespace {

Engine refit_from(const Engine& engine, const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored))
    if (const SharedBytes file = map_file(path); is_zip(file.bytes)) return refit(engine, read_npz(file, path));
  return refit(engine, path);
}

}  // namespace

void refit_command(const Arguments& arguments) {
  const Stopwatch stopwatch;
  check_destination(arguments.destination, {arguments.weights});
  const Engine old = load(arguments.source, {static_cast<const CommonOptions&>(arguments.build)});
  const Engine engine = refit_from(old, arguments.weights);
  engine.save(arguments.destination);
  print("Refitted {} for {} in {:.2f} s", arguments.destination, engine.device_name(), stopwatch.seconds());
}

}  // namespace eaves::cli
