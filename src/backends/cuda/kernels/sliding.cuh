// A window that slides over a few pixels of one thread.
//
// Generated: the window's constants, such as kFilterY.
#pragma once

/// How many inputs lie under a run of outputs.
DEVICE constexpr int span_y(int outputs) { return (outputs - 1) * kStrideY + (kFilterY - 1) * kDilationY + 1; }
DEVICE constexpr int span_x(int outputs) { return (outputs - 1) * kStrideX + (kFilterX - 1) * kDilationX + 1; }

/// The tap through which output `out` sees input `in` of the span, or -1.
DEVICE constexpr int tap_between(int in, int out, int stride, int dilation, int filter) {
  const int distance = in - out * stride;
  return distance >= 0 && distance % dilation == 0 && distance / dilation < filter ? distance / dilation : -1;
}

/// Calls `read(dy, dx, values)` once for each input under Height by Width outputs, and `add(output, tap, lane, value)`
/// for each use of it. All of it unrolls.
template <int Height, int Width, int Lanes, class Read, class Add>
DEVICE void slide_window(Read read, Add add) {
  EAVES_UNROLL
  for (int dy = 0; dy < span_y(Height); ++dy) {
    EAVES_UNROLL
    for (int dx = 0; dx < span_x(Width); ++dx) {
      float values[Lanes];
      read(dy, dx, values);
      EAVES_UNROLL
      for (int pixel = 0; pixel < Height * Width; ++pixel) {
        const int tap_y = tap_between(dy, pixel / Width, kStrideY, kDilationY, kFilterY);
        const int tap_x = tap_between(dx, pixel % Width, kStrideX, kDilationX, kFilterX);
        if (tap_y < 0 || tap_x < 0) continue;
        EAVES_LANES(Lanes) add(pixel, tap_y * kFilterX + tap_x, lane, values[lane]);
      }
    }
  }
}
