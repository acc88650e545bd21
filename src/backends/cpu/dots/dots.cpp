// Compiled once for each extension. As in kernels/kernels.cpp, nothing here may call an inline function from outside.
#include "backends/cpu/dots/widened.h"
#if defined(__AVX2__)
#include "backends/cpu/dots/saturating.h"
#endif

#define EAVES_TABLE_OF(name) k##name##Dots
#define EAVES_TABLE(name) EAVES_TABLE_OF(name)

namespace eaves::cpu {
namespace {

using namespace EAVES_DOTS;

#if defined(EAVES_HAS_BFLOAT_PRODUCTS)
void round_to_bfloats(std::byte* to, int64_t to_pitch, const float* from, int64_t from_pitch, int64_t rows,
                      int64_t count) {
  constexpr int64_t kBfloatBytes = 2;
  for (int64_t row = 0; row < rows; ++row, to += to_pitch, from += from_pitch) {
    for (int64_t start = 0; start < count; start += kLanes) {
      const int64_t at = least(start, count - kLanes);
      store_as_bfloats(load<Words>(from + at), to + at * kBfloatBytes);
    }
  }
}
#endif

constexpr Dots table() {
  Dots dots{.panel = kPanel, .bytes = {multiply_widened, 1}, .shorts = {multiply<add_short_products>, 1}};
#if defined(EAVES_HAS_BYTE_PRODUCTS)
  dots.bytes = {multiply<add_byte_products>, 4};
#if defined(__aarch64__)
  dots.takes_signed_bytes = true;
#else
  dots.shorts.speed = 2;
#endif
#elif defined(__AVX2__)
  dots.bytes = {multiply_and_repair, 2};
  dots.shorts.speed = 1.4;
#endif
#if defined(EAVES_HAS_BFLOAT_PRODUCTS)
  dots.bfloats = {multiply<add_bfloat_products>, 2};
  dots.round_to_bfloats = round_to_bfloats;
#endif
  return dots;
}

}  // namespace

constinit const Dots EAVES_TABLE(EAVES_DOTS) = table();

}  // namespace eaves::cpu
