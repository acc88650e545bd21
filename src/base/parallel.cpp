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

#include "base/math.h"

namespace eaves {
namespace {

/// Processors fetch lines in pairs.
constexpr size_t kCacheLinePair = 128;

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

/// One call of parallel_for. Its indices are cut into stretches. A thread that ends its own helps with the others, from
/// their far ends, which leaves each owner an unbroken run.
class Job {
 public:
  Job(const std::function<void(int64_t)>& task, int64_t count, int64_t threads)
      : task_(task), count_(count), stretches_(std::min(threads, kMostStretches)) {
    for (int64_t i = 0; i < stretches_; ++i)
      cursors_[i] = {.left = start_of(i + 1) - start_of(i), .front = start_of(i), .back = start_of(i + 1)};
  }

  void drain(int64_t seat) {
    inside_task = true;
    try {
      for (int64_t turn = 0; turn < stretches_; ++turn) {
        Cursor& cursor = cursors_[(seat + turn) % stretches_];
        const std::atomic_ref left(cursor.left);
        // A look leaves the cursor in its owner's cache.
        while ((turn == 0 || left > 0) && left-- > 0 && !failed_)
          task_(turn == 0 ? std::atomic_ref(cursor.front)++ : --std::atomic_ref(cursor.back));
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure = std::current_exception();
    }
    inside_task = false;
  }

  std::exception_ptr failure;

 private:
  static constexpr int64_t kMostStretches = 64;

  struct alignas(kCacheLinePair) Cursor {
    int64_t left, front, back;
  };

  int64_t start_of(int64_t stretch) const { return ceil_div(count_ * stretch, stretches_); }

  const std::function<void(int64_t)>& task_;
  int64_t count_;
  int64_t stretches_;
  std::atomic<bool> failed_ = false;
  std::array<Cursor, kMostStretches> cursors_;
};

/// A thread and its mailbox, which is all that it shares with a caller: cores can be hundreds of nanoseconds apart.
class alignas(kCacheLinePair) Worker {
 public:
  explicit Worker(int64_t seat) {
    std::thread([this, seat] { serve(seat); }).detach();
  }

  /// False if it has another job.
  bool offer(const Job& job) {
    if (!replace(kIdle, offered(job))) return false;
    wake_sleepers();
    return true;
  }

  /// Takes back an offer that is still open, or else waits until the worker has left the job.
  void dismiss(const Job& job) {
    if (mailbox_ == offered(job) && replace(offered(job), kIdle)) return;
    wait_until([&] { return mailbox_ != (offered(job) | kTaken); });
  }

  std::atomic<Worker*> next = nullptr;

 private:
  static constexpr uintptr_t kIdle = 0;
  static constexpr uintptr_t kTaken = 1;

  static uintptr_t offered(const Job& job) { return reinterpret_cast<uintptr_t>(&job); }
  bool replace(uintptr_t expected, uintptr_t mail) { return mailbox_.compare_exchange_strong(expected, mail); }

  [[noreturn]] void serve(int64_t seat) {
    while (true) {
      uintptr_t mail = kIdle;
      wait_until([&] { return (mail = mailbox_) != kIdle; });
      if (!replace(mail, mail | kTaken)) continue;
      reinterpret_cast<Job*>(mail)->drain(seat);  // NOLINT(performance-no-int-to-ptr)
      mailbox_ = kIdle;
      wake_sleepers();
    }
  }

  template <class Condition>
  void wait_until(const Condition& holds) {
    if (holds() || spin_until(holds)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, holds);
    --sleepers_;
  }

  void wake_sleepers() {
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

  std::atomic<uintptr_t> mailbox_ = kIdle;  ///< Else a job's address, perhaps with kTaken.
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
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

  void run(Job& job, int64_t helpers) {
    if (size_ < helpers) hire(helpers);
    Worker* unasked = first_;
    for (; unasked != nullptr && helpers > 0; unasked = unasked->next) helpers -= unasked->offer(job) ? 1 : 0;
    job.drain(0);
    for (Worker* worker = first_; worker != unasked; worker = worker->next) worker->dismiss(job);
  }

 private:
  void hire(int64_t wanted) {
    const std::scoped_lock lock(hiring_);
    try {
      for (; size_ < wanted; ++size_) {
        *end_ = new Worker(size_ + 1);
        end_ = &end_->load()->next;
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads are only slower.
    }
  }

  std::atomic<Worker*> first_ = nullptr;  ///< The list only grows, so it is walked without a lock.
  std::atomic<int64_t> size_ = 0;
  std::mutex hiring_;
  std::atomic<Worker*>* end_ = &first_;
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
  Pool::instance().run(job, threads - 1);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace eaves
