#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/separable/tiling.h"
#include "backends/cuda/tactics/tactics.h"
#include "base/text.h"
#include "ops/window.h"

namespace eaves::cuda {
namespace separable {
namespace {

constexpr int64_t kMostTaps = 49;
constexpr size_t kMostCandidates = 16;

/// Sixteen filters over sixteen inputs, in the order in which a warp's threads hold them. Returns the end.
std::byte* store_square(const Filters& filters, Multiply multiply, int64_t first_out, int64_t first_in, std::byte* to) {
  std::array<float, 256> values{};
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t thread = i / 8;
    const int64_t word = i % 8 / 2;
    values.at(i) = filters.weight(first_out + channel_in_column(word % 2 * 8 + thread / 4, 4), 0,
                                  first_in + word / 2 * 8 + thread % 4 * 2 + i % 2);
  }
  store_operands(values, multiply, to);
  return to + 2 * values.size();
}

/// A Stage for each chunk.
Tensor pack(const Job& job, const Tiling& tiling) {
  const Layer& layer = job.depthwise.layer;
  const Multiply multiply = job.site->multiply.at(layer.node);
  const Filters expanding(job.first());
  const Filters sliding(layer);
  const Filters projecting(job.projection ? job.projection->layer : layer);
  Tensor packed(DType::UInt8, {tiling.split * tiling.chunks, tiling.stage_bytes(job)});
  std::byte* to = packed.mutable_data();
  for (int64_t first = 0; first < tiling.split * tiling.chunks * tiling.chunk; first += tiling.chunk) {
    const int64_t end = first + tiling.chunk;
    for (int64_t in = 0; in < job.depth(); in += 16)
      for (int64_t out = first; out < end; out += 16) to = store_square(expanding, multiply, out, in, to);
    for (int64_t in = first; in < end; in += 16)
      for (int64_t out = 0; out < tiling.columns; out += 16) to = store_square(projecting, multiply, out, in, to);

    std::vector<float> floats;
    for (int64_t tap = 0; tap < layer.taps(); ++tap)
      for (int64_t channel = first; channel < end; ++channel) floats.push_back(sliding.weight(channel, tap, channel));
    for (const Filters* filters : {&sliding, &expanding})
      for (int64_t channel = first; channel < end; ++channel) floats.push_back(filters->bias(channel));
    store_operands(floats, Multiply::Exact, to);
    to += sizeof(float) * floats.size();
  }
  return packed;
}

void declare_input(KernelWriter& writer, const Job& job) {
  const Layer& layer = job.depthwise.layer;
  Parameters parameters;
  const Expr image = parameters.add("image", layer.images);
  const Expr y = parameters.add("y", layer.y.in);
  const Expr x = parameters.add("x", layer.x.in);
  const Expr channel = parameters.add("group", job.first().in_channels / 8) * 8;
  writer.input_locator("input_at", parameters, *job.first().input,
                       layer.index_in(*job.first().input, image, y, x, channel));
  writer.size("in_height", layer.y.in);
  writer.size("in_width", layer.x.in);
  writer.size("pad_y", layer.y.pad_before);
  writer.size("pad_x", layer.x.pad_before);
}

Kernel generate(const Job& job, const Tiling& tiling) {
  const Layer& layer = job.depthwise.layer;
  KernelWriter writer(job.match, *job.site);
  const DType element = operand_type(job.site->multiply.at(layer.node));
  writer.element_type(element);
  writer.declare(text("#define EAVES_PROJECTS {:d}", job.projection.has_value()));
  layer.declare_geometry(writer);
  writer.constants({{"kExpands", job.expansion.has_value()},
                    {"kProjects", job.projection.has_value()},
                    {"kInChannels", job.first().in_channels},
                    {"kDepth", job.depth()},
                    {"kHidden", layer.out_channels},
                    {"kColumns", tiling.columns},
                    {"kTileY", tiling.tile.down},
                    {"kTileX", tiling.tile.across},
                    {"kChunk", tiling.chunk},
                    {"kChunks", tiling.chunks},
                    {"kStages", tiling.stages},
                    {"kSplit", tiling.split},
                    {"kExpandStrips", tiling.expanding.down},
                    {"kExpandGroups", tiling.expanding.across},
                    {"kPieceY", tiling.sliding.down},
                    {"kPieceX", tiling.sliding.across},
                    {"kProjectStrips", tiling.projecting.down},
                    {"kProjectGroups", tiling.projecting.across},
                    {"kSharedBytes", tiling.shared_bytes(job)},
                    {"kBlocksPerProcessor", tiling.blocks_per_processor}});
  writer.cluster(tiling.cluster());
  declare_input(writer, job);

  std::vector layers{layer};
  if (job.expansion) {
    layers.push_back(job.expansion->layer);
    writer.activation("after_expansion", job.expansion->match);
  } else {
    writer.declare("DEVICE float after_expansion(const Arguments&, float x) { return x; }");
  }
  if (job.projection) {
    const Layer& last = layers.emplace_back(job.projection->layer);
    writer.activation("after_sliding", job.depthwise.match);
    writer.constants({{"kOutChannels", last.out_channels}});
    add_bias(writer, last, tiling.columns);
    last.declare_row_epilogue(writer, lanes_within(last.out_channels, 4));
  } else {
    layer.declare_pixel_epilogue(writer, 2);
  }
  const std::string format = text("{} separable stages of {}, from {} to {}, in {}", tiling.split * tiling.chunks,
                                  tiling.chunk, job.depth(), tiling.columns, to_string(element));
  writer.arguments().add("weights", DType::UInt8, packed_from(layers, format, [=] { return pack(job, tiling); }));
  return writer.finish("separable", {.blocks = tiling.blocks(job),
                                     .threads = 32 * tiling.warps,
                                     .shared_bytes = tiling.shared_bytes(job),
                                     .cluster = tiling.cluster()});
}

std::optional<Layer> depthwise_layer(const Node& node, const Site& site) {
  if (!node.is(ops::kConv) || !has_16_bits(site.multiply.at(&node))) return std::nullopt;
  const std::optional<Layer> layer = Layer::of(node);
  const bool fits = layer && layer->groups > 1 && layer->is_channelwise() &&
                    layer->out_channels == layer->in_channels && layer->out_channels % 2 == 0 &&
                    layer->taps() <= kMostTaps;
  return fits ? layer : std::nullopt;
}

/// The pointwise layer whose activated result is read by `depthwise` alone.
std::optional<Link> expansion_of(const Layer& depthwise, const Site& site) {
  const Node* node = depthwise.input->producer;
  while (site.is_open(node) && node->has(Trait::Elementwise)) node = node->inputs[0]->producer;
  const std::optional<Layer> layer = pointwise_layer(node, site.multiply.at(depthwise.node), site);
  if (!layer || !node->is(ops::kConv)) return std::nullopt;
  const Link link = activated(*layer, site);
  return link.sole_reader(site) == depthwise.node ? std::optional(link) : std::nullopt;
}

/// The kernel copies its input in whole vectors.
bool can_read(const Layer& first, const Site& site) {
  const View& view = site.view(first.input);
  return view.dtype == operand_type(site.multiply.at(first.node)) && view.conforms_to(first.layout_for(*first.input)) &&
         first.in_channels % 8 == 0;
}

std::vector<Job> jobs_around(const Node& anchor, const Site& site) {
  const std::optional<Layer> layer = depthwise_layer(anchor, site);
  if (!layer) return {};
  std::vector<Job> jobs;
  const auto add = [&](const std::optional<Link>& expansion, const Link& depthwise,
                       const std::optional<Link>& projection) {
    Job job{expansion, depthwise, projection, {}, &site};
    Links links{depthwise};
    if (expansion) links.push_back(*expansion);
    if (projection) links.push_back(*projection);
    if (!can_read(job.first(), site) || !links[projection ? links.size() - 1 : 0].can_follow(*job.first().node, site))
      return;
    job.match = match_of(links, site);
    jobs.push_back(std::move(job));
  };

  const std::optional<Link> expansion = expansion_of(*layer, site);
  const Link middle = activated(*layer, site);
  const std::optional<Layer> projection = pointwise_layer(middle.sole_reader(site), site.multiply.at(&anchor), site);
  if (projection && projection->node->is(ops::kConv)) {
    for (const Link& last : links_from(*projection, site)) {
      add(std::nullopt, middle, last);
      if (expansion) add(expansion, middle, last);
    }
  }
  if (expansion)
    for (const Link& last : links_from(*layer, site)) add(expansion, last, std::nullopt);
  return jobs;
}

double likeness(const Tiling& a, const Tiling& b) {
  const bool same_tile = a.tile.down == b.tile.down && a.tile.across == b.tile.across;
  const bool same_share = a.split == b.split;
  if (same_tile && same_share) return a.chunk != b.chunk || a.warps != b.warps ? 0.04 : a.stages != b.stages ? 0.1 : 1;
  return same_tile || same_share ? 0.01 : 0;
}

class SeparableTactic final : public GpuTactic {
 public:
  explicit SeparableTactic(const Gpu& gpu) : GpuTactic("separable", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    std::vector<Match> matches;
    if (anchor.is(ops::kConv) && gpu().has_mma(site.multiply.at(&anchor)))
      for (Job& job : jobs_around(anchor, site)) matches.push_back(std::move(job.match));
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Node* anchor =
        *std::ranges::find_if(match.nodes, [&](const Node* node) { return depthwise_layer(*node, site).has_value(); });
    std::vector<Job> jobs = jobs_around(*anchor, site);
    const auto job = std::make_shared<const Job>(
        std::move(*std::ranges::find(jobs, match.nodes, [](const Job& each) { return each.match.nodes; })));
    std::vector<Candidate> candidates;
    for (const auto& [tiling, estimated_us] : shortlist(tilings_for(*job, gpu()), kMostCandidates, likeness))
      candidates.push_back({tiling.name(), estimated_us, [job, tiling = tiling] { return generate(*job, tiling); }});
    return candidates;
  }
};

}  // namespace
}  // namespace separable

std::unique_ptr<Tactic> separable_tactic(const Gpu& gpu) { return std::make_unique<separable::SeparableTactic>(gpu); }

}  // namespace eaves::cuda
