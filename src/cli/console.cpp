#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "base/names.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

/// The last line of the terminal, redrawn in place.
class ProgressBar {
 public:
  void show(const Progress& progress) {
    constexpr int64_t kWidth = 30;
    const int64_t filled =
        std::clamp<int64_t>(kWidth * progress.done / std::max<int64_t>(progress.total, 1), 0, kWidth);
    draw(text("{:<12} [{}{}] {}/{}", progress.phase, std::string(filled, '#'), std::string(kWidth - filled, '.'),
              progress.done, progress.total));
  }

  void clear() { draw(""); }

 private:
  void draw(std::string line) {
    const std::lock_guard lock(mutex_);
    if (line == shown_) return;
    shown_ = std::move(line);
    std::fprintf(stderr, "\r%s\x1b[K", shown_.c_str());
  }

  std::mutex mutex_;
  std::string shown_;
};

ProgressBar progress_bar;

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

void write_line(std::FILE* stream, std::string_view line) {
  progress_bar.clear();
  const std::string shown = join(split(line, '\n'), "\n", printable);
  std::fwrite(shown.data(), 1, shown.size(), stream);
  std::fputc('\n', stream);
}

void log_message(LogLevel level, std::string_view message) {
  const char* label = level == LogLevel::Warning ? "warning" : level == LogLevel::Notice ? "notice" : "debug";
  write_line(stderr, text("eaves: {}: {}", label, message));
}

void report_to_console(CommonOptions& options, bool verbose) {
  options.log = [verbose](LogLevel level, std::string_view message) {
    if (verbose || level != LogLevel::Debug) log_message(level, message);
  };
  if (!is_terminal()) return;
  options.progress = [](const Progress& progress) {
    progress_bar.show(progress);
    return true;
  };
}

}  // namespace eaves::cli
