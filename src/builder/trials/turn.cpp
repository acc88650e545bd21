#include "builder/trials/turn.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <thread>

namespace eaves::builder {
namespace {

using namespace std::chrono_literals;

/// A build that is suspended keeps its turn, but must not hold up the others for ever.
constexpr auto kPatience = 5min;
constexpr auto kPollInterval = 5ms;

bool is_held_by_another(int lock) { return flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; }

void wait_for(int lock, const Reporter& reporter) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (is_held_by_another(lock)) {
    if (std::chrono::steady_clock::now() > deadline)
      return reporter.warn("another build keeps timing kernels, so this one times beside it and may choose badly");
    reporter.progress("waiting for another build", 0, 1);
    std::this_thread::sleep_for(kPollInterval);
  }
}

}  // namespace

Turn::Turn(const std::string& cache_folder, const Reporter& reporter) {
  if (cache_folder.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(cache_folder, ignored);
  lock_ = open(cache_folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  try {
    if (lock_ >= 0) wait_for(lock_, reporter);
  } catch (...) {
    close(lock_);
    throw;
  }
}

Turn::~Turn() {
  if (lock_ >= 0) close(lock_);
}

}  // namespace eaves::builder
