#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/math.h"

namespace eaves {
namespace {

thread_local int thread_limit = 0;
thread_local bool inside_task = false;

/// The processors' worth of time that a container may use, under either version of control groups; 0 if unlimited.
int64_t processor_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

int64_t usable_processors() {
  cpu_set_t allowed;
  const int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::max<int64_t>(1, std::thread::hardware_concurrency());
  const int64_t quota = processor_quota();
  return quota > 0 ? std::min(count, quota) : count;
}

/// One call of parallel_for.
struct Job {
  const std::function<void(int64_t)>& task;
  const int64_t count;
  int64_t vacancies;  ///< Workers that may still join. The pool's lock guards this and `workers`.
  int64_t workers = 0;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  void drain() {
    inside_task = true;
    try {
      for (int64_t index = next++; index < count; index = next++) task(index);
    } catch (...) {
      next = count;
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    inside_task = false;
  }
};

/// Workers that sleep between jobs. A caller works on its own job too, so it ends even if none of them is free.
class Pool {
 public:
  /// Never destroyed, since its workers outlive main(). A forked child has none of them, and so starts afresh.
  static Pool& instance() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  void run(Job& job) {
    std::unique_lock lock(mutex_);
    hire(job.vacancies);
    open_jobs_.push_back(&job);
    const int64_t wanted = job.vacancies;
    lock.unlock();
    for (int64_t i = 0; i < wanted; ++i) job_opened_.notify_one();

    job.drain();

    lock.lock();
    std::erase(open_jobs_, &job);
    worker_left_.wait(lock, [&] { return job.workers == 0; });
  }

 private:
  void hire(int64_t wanted) {
    try {
      for (; size_ < wanted; ++size_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads are only slower.
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      job_opened_.wait(lock, [&] { return !open_jobs_.empty(); });
      Job& job = *open_jobs_.front();
      ++job.workers;
      if (--job.vacancies == 0) open_jobs_.erase(open_jobs_.begin());
      lock.unlock();
      job.drain();
      lock.lock();
      if (--job.workers == 0) worker_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_opened_;
  std::condition_variable worker_left_;
  std::vector<Job*> open_jobs_;
  int64_t size_ = 0;
};

}  // namespace

ThreadLimit::ThreadLimit(int threads) : previous_(std::exchange(thread_limit, threads)) {}
ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

void parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  static const int64_t kProcessors = usable_processors();
  const int64_t threads = std::min(count, thread_limit > 0 ? thread_limit : kProcessors);
  if (threads <= 1 || inside_task) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Job job{.task = task, .count = count, .vacancies = threads - 1};
  Pool::instance().run(job);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace eaves
