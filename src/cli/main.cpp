#include <cerrno>
#include <csignal>
#include <cstring>
#include <new>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"

namespace eaves::cli {
namespace {

void execute(Arguments arguments) {
  report_to_console(arguments.build, arguments.verbose);
  switch (arguments.command) {
    case Command::Build: build_command(arguments); break;
    case Command::Refit: refit_command(arguments); break;
    case Command::Run: run_command(arguments); break;
    case Command::Bench: bench_command(arguments); break;
    case Command::Explain: explain_command(arguments); break;
    case Command::Compare: compare_command(arguments); break;
    case Command::Inspect: inspect_command(arguments); break;
    case Command::Extract: extract_command(arguments); break;
    case Command::Convert: convert_command(arguments); break;
  }
  if (std::fflush(stdout) != 0) fail(ErrorKind::Resource, "cannot write the results: {}", std::strerror(errno));
}

/// Prints the message, and returns the exit status.
int report(ErrorKind kind, std::string_view message) {
  write_line(stderr, text("eaves: error: {}", message));
  return kind == ErrorKind::Usage ? 2 : kind == ErrorKind::Internal ? 3 : 1;
}

}  // namespace
}  // namespace eaves::cli

int main(int argc, char** argv) {
  using eaves::ErrorKind;
  using eaves::cli::report;
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files is then reported like a full disk.
  try {
    if (auto arguments = eaves::cli::parse_arguments(argc, argv)) eaves::cli::execute(std::move(*arguments));
    return 0;
  } catch (const eaves::Error& error) {
    return report(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::Resource, "out of host memory; use smaller inputs, or free some");
  } catch (const std::exception& error) {
    return report(ErrorKind::Internal, eaves::text("a fault in eaves, please report it: {}", error.what()));
  }
}
