// A few rows times a constant matrix, which takes as long as reading the weights once. kSplit threads share an output
// channel, and each keeps kInFlight loads of weights in the air: the first of them before the earlier kernel has ended.
//
// Generated: the sizes, Weight, Input and Sum as registers hold them, read_input(), which gives zeros past the end, and
// the epilogue.

constexpr int kDepthLanes = 16 / sizeof(Weight), kWarps = kSplit / 32;

template <class T>
DEVICE void add_products(float& sum, const float* values, const Vector<T, kDepthLanes>& weights) {
  EAVES_LANES(kDepthLanes) sum += values[lane] * element(weights, lane);
}

template <class Byte>
DEVICE void add_products(int& sum, const Byte* values, const Vector<i8, kDepthLanes>& weights) {
#if __CUDA_ARCH__ >= 610
  EAVES_LANES(kDepthLanes / 4) {
    u32 word;
    memcpy(&word, values + 4 * lane, 4);
    if (Same<Byte, u8>::kHolds)
      asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(word), "r"(weights.words[lane]));
    else
      asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(word), "r"(weights.words[lane]));
  }
#else
  EAVES_LANES(kDepthLanes) sum += values[lane] * element(weights, lane);
#endif
}

extern "C" __global__ void __launch_bounds__(kThreads) eaves_matrix_vector(const Arguments args) {
  __shared__ Sum partials[kMaxRows][kThreads / 32];
  const KernelScope scope(args);
  const int part = threadIdx.x % kSplit, wanted = blockIdx.x * (kThreads / kSplit) + threadIdx.x / kSplit;
  const int channel = min(wanted, kChannels - 1);

  Vector<Weight, kDepthLanes> weights[kInFlight];
  const auto load_weights = [&](int vector) {
    return load<kDepthLanes>(args.weights + (i64(channel) * kVectors + vector) * kDepthLanes, vector < kVectors);
  };
  EAVES_LANES(kInFlight) weights[lane] = load_weights(part + lane * kSplit);
  const Sum bias = args.bias[channel];
  wait_for_earlier_kernels();

  Sum sums[kMaxRows] = {};
#pragma unroll 1
  for (int first = 0; first < kVectors; first += kInFlight * kSplit) {
    EAVES_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int vector = first + i * kSplit + part;
      EAVES_UNROLL
      for (int row = 0; row < kMaxRows; ++row) {
        Input values[kDepthLanes];
        read_input(args, row, vector, values);
        add_products(sums[row], values, weights[i]);
      }
      if (kVectors > kInFlight * kSplit) weights[i] = load_weights(vector + kInFlight * kSplit);
    }
  }

  EAVES_UNROLL
  for (int row = 0; row < kMaxRows; ++row) {
    EAVES_UNROLL
    for (int distance = 16; distance > 0; distance /= 2) sums[row] += __shfl_xor_sync(~0u, sums[row], distance);
    if (threadIdx.x % 32 == 0) partials[row][threadIdx.x / 32] = sums[row];
  }
  __syncthreads();
  const int row = part;
  if (row >= rows(args) || wanted >= kChannels) return;
  Sum sum = bias;
  EAVES_LANES(kWarps) sum += partials[row][threadIdx.x / 32 + lane];
  finish(args, row, channel, &sum, fetch(args, row, channel));
}
