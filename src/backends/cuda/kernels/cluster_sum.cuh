// Adds up what the Blocks of a cluster have each summed over their share of the depth.
//
// A unit is Run sums in each thread of a warp. The units of all warps are dealt out over the blocks, and each goes to
// its block to be added up in the order of the senders, so every run gives the same bits.

#include "hopper.cuh"

template <int Blocks, int Warps, int Units, int Run>
struct ClusterSum {
  static constexpr int kTickets = Units * Warps, kTicketBytes = Blocks * Run * 32 * 4;
  static constexpr int kBytes = Blocks > 1 ? ceil_div(kTickets, Blocks) * kTicketBytes : 0;

  u32 partials;
  Barrier arrived;
  int rank;

  /// Called by one thread, before the cluster synchronises.
  DEVICE void initialize() const { arrived.initialize(1); }

  DEVICE bool is_mine(int unit) const { return Blocks == 1 || ticket_of(unit) % Blocks == rank; }

  DEVICE void send(int unit, const Sum* sums) const {
    EAVES_LANES(Run / 4) send_quad(address(unit, rank, lane), ticket_of(unit) % Blocks, sums + 4 * lane, arrived);
  }

  /// Thread 0 must be among the callers. Bytes that come before they are expected still count.
  DEVICE void wait() const {
    if (threadIdx.x == 0) arrived.arrive_expecting(ceil_div(kTickets - rank, Blocks) * kTicketBytes);
    arrived.wait(0);
  }

  DEVICE void receive(int unit, Sum* totals) const {
    EAVES_LANES(Run) totals[lane] = 0;
    EAVES_UNROLL
    for (int sender = 0; sender < Blocks; ++sender) {
      EAVES_LANES(Run / 4) {
        const float4 quad = load_shared_quad(address(unit, sender, lane));
        Sum* total = totals + 4 * lane;
        total[0] += same_bits<Sum>(quad.x), total[1] += same_bits<Sum>(quad.y);
        total[2] += same_bits<Sum>(quad.z), total[3] += same_bits<Sum>(quad.w);
      }
    }
  }

  static DEVICE u32 ticket_of(int unit) { return unit * Warps + threadIdx.x / 32; }

  DEVICE u32 address(int unit, int sender, int quad) const {
    return partials + ticket_of(unit) / Blocks * kTicketBytes +
           ((sender * (Run / 4) + quad) * 32 + threadIdx.x % 32) * 16;
  }
};
