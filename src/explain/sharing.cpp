#include "explain/sharing.h"

#include <algorithm>
#include <numeric>

namespace eaves::explain {
namespace {

double pressure_of(const Claim& claim, double launch_us) {
  constexpr double kFaint = 1e-9;
  const double need_us = claim.is_background ? kFaint : claim.floor_us + std::max(launch_us, 1e-3);
  return need_us / std::max(claim.run.end_us - claim.run.start_us, kFaint);
}

std::vector<double> share_by_pressure(std::span<const Claim> claims, double launch_us) {
  std::vector<size_t> by_start(claims.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::stable_sort(by_start, {}, [&](size_t i) { return claims[i].run.start_us; });

  std::vector<double> shares(claims.size());
  std::vector<size_t> active;
  auto next = by_start.begin();
  for (double now_us = claims[*next].run.start_us; next != by_start.end() || !active.empty();) {
    for (; next != by_start.end() && claims[*next].run.start_us <= now_us; ++next) active.push_back(*next);
    std::erase_if(active, [&](size_t i) { return claims[i].run.end_us <= now_us; });
    if (active.empty() && next == by_start.end()) break;

    double until_us = next != by_start.end() ? claims[*next].run.start_us : claims[active[0]].run.end_us;
    double pressure = 0;
    for (const size_t i : active) {
      until_us = std::min(until_us, claims[i].run.end_us);
      pressure += pressure_of(claims[i], launch_us);
    }
    for (const size_t i : active) shares[i] += (until_us - now_us) * pressure_of(claims[i], launch_us) / pressure;
    if (active.empty()) shares[*next] += until_us - now_us;
    now_us = until_us;
  }
  return shares;
}

/// It never gets more than the time from its launch to its end, so a floor that is wrong still shows.
void make_up_floor(size_t needy, std::span<const Claim> claims, std::vector<double>& shares) {
  const ExplainedStep::Run& run = claims[needy].run;
  const double due_us = std::min(claims[needy].floor_us, run.end_us - run.launch_us);
  if (shares[needy] >= due_us) return;

  std::vector<double> offers;
  for (size_t i = 0; i < claims.size(); ++i) {
    const double overlap_us =
        std::min(run.end_us, claims[i].run.end_us) - std::max(run.launch_us, claims[i].run.start_us);
    offers.push_back(i == needy ? 0 : std::max(std::min(overlap_us, shares[i] - claims[i].floor_us), 0.0));
  }
  const double offered_us = std::accumulate(offers.begin(), offers.end(), 0.0);
  if (offered_us == 0) return;
  const double taken = std::min((due_us - shares[needy]) / offered_us, 1.0);
  for (size_t i = 0; i < claims.size(); ++i)
    shares[i] = std::max(shares[i] - taken * offers[i], std::min(shares[i], claims[i].floor_us));
  shares[needy] = taken < 1 ? due_us : shares[needy] + offered_us;
}

}  // namespace

std::vector<double> share_time(std::span<const Claim> claims, double launch_us) {
  if (claims.empty()) return {};
  std::vector<double> shares = share_by_pressure(claims, launch_us);
  for (size_t i = 0; i < claims.size(); ++i) make_up_floor(i, claims, shares);
  return shares;
}

}  // namespace eaves::explain
