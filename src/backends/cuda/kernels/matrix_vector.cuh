// A few rows times a constant matrix, which takes as long as reading the weights once. kSplit threads share an output
// channel, and each keeps kInFlight loads of weights in the air: the first of them before the earlier kernel has ended.
//
// Generated: the sizes, Weight, read_input(), which gives zeros past the end, and the epilogue.

constexpr int kDepthLanes = 16 / sizeof(Weight), kWarps = kSplit / 32;

extern "C" __global__ void __launch_bounds__(kThreads) eaves_matrix_vector(const Arguments args) {
  __shared__ float partials[kMaxRows][kThreads / 32];
  const KernelScope scope(args);
  const int part = threadIdx.x % kSplit, wanted = blockIdx.x * (kThreads / kSplit) + threadIdx.x / kSplit;
  const int channel = min(wanted, kChannels - 1);

  Vector<Weight, kDepthLanes> weights[kInFlight];
  const auto load_weights = [&](int vector) {
    return load<kDepthLanes>(args.weights + (i64(channel) * kVectors + vector) * kDepthLanes, vector < kVectors);
  };
  EAVES_LANES(kInFlight) weights[lane] = load_weights(part + lane * kSplit);
  const float bias = args.bias[channel];
  wait_for_earlier_kernels();

  float sums[kMaxRows] = {};
#pragma unroll 1
  for (int first = 0; first < kVectors; first += kInFlight * kSplit) {
    EAVES_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int vector = first + i * kSplit + part;
      EAVES_UNROLL
      for (int row = 0; row < kMaxRows; ++row) {
        float values[kDepthLanes];
        read_input(args, row, vector, values);
        EAVES_LANES(kDepthLanes) sums[row] += values[lane] * element(weights[i], lane);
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
  float sum = bias;
  EAVES_LANES(kWarps) sum += partials[row][threadIdx.x / 32 + lane];
  finish(args, row, channel, &sum, fetch(args, row, channel));
}
