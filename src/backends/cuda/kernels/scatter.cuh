// Scatter without atomics. Each of a line's kOwners owns every kOwners-th element: it copies those, then goes through
// all the line's updates in order and applies the ones that are its own. So the last update wins, and sums give the
// same bits in every run. An owner is a team of kTeam threads: one alone, or a warp that looks at 32 updates at once.
//
// Generated: the sizes, Total, combine(), read_input(), read_update_count(), read_target(), read_update() and result().

extern "C" __global__ void __launch_bounds__(kThreads) eaves_scatter(const Arguments args) {
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  if (!sizes_fit(args)) *args.status = 1;
  // Neighbouring teams take neighbouring elements, whichever the axis.
  const i64 team = (i64(blockIdx.x) * kThreads + threadIdx.x) / kTeam, inner = max(i64(inner_lines(args)), 1ll);
  const i64 line = team / inner / kOwners * inner + team % inner;
  const int owner = team / inner % kOwners, member = threadIdx.x % kTeam;
  if (line >= lines(args) || !sizes_fit(args)) return;

  Total value;
  for (i64 position = owner + i64(member) * kOwners; position < length(args); position += kOwners * kTeam) {
    read_input(args, line, position, &value);
    store<1>(result(args, line, position), &value);
  }
  if (kTeam > 1) __syncwarp();

  const auto apply = [&](i64 update, int target) {
    read_update(args, line, update, &value);
    auto* const element = result(args, line, target);
    if (kCombines) value = combine(widen(*element), value);
    store<1>(element, &value);
  };
  constexpr int kInFlight = 8;
  int updates;
  read_update_count(args, line, &updates);
  for (i64 first = 0; first < updates; first += kInFlight * kTeam) {
    int targets[kInFlight];
    EAVES_LANES(kInFlight) read_target(args, line, min(first + lane * kTeam + member, updates - 1ll), targets + lane);
    EAVES_LANES(kInFlight) {
      const i64 update = first + lane * kTeam + member;
      const bool is_own = update < updates && targets[lane] >= 0 && targets[lane] % kOwners == owner;
      if (kTeam == 1) {
        if (is_own) apply(update, targets[lane]);
        continue;
      }
      for (u32 waiting = __ballot_sync(~0u, is_own); waiting != 0; waiting &= waiting - 1) {
        if (member == __ffs(waiting) - 1) apply(update, targets[lane]);
        __syncwarp();
      }
    }
  }
}
