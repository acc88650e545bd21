// Any expression, one vector of results a thread: the kernel behind all others.
//
// Generated: kThreads, Position, vectors(), and compute(), which evaluates and stores one vector.

extern "C" __global__ void __launch_bounds__(kThreads) eaves_map(const Arguments args) {
  const KernelScope scope(args);
  const Position vector = Position(blockIdx.x) * kThreads + threadIdx.x;
  wait_for_earlier_kernels();
  if (vector < vectors(args)) compute(args, vector);
}
