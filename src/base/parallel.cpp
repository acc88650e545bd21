#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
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

/// Waits for a moment without sleeping, since a network's next layer follows sooner than a thread can be woken.
template <class Condition>
bool spin_until(const Condition& holds) {
  constexpr std::chrono::microseconds kPatience{150};
  constexpr int kLooksPerTick = 64;
  for (const auto end = std::chrono::steady_clock::now() + kPatience; std::chrono::steady_clock::now() < end;) {
    for (int look = 0; look < kLooksPerTick; ++look) {
      if (holds()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("isb");
#endif
    }
  }
  return false;
}

/// One call of parallel_for. Its indices are cut into stretches; a thread that ends its own helps with the others.
class Job {
 public:
  Job(const std::function<void(int64_t)>& task, int64_t count, int64_t threads)
      : vacancies(threads - 1), task_(task), count_(count), stretches_(std::min(threads, kMostStretches)) {
    for (int64_t stretch = 0; stretch < stretches_; ++stretch) cursors_[stretch].next = start_of(stretch);
  }

  void drain(int64_t seat) {
    inside_task = true;
    try {
      for (int64_t turn = 0; turn < stretches_; ++turn) {
        const int64_t stretch = (seat + turn) % stretches_;
        const int64_t end = start_of(stretch + 1);
        std::atomic_ref next(cursors_[stretch].next);
        for (int64_t index = next++; index < end && !failed_; index = next++) task_(index);
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure = std::current_exception();
    }
    inside_task = false;
  }

  int64_t vacancies;  ///< Workers that may still join. The pool's lock guards it.
  std::atomic<int64_t> workers = 0;
  std::exception_ptr failure;

 private:
  static constexpr int64_t kMostStretches = 64;

  struct alignas(64) Cursor {
    int64_t next;
  };

  int64_t start_of(int64_t stretch) const { return ceil_div(count_ * stretch, stretches_); }

  const std::function<void(int64_t)>& task_;
  int64_t count_;
  int64_t stretches_;
  std::atomic<bool> failed_ = false;
  std::array<Cursor, kMostStretches> cursors_;
};

/// Workers that sleep when no job has come for a moment. A caller works on its own job too, so it ends even if none of
/// them is free.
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
    std::unique_lock lock = locked();
    hire(job.vacancies);
    open_jobs_.push_back(&job);
    const int64_t to_wake = job.vacancies - spinning_;
    has_work_ = true;
    lock.unlock();
    for (int64_t i = 0; i < to_wake; ++i) job_opened_.notify_one();

    job.drain(0);

    lock = locked();
    close(job);
    lock.unlock();
    const auto all_left = [&] { return job.workers == 0; };
    if (spin_until(all_left)) return;
    lock.lock();
    worker_left_.wait(lock, all_left);
  }

 private:
  /// The lock is held for far less time than it takes to sleep on it.
  std::unique_lock<std::mutex> locked() {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock && !spin_until([&] { return lock.try_lock(); })) lock.lock();
    return lock;
  }

  void close(Job& job) {
    std::erase(open_jobs_, &job);
    has_work_ = !open_jobs_.empty();
  }

  void hire(int64_t wanted) {
    try {
      for (; size_ < wanted; ++size_) std::thread([this, seat = size_ + 1] { serve(seat); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads are only slower.
    }
  }

  [[noreturn]] void serve(int64_t seat) {
    std::unique_lock lock = locked();
    while (true) {
      wait_for_work(lock);
      Job& job = *open_jobs_.front();
      ++job.workers;
      if (--job.vacancies == 0) close(job);
      lock.unlock();
      job.drain(seat);
      lock = locked();
      if (--job.workers == 0) worker_left_.notify_all();  // The job may be gone from here on.
    }
  }

  void wait_for_work(std::unique_lock<std::mutex>& lock) {
    while (open_jobs_.empty()) {
      ++spinning_;
      lock.unlock();
      const bool saw_work = spin_until([&] { return has_work_.load(); });
      lock = locked();
      --spinning_;
      if (!saw_work && open_jobs_.empty()) job_opened_.wait(lock);
    }
  }

  std::mutex mutex_;
  std::condition_variable job_opened_;
  std::condition_variable worker_left_;
  std::vector<Job*> open_jobs_;
  int64_t size_ = 0;
  int64_t spinning_ = 0;
  alignas(64) std::atomic<bool> has_work_ = false;  ///< Whether there are open jobs, for those without the lock.
};

}  // namespace

ThreadLimit::ThreadLimit(int threads) : previous_(std::exchange(thread_limit, threads)) {}
ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

int64_t thread_count() {
  static const int64_t kProcessors = usable_processors();
  if (inside_task) return 1;
  return thread_limit > 0 ? thread_limit : kProcessors;
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  const int64_t threads = std::min(count, thread_count());
  if (threads <= 1) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Job job(task, count, threads);
  Pool::instance().run(job);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace eaves
