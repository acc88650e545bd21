#include "cli/exec/log.h"

#include <array>
#include <ctime>

#include "cli/console.h"
#include "cli/words.h"

namespace eaves::cli::exec {

void log(Level level, std::string_view lines) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  std::FILE* const stream = level == Level::Warning || level == Level::Error ? stderr : stdout;
  for (const std::string_view line : split(lines, '\n'))
    write_line(stream, text("[{}] [{}] {}", stamp.data(), static_cast<char>(level), line));
  std::fflush(stream);  // Scripts read both streams from one pipe.
}

}  // namespace eaves::cli::exec
