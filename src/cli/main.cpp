#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "cli/exec/command.h"
#include "cli/failure.h"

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

/// Returns the exit status. Two commands have a syntax of their own.
int dispatch(int argc, const char* const* argv) {
  const std::vector<std::string> all(argv, argv + argc);
  const std::span words(all);
  if (argc > 0 && std::filesystem::path(words[0]).filename() == "trtexec") return exec::run(words[0], words.subspan(1));
  if (argc > 1 && words[1] == "help") {
    const std::array asked{argv[0], argc > 2 && words[2] != "help" ? argv[2] : "--help", "--help"};
    return dispatch(asked.size(), asked.data());
  }
  if (argc > 1 && words[1] == "exec") return exec::run(words[0] + " exec", words.subspan(2));
  if (argc > 1 && words[1] == "completion") {
    completion_command(words.subspan(2));
  } else if (auto arguments = parse_arguments(argc, argv)) {
    execute(std::move(*arguments));
  }
  return 0;
}

}  // namespace
}  // namespace eaves::cli

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files is then reported like a full disk.
  try {
    return eaves::cli::dispatch(argc, argv);
  } catch (...) {
    const auto [message, exit_status] = eaves::cli::current_failure();
    eaves::cli::write_line(stderr, "eaves: error: " + message);
    return exit_status;
  }
}
