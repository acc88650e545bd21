#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <thread>

#include "base/elements.h"
#include "base/expect_error.h"
#include "base/file.h"
#include "base/flat_map.h"
#include "base/half.h"
#include "base/hash.h"
#include "base/math.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/reporter.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "eaves/cancel.h"
#include "eaves/precision.h"

namespace eaves {
namespace {

using testing::Each;
using testing::ElementsAre;

/// IEEE 754's definition of a finite, positive half.
double half_by_definition(int bits) {
  return bits < 1024 ? std::ldexp(bits, -24) : std::ldexp(1024 + bits % 1024, bits / 1024 - 25);
}

TEST(Half, EveryValueAndEveryTieConvertsExactly) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const double value = half_by_definition(bits);
    ASSERT_EQ(half_to_float(bits), value);
    ASSERT_EQ(float_to_half(static_cast<float>(-value)), bits | 0x8000);

    const auto tie = static_cast<float>((value + half_by_definition(bits + 1)) / 2);
    ASSERT_EQ(float_to_half(tie), bits + bits % 2);
    ASSERT_EQ(float_to_half(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(float_to_half(std::nextafter(tie, INFINITY)), bits + 1);
  }
  EXPECT_EQ(half_to_float(float_to_half(1e30F)), INFINITY);
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
}

TEST(Half, ShortMantissasRoundToEvenAndKeepNaN) {
  EXPECT_EQ(round_to_tf32(1 + 0x1p-11F), 1);
  EXPECT_EQ(round_to_tf32(1 + 0x3p-11F), 1 + 0x1p-9F);
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_TRUE(std::isnan(bfloat_to_float(float_to_bfloat(std::bit_cast<float>(0x7f800001U)))));
}

TEST(Elements, DoublesAreRoundedOnce) {
  // As a float, this would become a tie, and then round down.
  EXPECT_EQ(round_to(DType::Float16, 1 + 0x1p-11 + 0x1p-40), 1 + 0x1p-10);
}

TEST(Elements, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(saturate(DType::Int8, 300.5), 127);
  EXPECT_EQ(saturate(DType::Int32, -2.9), -2);
  EXPECT_EQ(saturate(DType::Int64, 1e300), INT64_MAX);
  EXPECT_EQ(saturate(DType::UInt8, NAN), 0);
  EXPECT_EQ(wrap_to(DType::Int8, 200), -56);
  EXPECT_EQ(wrap_to(DType::UInt16, -1), 65535);
  EXPECT_EQ(wrap_to(DType::Bool, 256), 1);
}

TEST(Elements, ImpossibleShapesAreRefused) {
  EXPECT_ERROR(element_count({2, -1}), BadInput, "negative");
  EXPECT_ERROR(element_count({1LL << 40, 1LL << 40}), BadInput, "64 bits");
  EXPECT_EQ(element_count({1LL << 40, 1LL << 40, 0}), 0);
  EXPECT_ERROR(byte_size(DType::Float64, 1LL << 60), BadInput, "no tensor can hold");
}

TEST(Math, DivisionRoundsAsNamed) {
  for (int a = -9; a <= 9; ++a) {
    for (const int b : {-4, -1, 1, 3}) {
      EXPECT_EQ(floor_div(a, b), std::floor(1.0 * a / b));
      EXPECT_EQ(ceil_div(a, b), std::ceil(1.0 * a / b));
      EXPECT_EQ(floor_div(a, b) * b + floor_mod(a, b), a);
    }
  }
}

TEST(Names, RoundTrip) {
  for (int i = 0; i <= static_cast<int>(DType::Bool); ++i) EXPECT_EQ(parse_dtype(to_string(DType(i))), DType(i));
  EXPECT_EQ(parse_dtype("float"), std::nullopt);
  EXPECT_EQ(parse_precision("fp16"), Precision::Fp16);
  EXPECT_ERROR(parse_precision("half"), Usage, "auto, fp32, tf32, fp16");
  EXPECT_EQ(describe_bytes(3 << 19), "1.5 MiB");
}

TEST(Tensor, CopiesShareElementsAndClonesDoNot) {
  Tensor tensor(DType::Int32, {2, 2});
  const Tensor flat = tensor.reshaped({4});
  const Tensor clone = tensor.clone();
  tensor.mutable_data<int32_t>()[3] = 7;
  EXPECT_THAT(integers_of(flat), ElementsAre(0, 0, 0, 7));
  EXPECT_THAT(integers_of(clone), Each(0));
  EXPECT_ERROR(tensor.reshaped({3}), BadInput, "cannot reshape");
}

TEST(Tensor, BorrowsAtAnyAlignmentButNeverWrites) {
  alignas(4) const uint8_t bytes[] = {9, 1, 1, 0, 0};
  Tensor borrowed = Tensor::borrow(DType::Int32, {}, bytes + 1);
  EXPECT_THAT(integers_of(borrowed), ElementsAre(257));
  EXPECT_EQ(*borrowed.aligned().data<int32_t>(), 257);
  EXPECT_ERROR(borrowed.mutable_data(), Usage, "read-only");
  EXPECT_ERROR(Tensor::borrow(DType::Int32, {1}, nullptr), Usage, "null");
}

TEST(Memory, IsAlignedOrRefused) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(allocate_zeroed(1, 4096).get()) % 4096, 0U);
  EXPECT_ERROR(allocate_zeroed(1LL << 60, 64), Resource, "cannot allocate");
}

TEST(FlatMap, AgreesWithAStandardMapAsItGrows) {
  FlatMap<uint64_t, uint64_t> flat;
  std::map<uint64_t, uint64_t> standard;
  for (uint64_t turn = 0; turn < 5000; ++turn) {
    const uint64_t key = hash_combine(1, turn) % 3000 << 12;  // Alike in their low bits, as addresses are.
    ASSERT_EQ(flat.contains(key), standard.contains(key));
    const auto [value, is_new] = flat.emplace(key, turn);
    ASSERT_EQ(is_new, standard.emplace(key, turn).second);
    ASSERT_EQ(value, standard.at(key));
  }
  for (const auto& [key, value] : standard) ASSERT_EQ(flat.at(key), value);
  EXPECT_EQ(flat.find(1), nullptr);
}

TEST(CancelWhen, AsksAllOfItsOwnThreadWhileTheyLive) {
  {
    const CancelWhen outer([] { return true; });
    const CancelWhen inner([] { return false; });
    EXPECT_ERROR(CancelWhen::check(), Cancelled, "cancelled");
    std::thread([] { EXPECT_NO_THROW(CancelWhen::check()); }).join();
  }
  EXPECT_NO_THROW(CancelWhen::check());
}

TEST(Hash, IsXxh3) {
  EXPECT_EQ(hash_bytes({}), 0x2d06800538d394c2U);
  EXPECT_EQ(digest(""), "99aa06d3014798d86001c324468d497f");
}

void write_text(const std::string& path, std::string_view content) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(content));
  write_file_atomically(path, std::array{bytes.first(1), bytes.subspan(1)});
}

TEST(File, AMappingOutlivesItsReplacement) {
  const TemporaryFolder folder;
  const SharedBytes old = map_file(folder.write("a", "old"));
  write_text(folder / "a", "newer");
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(old.bytes.data()), old.bytes.size()), "old");
  EXPECT_EQ(folder.read("a"), "newer");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(File, ReleasingPagesLosesNothing) {
  const TemporaryFolder folder;
  const std::string content(100'000, 'x');
  const SharedBytes mapped = map_file(folder.write("a", content));
  for (const SharedBytes& whole : {mapped, share({mapped.bytes.begin(), mapped.bytes.end()})}) {
    release_pages({whole.bytes.subspan(5, 90'000), whole.owner});
    EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(whole.bytes.data()), whole.bytes.size()), content);
  }
}

TEST(File, ReplacingKeepsLinksAndPermissions) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  fs::permissions(folder.write("a", "old"), fs::perms::owner_all);
  fs::create_symlink("a", folder / "link");
  write_text(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(folder.read("a"), "new");
  EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms::owner_all);
}

TEST(File, RunningOutOfRoomLeavesTheOldFile) {
  const TemporaryFolder folder;
  const std::string path = folder.write("a", "old");
  const auto write_within = [&](rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const std::shared_ptr<void> restore(nullptr, [limit](void*) { setrlimit(RLIMIT_FSIZE, &limit); });
    limit.rlim_cur = bytes;
    setrlimit(RLIMIT_FSIZE, &limit);
    write_text(path, std::string(100, 'x'));
  };
  EXPECT_ERROR(write_within(50), Resource, "cannot write");
  EXPECT_EQ(folder.read("a"), "old");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(File, RefusalsNameTheCause) {
  const TemporaryFolder folder;
  EXPECT_ERROR(map_file(folder / "absent"), BadInput, "absent': no such file");
  EXPECT_ERROR(map_file(folder / "."), BadInput, "it is a folder");
  EXPECT_ERROR(write_text(folder / "absent/a", "new"), BadInput, "its folder does not exist");
  EXPECT_TRUE(map_file(folder.write("empty", "")).bytes.empty());
}

TEST(Parallel, RunsEachTaskOnceEvenWhenNestedOrConcurrent) {
  std::vector<int> visits(3 * 50 * 20);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&, caller] {
      const ThreadLimit limit(4);
      parallel_for(50, [&](int64_t i) { parallel_for(20, [&](int64_t j) { ++visits[(caller * 50 + i) * 20 + j]; }); });
    });
  }
  callers.clear();
  EXPECT_THAT(visits, Each(1));
}

TEST(Parallel, RethrowsATasksFailure) {
  const ThreadLimit limit(4);
  const auto task = [](int64_t i) {
    if (i == 57) throw Error(ErrorKind::BadInput, "task 57");
  };
  EXPECT_ERROR(parallel_for(100, task), BadInput, "task 57");
}

TEST(Parallel, ALimitOfOneStaysOnTheCallingThread) {
  const ThreadLimit limit(1);
  std::vector<std::thread::id> threads(100);
  parallel_for(100, [&](int64_t i) { threads[i] = std::this_thread::get_id(); });
  EXPECT_THAT(threads, Each(std::this_thread::get_id()));
}

TEST(Parallel, WorksInAForkedChild) {
  const ThreadLimit limit(4);
  const auto sum_below = [](int count) {
    std::atomic<int64_t> sum = 0;
    parallel_for(count, [&](int64_t i) { sum += i; });
    return static_cast<int>(sum);
  };
  ASSERT_EQ(sum_below(10), 45);
  EXPECT_EXIT(_exit(sum_below(10)), testing::ExitedWithCode(45), "");
}

TEST(Reporter, PassesMessagesOnAndCancels) {
  std::vector<LogLevel> levels;
  const Reporter reporter([&](LogLevel level, std::string_view) { levels.push_back(level); },
                          [](const Progress& progress) { return progress.done < 2; });
  reporter.debug("a");
  reporter.warn("b");
  EXPECT_THAT(levels, ElementsAre(LogLevel::Debug, LogLevel::Warning));
  reporter.progress("timing", 1, 3);
  EXPECT_ERROR(reporter.progress("timing", 2, 3), Cancelled, "while timing");
}

}  // namespace
}  // namespace eaves
