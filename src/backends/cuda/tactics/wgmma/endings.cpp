#include "backends/cuda/tactics/wgmma/endings.h"

#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/tactics/row_statistics.h"
#include "backends/cuda/tactics/wgmma/weights.h"
#include "base/math.h"
#include "base/text.h"

namespace eaves::cuda::wgmma {
namespace {

void declare_link(KernelWriter& writer, std::string_view name, const Link& link, int64_t lanes, bool passes_on) {
  Parameters parameters;
  const Expr row = parameters.add("row", link.layer.rows());
  const Index index = link.layer.output_index(row, parameters.add_vector("group", link.layer.out_channels, lanes));
  writer.layer_epilogue(name, parameters, index, link.match, passes_on ? &link.result() : nullptr);
}

void declare_store(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const int64_t units = tiling.accumulators() / tiling.run;
  writer.constants({{"kFetchAhead", units_fetched_ahead(job, job.links[0], tiling, tiling.run, units)}});
  job.layer.declare_row_epilogue(writer, lanes_within(job.layer.out_channels, tiling.run), sum_type(job.multiply));
}

void declare_siblings(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  int64_t lanes = tiling.run;
  for (const Link& link : job.links) lanes = lanes_within(link.layer.out_channels, lanes);
  writer.constants({{"kLanes", lanes}, {"kFetchAhead", 1}});
  std::vector<std::string> siblings;
  int64_t first = 0;
  for (const Link& link : job.links) {
    const std::string name = text("Epilogue{}", siblings.size());
    declare_link(writer, name, link, lanes, false);
    siblings.push_back(text("Sibling<{}, {}, {}>", name, first, link.layer.out_channels));
    first += round_up(link.layer.out_channels, kSiblingMultiple);
  }
  writer.declare(text("#define EAVES_SIBLINGS {}", join(siblings, ", ")));
}

void declare_pool(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const Layer& pool = job.links[1].layer;
  writer.constants({{"kMaximum", takes_maximum(pool)}, {"kOverhangs", pool.y.pad_after != 0 || pool.x.pad_after != 0}});
  writer.size("pooled_height", pool.y.out);
  writer.size("pooled_width", pool.x.out);
  const Link& first = job.links[0];
  if (first.is_quantised()) {
    pool.declare_pixel_epilogue(writer, lanes_within(pool.out_channels, tiling.run / 2), sum_type(job.multiply),
                                [&](const Expr& sum, const Index& index) {
                                  return writer.element_given({{first.layer.node, sum}}, first.result(), index);
                                });
  } else {
    writer.activation("activate", first.match);
    pool.declare_pixel_epilogue(writer, lanes_within(pool.out_channels, tiling.run));
  }
}

void declare_chain(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const Tail tail(job, tiling.tile_n);
  const Dims runs = runs_of_chain(job, tiling);
  const int64_t third_n = tail.third_n > 0 ? tail.third_n : tail.second_n;
  const int64_t units = tail.chunks * tail.second_n / 2 / runs[1];
  writer.constants({{"kSecondChannels", job.links[1].layer.out_channels},
                    {"kSecondN", tail.second_n},
                    {"kSecondRun", runs[1]},
                    {"kHasThird", tail.third_n > 0},
                    {"kThirdChannels", job.links.back().layer.out_channels},
                    {"kThirdN", third_n},
                    {"kThirdRun", runs.back()},
                    {"kTailStages", tiling.tail_stages},
                    {"kFetchAhead", units_fetched_ahead(job, job.links[1], tiling, runs[1], units)}});
  const auto element_of = [&](const Link& link) {
    return has_8_bits(job.multiply) ? link.layer.input->dtype() : job.element_type();
  };
  writer.declare(wgmma_function("wgmma_second", tail.second_n, element_of(job.links[1]), true));
  writer.declare(wgmma_function("wgmma_third", third_n, element_of(job.links.back()), true));
  constexpr std::array kNames = {"First", "Second", "Third"};
  for (size_t i = 0; i < job.links.size(); ++i)
    declare_link(writer, kNames.at(i), job.links[i], lanes_within(job.links[i].layer.out_channels, runs[i]),
                 i + 1 < job.links.size());
  if (tail.third_n == 0) writer.declare("using Third = Second;");
  add_tail_weights(writer, job, tiling);
}

void declare_normalize(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const Link& link = job.links[0];
  const int64_t lanes = lanes_within(job.layer.out_channels, tiling.run);
  const int64_t units = tiling.accumulators() / tiling.run;
  writer.constants({{"kFetchAhead", units_fetched_ahead(job, link, tiling, tiling.run, units)}});
  declare_link(writer, "First", link, lanes, true);

  Parameters parameters;
  const Expr row = parameters.add("row", job.layer.rows());
  const Index index = job.layer.output_index(row, parameters.add_vector("group", job.layer.out_channels, lanes));
  const RowStatistics statistics(job.match, parameters);
  const Expr held = parameters.add_lanes("held");
  KernelWriter::Results known = statistics.results();
  known[link.result().producer] = held;
  statistics.declare(writer, parameters, index, known);
  const size_t last = job.match.outputs.size() - 1;
  const size_t position = job.quantisation != nullptr ? last - 1 : last;
  const Value& result = *job.match.outputs[position];
  writer.reader("normalized", parameters, to_be_rounded(writer.element_given(known, result, index)));
  writer.writer("write_result", parameters, index, nearest(result.dtype(), held), position);
  writer.declare(text("#define EAVES_ALSO_QUANTISES {:d}", job.quantisation != nullptr));
  if (job.quantisation != nullptr)
    writer.writer("write_codes", parameters, index,
                  writer.element_given({{result.producer, held}}, *job.match.outputs[last], index), last);
}

void declare_thin(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const Layer& last = job.links[1].layer;
  writer.declare("#define EAVES_SQUARES");
  writer.constants({{"kLastChannels", last.out_channels},
                    {"kLastFilterY", last.y.filter},
                    {"kLastFilterX", last.x.filter},
                    {"kLastPadY", last.y.pad_before.value()},
                    {"kLastPadX", last.x.pad_before.value()},
                    {"kSquareStepY", kSquare + 1 - last.y.filter},
                    {"kSquareStepX", kSquare + 1 - last.x.filter}});
  writer.activation("activate", job.links[0].match);
  last.declare_pixel_epilogue(writer, lanes_within(last.out_channels, 4));
  add_last_weights(writer, last, tiling);
}

/// The depth of one product, and the types of its sums and operands, as the instruction spells them.
std::string_view depth_and_types(DType element) {
  switch (element) {
    case DType::Float16: return "k16.f32.f16.f16";
    case DType::BFloat16: return "k16.f32.bf16.bf16";
    case DType::UInt8: return "k32.s32.u8.s8";
    case DType::Int8: return "k32.s32.s8.s8";
    case DType::Float8E4M3FN: return "k32.f32.e4m3.e4m3";
    default: return "k8.f32.tf32.tf32";
  }
}

}  // namespace

void declare_ending(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const auto declare = [&](std::string_view file, auto declare_its_needs) {
    writer.declare(text("#define EAVES_ENDING \"wgmma_{}.cuh\"", file));
    declare_its_needs(writer, job, tiling);
  };
  switch (job.ending) {
    case Job::Ending::Store: return declare("store", declare_store);
    case Job::Ending::Siblings: return declare("siblings", declare_siblings);
    case Job::Ending::Pool: return declare(job.links[0].is_quantised() ? "pool_sums" : "pool", declare_pool);
    case Job::Ending::Chain: return declare("chain", declare_chain);
    case Job::Ending::Normalize: return declare("normalize", declare_normalize);
    case Job::Ending::Thin: return declare("thin", declare_thin);
  }
}

std::string wgmma_function(std::string_view name, int64_t columns, DType element, bool from_registers) {
  std::vector<int64_t> sums(columns / 2);
  std::iota(sums.begin(), sums.end(), 0);
  const size_t next = sums.size();
  std::string operands = from_registers
                             ? text("{{%{}, %{}, %{}, %{}}}, %{}, 1", next, next + 1, next + 2, next + 3, next + 4)
                             : text("%{}, %{}, 1", next, next + 1);
  // Floats may be negated, and those of 16 bits transposed.
  if (is_float(element)) operands += ", 1, 1";
  if (bit_width(element) == 16) operands += from_registers ? ", 0" : ", 0, 0";
  return text(R"(DEVICE void {}({}* sums, {} pixels, u64 filters) {{
  asm volatile("wgmma.mma_async.sync.aligned.m64n{}{} {{{}}}, {};" : {} : {}, "l"(filters));
}})",
              name, is_float(element) ? "float" : "int", from_registers ? "const u32*" : "u64", columns,
              depth_and_types(element), join(sums, ", ", [](int64_t i) { return text("%{}", i); }), operands,
              join(sums, ", ", [&](int64_t i) { return text(R"("+{}"(sums[{}]))", is_float(element) ? 'f' : 'r', i); }),
              from_registers ? R"("r"(pixels[0]), "r"(pixels[1]), "r"(pixels[2]), "r"(pixels[3]))" : R"("l"(pixels))");
}

}  // namespace eaves::cuda::wgmma
