#include "backends/cuda/tactics/wgmma/job.h"

#include "backends/cuda/tactics/row_statistics.h"
#include "base/math.h"
#include "ops/matmul.h"
#include "ops/quantization.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace eaves::cuda::wgmma {
namespace {

constexpr size_t kMostSiblings = 6;
/// The kernel unrolls the second layer's chunks, and keeps all the third one's sums.
constexpr int64_t kWidestSecond = 2048;
constexpr int64_t kWidestThird = 256;
/// A thin ending holds four rows of sums in a thread, and a float for each tap and channel in shared memory.
constexpr int64_t kWidestBeforeThin = 128, kThinChannels = 4, kMostShares = 36, kWidestThinFilter = 5;

/// The copy engine cannot describe an empty tensor, and so cannot supply the zeros around one.
bool may_be_all_padding(const Layer::Axis& axis) { return axis.in->range.min == 0 && axis.out->range.min > 0; }

std::optional<Layer> tensor_core_layer(const Node& node, const Site& site) {
  if (!site.is_open(&node) || !node.has(Trait::Contraction) || site.multiply.at(&node) == Multiply::Exact)
    return std::nullopt;
  const std::optional<Layer> layer = Layer::of(node);
  if (!layer || may_be_all_padding(layer->y) || may_be_all_padding(layer->x)) return std::nullopt;
  return layer->groups > 1 && layer->is_channelwise() ? std::nullopt : layer;
}

Job job_of(Job::Ending ending, Links links, const Site& site) {
  const Match match = match_of(links, site);
  const Layer layer = links[0].layer;
  return {{layer, match, &site, site.multiply.at(layer.node), Workload::of(match, site)}, ending, std::move(links)};
}

bool slide_alike(const Layer& a, const Layer& b) {
  const auto fields = [](const Layer::Axis& axis) {
    return std::tie(axis.filter, axis.stride, axis.dilation, axis.pad_before, axis.pad_after);
  };
  return a.node->primitive == b.node->primitive && fields(a.y) == fields(b.y) && fields(a.x) == fields(b.x);
}

std::vector<Job> sibling_jobs(const Layer& first, const Site& site) {
  Nodes readers(first.input->users.begin(), first.input->users.end());
  std::erase_if(readers, [&](const Node* reader) {
    const std::optional<Layer> layer = tensor_core_layer(*reader, site);
    return !layer || layer->groups > 1 || !slide_alike(*layer, first) ||
           site.multiply.at(reader) != site.multiply.at(first.node);
  });
  std::ranges::sort(readers, {}, [&](const Node* reader) { return site.open_nodes.at(reader); });
  if (readers.size() < 2 || readers[0] != first.node) return {};
  readers.resize(std::min(readers.size(), kMostSiblings));

  Links links;
  for (const Node* reader : readers) links.push_back(requantised(Layer::of(*reader).value(), site));
  Job job = job_of(Job::Ending::Siblings, std::move(links), site);
  job.layer.out_channels = 0;
  for (const Link& link : job.links) job.layer.out_channels += round_up(link.layer.out_channels, kSiblingMultiple);
  return {job};
}

std::vector<Job> pool_jobs(const Layer& layer, const Site& site) {
  const Link first = requantised(layer, site);
  const Node* reader = first.sole_reader(site);
  const std::optional<Layer> pool = reader != nullptr ? Layer::of(*reader) : std::nullopt;
  const auto pairs = [](const Layer::Axis& axis) {
    return axis.filter == 2 && axis.stride == 2 && axis.dilation == 1 && axis.pad_before == 0 &&
           always(less_equal(axis.pad_after, 1));
  };
  if (!pool || !pool->node->is(ops::kPool) || !pairs(pool->y) || !pairs(pool->x)) return {};
  if (first.is_quantised() && !(takes_maximum(*pool) && first.never_falls())) return {};
  std::vector<Job> jobs;
  for (const Link& second : links_from(*pool, site))
    if (second.can_follow(*layer.node, site)) jobs.push_back(job_of(Job::Ending::Pool, {first, second}, site));
  return jobs;
}

bool is_held_by_floats(DType dtype) { return ops::is_code(dtype) || (is_float(dtype) && dtype != DType::Float64); }

/// A transformer's next layer reads a normalised row in 8 bits, and its next residual sum does not.
bool add_quantisation(Job& job, const Site& site) {
  const std::vector<Node*>& users = job.match.outputs.back()->users;
  const auto found = std::ranges::find_if(users, [&](const Node* user) {
    return site.is_open(user) && user->has(Trait::Elementwise) && user->inputs.size() == 1 &&
           ops::is_code(user->output()->dtype());
  });
  if (found == users.end() || users.size() == 1 || ops::is_code(job.match.outputs.back()->dtype())) return false;
  job.quantisation = *found;
  Nodes nodes = job.match.nodes;
  nodes.push_back(job.quantisation);
  job.match = Match::of(std::move(nodes), site);
  job.work = Workload::of(job.match, site);
  return true;
}

std::vector<Job> normalize_jobs(const Layer& layer, const Site& site) {
  const Dims channel_axis{layer.node->is(ops::kMatMul) ? layer.node->output()->rank() - 1 : 1};
  std::vector<Job> jobs;
  if (layer.out_channels > kLargestCluster * kWidestTile) return jobs;
  // Root mean squares start from the result's squares, which is where the longest link may end.
  for (const Link& link : links_from(layer, site)) {
    Nodes readers(link.result().users.begin(), link.result().users.end());
    for (const Node* user : link.result().users)
      if (user->has(Trait::Elementwise) && link.result().users.size() > 1)
        readers.insert(readers.end(), user->output()->users.begin(), user->output()->users.end());
    for (const Node* reader : readers) {
      const std::vector<Match> matches = normalizations_from(*reader, site);
      if (matches.empty() || ops::axes_of(*reader) != channel_axis ||
          reader->inputs[0]->shape() != link.result().shape())
        continue;
      for (const Match& match : matches) {
        Nodes nodes = link.match.nodes;
        nodes.insert(nodes.end(), match.nodes.begin(), match.nodes.end());
        Job job = job_of(Job::Ending::Normalize, {link}, site);
        job.match = Match::of(std::move(nodes), site);
        const auto comes_of_layer = [&](const Value* input) { return depends_on(*input, *layer.node, site); };
        if (std::ranges::any_of(job.match.inputs, comes_of_layer) || !is_held_by_floats(link.result().dtype()) ||
            ops::is_code(link.result().dtype()) || !is_held_by_floats(match.outputs[0]->dtype()) ||
            job.match.outputs.back() != match.outputs[0])
          continue;
        job.work = Workload::of(job.match, site);
        jobs.push_back(job);
        if (add_quantisation(job, site)) jobs.push_back(std::move(job));
      }
    }
  }
  return jobs;
}

std::vector<Job> thin_jobs(const Layer& layer, const Site& site) {
  const Link first = activated(layer, site);
  const Node* reader = first.sole_reader(site);
  const std::optional<Layer> last = reader != nullptr && reader->is(ops::kConv) ? Layer::of(*reader) : std::nullopt;
  const auto keeps_size = [](const Layer::Axis& axis) {
    return axis.stride == 1 && axis.dilation == 1 && axis.filter <= kWidestThinFilter &&
           axis.pad_before.constant() >= 0 && axis.pad_after.constant() >= 0 && axis.in == axis.out;
  };
  if (!last || !layer.node->is(ops::kConv) || layer.out_channels > kWidestBeforeThin || last->groups > 1 ||
      last->out_channels > kThinChannels || last->taps() * last->out_channels > kMostShares || !keeps_size(last->y) ||
      !keeps_size(last->x) || !is_float(first.result().dtype()) || bit_width(first.result().dtype()) < 16)
    return {};
  std::vector<Job> jobs;
  for (const Link& second : links_from(*last, site))
    if (second.can_follow(*layer.node, site)) jobs.push_back(job_of(Job::Ending::Thin, {first, second}, site));
  return jobs;
}

/// Adds the chains that continue `links`.
void extend_chain(const Links& links, const Site& site, std::vector<Job>& jobs) {
  const Layer& first = links[0].layer;
  const Multiply multiply = site.multiply.at(first.node);
  // 8-bit results are passed on in whole words.
  if (has_8_bits(multiply) && links.back().layer.out_channels % 4 != 0) return;
  for (const Node* user : links.back().result().users) {
    const std::optional<Layer> layer = pointwise_layer(user, multiply, site);
    if (!layer || user->primitive != first.node->primitive ||
        layer->out_channels > (links.size() == 1 ? kWidestSecond : kWidestThird))
      continue;
    for (const Link& link : links_from(*layer, site)) {
      if (!link.can_follow(*first.node, site)) continue;
      Links longer = links;
      longer.push_back(link);
      jobs.push_back(job_of(Job::Ending::Chain, longer, site));
      if (longer.size() == 2) extend_chain(longer, site, jobs);
    }
  }
}

}  // namespace

std::vector<Job> jobs_at(const Node& anchor, Job::Ending ending, const Site& site) {
  const std::optional<Layer> layer = tensor_core_layer(anchor, site);
  if (!layer) return {};
  std::vector<Job> jobs;
  switch (ending) {
    case Job::Ending::Store:
      for (const Link& link : links_from(*layer, site)) jobs.push_back(job_of(ending, {link}, site));
      break;
    case Job::Ending::Siblings: return sibling_jobs(*layer, site);
    case Job::Ending::Pool: return pool_jobs(*layer, site);
    case Job::Ending::Normalize: return normalize_jobs(*layer, site);
    case Job::Ending::Thin: return has_8_bits(site.multiply.at(&anchor)) ? jobs : thin_jobs(*layer, site);
    case Job::Ending::Chain:
      if (operand_bytes(site.multiply.at(&anchor)) <= 2 && layer->out_channels <= kWidestTile)
        for (const Link& link : links_from(*layer, site)) extend_chain({link}, site, jobs);
      break;
  }
  return jobs;
}

Tail::Tail(const Job& job, int64_t tile_n) {
  if (job.ending != Job::Ending::Chain) return;
  const auto width = [](int64_t channels) { return round_up(channels, channels > 16 ? 32 : 8); };
  const int64_t second = job.links[1].layer.out_channels;
  third_n = job.links.size() > 2 ? width(job.links[2].layer.out_channels) : 0;
  second_n = third_n > 0 ? 64 : std::min<int64_t>(width(second), 64);
  chunks = ceil_div(second, second_n);
  const int64_t bias_bytes = has_8_bits(job.multiply) ? 0 : 4 * second_n;
  stage_bytes =
      round_up((ceil_div(tile_n, 64) * second_n + third_n) * 64 * operand_bytes(job.multiply) + bias_bytes, 1024);
}

}  // namespace eaves::cuda::wgmma
