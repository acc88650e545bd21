#include "backends/cuda/tactics/wgmma/weights.h"

#include "backends/cuda/tactics/filters.h"
#include "base/math.h"
#include "base/parallel.h"
#include "base/text.h"

namespace eaves::cuda::wgmma {
namespace {

/// The layers whose channels make up those of the main loop.
std::vector<Layer> main_layers(const Job& job) {
  std::vector<Layer> layers;
  for (const Link& link : std::span(job.links).first(job.ending == Job::Ending::Siblings ? job.links.size() : 1))
    layers.push_back(link.layer);
  return layers;
}

/// The filters of several layers, one after another.
class JoinedFilters {
 public:
  explicit JoinedFilters(std::span<const Layer> layers) {
    int64_t first = 0;
    for (const Layer& layer : layers) {
      parts_.emplace(first, layer);
      first += round_up(layer.out_channels, kSiblingMultiple);
    }
  }

  void weights(int64_t out, int64_t tap, int64_t first_in, std::span<float> into) const {
    const auto& [first, filters] = *std::prev(parts_.upper_bound(out));
    filters.weights(out - first, tap, first_in, into);
  }

  float bias(int64_t out) const {
    const auto& [first, filters] = *std::prev(parts_.upper_bound(out));
    return filters.bias(out - first);
  }

 private:
  std::map<int64_t, Filters> parts_;
};

/// Copies the row of one column into a block of such rows.
void store_swizzled(const std::byte* row, int64_t row_bytes, int64_t column, std::byte* block) {
  const int64_t swizzle = column * row_bytes / 128 * 16 % row_bytes;
  for (int64_t at = 0; at < row_bytes; at += 16) std::memcpy(block + column * row_bytes + (at ^ swizzle), row + at, 16);
}

/// [chunk][tap][column][row_bytes]
Tensor pack_weights(const Job& job, const Tiling& tiling) {
  constexpr int64_t kColumnsAtOnce = 8;
  const JoinedFilters filters(main_layers(job));
  const int64_t columns = round_up(job.layer.out_channels, tiling.tile_n);
  const int64_t taps = job.layer.taps() * tiling.parts;
  Tensor packed(DType::UInt8, {tiling.chunks, taps, columns, tiling.row_bytes});
  std::byte* const to = packed.mutable_data();
  parallel_for(columns / kColumnsAtOnce, [&](int64_t task) {
    std::vector<std::byte> row(tiling.chunks * tiling.row_bytes);
    std::vector<float> values(row.size() / operand_bytes(job.multiply));
    for (int64_t column = task * kColumnsAtOnce; column < (task + 1) * kColumnsAtOnce; ++column) {
      const int64_t first_in = first_input_channel(job, column - column % tiling.tile_n);
      for (int64_t tap = 0; tap < taps; ++tap) {
        filters.weights(channel_in_column(column, tiling.run), tap / tiling.parts, first_in, values);
        if (tiling.parts > 1)
          std::ranges::transform(values, values.begin(), [&](float weight) { return part_of(weight, tap); });
        store_operands(values, job.multiply, row.data());
        for (int64_t chunk = 0; chunk < tiling.chunks; ++chunk)
          store_swizzled(&row[chunk * tiling.row_bytes], tiling.row_bytes, column,
                         to + (chunk * taps + tap) * columns * tiling.row_bytes);
      }
    }
  });
  return packed;
}

/// The channel of the layer before that a place in the depth gets from that layer's sums. A thread gives four adjacent
/// places of every 16 to an 8-bit product, and two of every 8, just as it holds them, to another.
int64_t channel_at_depth(int64_t deep, int64_t run, Multiply multiply) {
  if (!has_8_bits(multiply)) return channel_in_column(deep, run);
  const int64_t own = deep / 16 * 4 + deep % 4;
  return (own / run * 4 + deep % 16 / 4) * run + own % run;
}

/// A block of 64 of a pointwise layer's depth, which runs through the columns of the layer before.
struct Block {
  Multiply multiply;
  int64_t first_out, outs, out_run;
  int64_t first_in, in_run;

  /// Returns its end.
  std::byte* store(const Filters& filters, std::byte* to) const {
    std::array<float, 64> values{};
    std::vector<std::byte> row(values.size() * operand_bytes(multiply));
    for (int64_t column = 0; column < outs; ++column) {
      for (int64_t deep = 0; deep < std::ssize(values); ++deep)
        values.at(deep) = filters.weight(first_out + channel_in_column(column, out_run), 0,
                                         first_in + channel_at_depth(deep, in_run, multiply));
      store_operands(values, multiply, row.data());
      store_swizzled(row.data(), std::ssize(row), column, to);
    }
    return to + outs * std::ssize(row);
  }
};

void store_bias(const Filters& filters, int64_t first, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) {
    const float bias = filters.bias(first + i);
    std::memcpy(to + i * sizeof bias, &bias, sizeof bias);
  }
}

Tensor pack_tail(const Job& job, const Tiling& tiling) {
  const Tail tail(job, tiling.tile_n);
  const Dims runs = runs_of_chain(job, tiling);
  const Filters second(job.links[1].layer);
  const Filters third(job.links.back().layer);
  Tensor packed(DType::UInt8, {tail.chunks * tail.stage_bytes + 4 * tail.third_n});
  std::byte* const stages = packed.mutable_data();
  parallel_for(tail.chunks, [&](int64_t chunk) {
    const int64_t first = chunk * tail.second_n;
    std::byte* to = stages + chunk * tail.stage_bytes;
    for (int64_t deep = 0; deep < tiling.tile_n; deep += 64)
      to = Block{job.multiply, first, tail.second_n, runs[1], deep, runs[0]}.store(second, to);
    to = Block{job.multiply, 0, tail.third_n, runs.back(), first, runs[1]}.store(third, to);
    if (!has_8_bits(job.multiply)) store_bias(second, first, tail.second_n, to);
  });
  store_bias(third, 0, tail.third_n, stages + tail.chunks * tail.stage_bytes);
  return packed;
}

}  // namespace

void add_main_weights(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const std::vector<Layer> layers = main_layers(job);
  const int64_t columns = round_up(job.layer.out_channels, tiling.tile_n);
  const std::string format =
      text("{} chunks of {} columns by {} bytes, runs of {}, operands of {} in {}, spans of {}", tiling.chunks, columns,
           tiling.row_bytes, tiling.run, to_string(operand_type(job.multiply)), tiling.parts,
           job.layer.groups > 1 ? tiling.tile_n : 0);
  writer.arguments().add("weights", DType::UInt8,
                         packed_from(layers, format, [=] { return pack_weights(job, tiling); }));
  if (layers.size() == 1) return add_bias(writer, job.layer, columns);
  writer.arguments().add("bias", DType::Float32, packed_from(layers, text("{} joined biases", columns), [=] {
                           const JoinedFilters filters(layers);
                           Tensor biases(DType::Float32, {columns});
                           for (int64_t out = 0; out < columns; ++out)
                             biases.mutable_data<float>()[out] = filters.bias(out);
                           return biases;
                         }));
}

void add_tail_weights(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  std::vector<Layer> layers;
  for (const Link& link : std::span(job.links).subspan(1)) layers.push_back(link.layer);
  const std::string format =
      text("a tail of {} behind {} columns, in runs of {}", to_string(operand_type(job.multiply)), tiling.tile_n,
           to_string(runs_of_chain(job, tiling)));
  writer.arguments().add("tail", DType::UInt8, packed_from(layers, format, [=] { return pack_tail(job, tiling); }));
}

void add_last_weights(KernelWriter& writer, const Layer& last, const Tiling& tiling) {
  const auto pack = [last, width = tiling.tile_n] {
    const Filters filters(last);
    Tensor packed(DType::Float32, {(last.taps() * width + 1) * last.out_channels});
    auto* to = packed.mutable_data<float>();
    for (int64_t tap = 0; tap < last.taps(); ++tap)
      for (int64_t out = 0; out < last.out_channels; ++out, to += width)
        filters.weights(out, tap, 0, {to, static_cast<size_t>(width)});
    for (int64_t out = 0; out < last.out_channels; ++out) to[out] = filters.bias(out);
    return packed;
  };
  writer.arguments().add("last", DType::Float32,
                         packed_from({&last, 1}, text("last, behind {} columns", tiling.tile_n), pack));
}

Dims runs_of_chain(const Job& job, const Tiling& tiling) {
  const Tail tail(job, tiling.tile_n);
  // The tiling has registers for the constants of its own run, or of 8 channels.
  const auto run_of = [&](int64_t columns, const Link& link) {
    return std::min(run_for(columns, link.result(), *job.site), std::max<int64_t>(tiling.run, 8));
  };
  Dims runs{tiling.run, run_of(tail.second_n, job.links[1])};
  if (tail.third_n > 0) runs.push_back(run_of(tail.third_n, job.links[2]));
  return runs;
}

}  // namespace eaves::cuda::wgmma
