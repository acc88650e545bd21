// Scatter without atomics. Each of a line's kOwners threads owns every kOwners-th element: it copies those, then goes
// through all the line's updates in order and applies the ones that are its own. So the last update wins, and sums
// give the same bits in every run.
//
// Generated: the sizes, Total, combine(), read_input(), read_update_count(), read_target(), read_update() and result().

extern "C" __global__ void __launch_bounds__(kThreads) eaves_scatter(const Arguments args) {
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  if (!sizes_fit(args)) *args.status = 1;
  // Neighbouring threads take neighbouring elements, whichever the axis.
  const i64 thread = i64(blockIdx.x) * kThreads + threadIdx.x, inner = max(i64(inner_lines(args)), 1ll);
  const i64 line = thread / inner / kOwners * inner + thread % inner;
  const int owner = thread / inner % kOwners;
  if (line >= lines(args) || !sizes_fit(args)) return;

  Total value;
  for (i64 position = owner; position < length(args); position += kOwners) {
    read_input(args, line, position, &value);
    store<1>(result(args, line, position), &value);
  }

  constexpr int kInFlight = 8;
  int updates;
  read_update_count(args, line, &updates);
  for (i64 first = 0; first < updates; first += kInFlight) {
    int targets[kInFlight];
    EAVES_LANES(kInFlight) read_target(args, line, min(first + lane, updates - 1ll), targets + lane);
    EAVES_LANES(kInFlight) {
      if (first + lane >= updates || targets[lane] < 0 || targets[lane] % kOwners != owner) continue;
      read_update(args, line, first + lane, &value);
      auto* const element = result(args, line, targets[lane]);
      if (kCombines) value = combine(widen(*element), value);
      store<1>(element, &value);
    }
  }
}
