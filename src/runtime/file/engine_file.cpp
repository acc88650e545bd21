#include "runtime/file/engine_file.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "engine_generated.h"
#include "runtime/file/graph_reader.h"
#include "runtime/file/graph_writer.h"
#include "runtime/file/plan_codec.h"
#include "runtime/file/precision_codec.h"
#include "runtime/file/upgrade.h"
#include "runtime/file/vocabulary.h"

namespace eaves::engine_file {
namespace {

using Entries = std::map<std::string, std::string>;

auto write_entries(FlatWriter& flat, const Entries& entries) {
  return flat.list(entries, [&](const auto& entry) {
    const auto name = flat.string(entry.first);
    return schema::CreateEntry(flat, name, flat.string(entry.second));
  });
}

Entries read_entries(const List<schema::Entry>* stored) {
  Entries entries;
  for (const schema::Entry* entry : *stored) entries[entry->name()->str()] = entry->value()->str();
  return entries;
}

constexpr std::array<std::string_view, 3> kResizes = {"stretch", "crop", "letterbox"};

Offset<schema::Frames> write_frames(FlatWriter& flat, const Network& network) {
  if (network.input_formats.empty()) return {};
  const auto formats = write_entries(flat, network.input_formats);
  const auto resize = flat.string(kResizes.at(static_cast<size_t>(network.pictures.resize)));
  const auto mean = flat.CreateVector(network.pictures.mean);
  return schema::CreateFrames(flat, formats, resize, mean, flat.CreateVector(network.pictures.deviation));
}

void read_frames(const schema::Frames& stored, Network& network) {
  const auto* const resize = std::ranges::find(kResizes, stored.resize()->string_view());
  if (resize == kResizes.end()) needs_newer_release(text("the way to resize '{}'", stored.resize()->string_view()));
  network.input_formats = read_entries(stored.formats());
  network.pictures = {static_cast<Resize>(resize - kResizes.begin()), read_numbers(stored.mean()),
                      read_numbers(stored.deviation())};
}

Offset<schema::LeftOutGraph> write_left_out(FlatWriter& flat, const LeftOutGraph& left_out, GraphWriter& graphs) {
  const auto counts = flat.list(left_out.counts, [&](const ops::DataSize& count) {
    const uint32_t symbol = graphs.write(count.symbol);
    const uint32_t bound = graphs.write(count.bound.value());
    return schema::CreateCount(flat, symbol, bound, flat.string(count.origin));
  });
  const auto conditions = flat.list(left_out.conditions, [&](const SizeCondition& condition) {
    const uint32_t holds = graphs.write(condition.holds);
    return schema::CreateCondition(flat, holds, flat.string(condition.refusal));
  });
  return schema::CreateLeftOutGraph(flat, counts, conditions, left_out.draws_numbers);
}

LeftOutGraph read_left_out(const schema::LeftOutGraph& stored, const GraphReader& graphs) {
  LeftOutGraph left_out{.draws_numbers = stored.draws_numbers()};
  if (stored.counts() != nullptr)
    left_out.counts = read_list(stored.counts(), [&](const schema::Count* count) {
      return ops::DataSize{graphs.expression(count->symbol()), graphs.expression(count->bound()),
                           count->origin()->str()};
    });
  if (stored.conditions() != nullptr)
    left_out.conditions = read_list(stored.conditions(), [&](const schema::Condition* condition) {
      return SizeCondition{graphs.expression(condition->holds()), condition->refusal()->str()};
    });
  return left_out;
}

Offset<schema::Network> write_network(FlatWriter& flat, const Network& network, ContainerWriter& container) {
  ensure_storable(network.graph);
  GraphWriter graphs(flat, container);
  const auto graph = graphs.write(network.graph);
  const auto left_out = network.left_out ? write_left_out(flat, *network.left_out, graphs) : 0;
  const auto tables = graphs.write_tables();
  const auto axis_names = flat.list(network.axis_names, [&](const auto& entry) {
    const auto tensor = flat.string(entry.first);
    return schema::CreateAxisNames(flat, tensor, flat.strings(entry.second));
  });
  const auto files = flat.list(network.model_files, [&](const auto& file) {
    return schema::CreateFile(flat, flat.string(file.first), container.add_blob(file.second));
  });
  const auto outline = flat.list(network.outline, [&](const OutlineNode& node) {
    const auto name = flat.string(node.name);
    const auto op = flat.string(node.op);
    return schema::CreateOutlineNode(flat, name, op, flat.CreateVector(node.inputs), node.is_needed);
  });
  const auto frames = write_frames(flat, network);
  return schema::CreateNetwork(flat, tables, graph, axis_names, write_entries(flat, network.model_metadata), outline,
                               files, frames, left_out);
}

Outline read_outline(const List<schema::OutlineNode>* stored) {
  if (stored == nullptr) return {};
  Outline outline = read_list(stored, [](const schema::OutlineNode* node) {
    return OutlineNode{node->name()->str(), node->op()->str(), read_numbers(node->inputs()), node->is_needed()};
  });
  for (const OutlineNode& node : outline)
    for (const uint32_t input : node.inputs) referenced(outline, input);
  return outline;
}

Network read_network(const schema::Network& stored, const ContainerReader& container) {
  const GraphReader graphs(*stored.tables(), container, Part::Lasting);
  Network network{.graph = graphs.read(stored.graph()),
                  .model_metadata = read_entries(stored.metadata()),
                  .outline = read_outline(stored.outline())};
  for (const schema::AxisNames* axes : *stored.axis_names())
    network.axis_names[axes->tensor()->str()] = read_strings(axes->names());
  if (stored.model_files() != nullptr)
    for (const schema::File* file : *stored.model_files())
      network.model_files[file->name()->str()] = container.blob(file->blob());
  if (stored.frames() != nullptr) read_frames(*stored.frames(), network);
  if (stored.left_out() != nullptr) network.left_out = read_left_out(*stored.left_out(), graphs);
  if (network.is_deferred() && !network.model_files.contains("")) damaged("it lacks its model");
  return network;
}

Offset<schema::Recipe> write_recipe(FlatWriter& flat, const Recipe& recipe) {
  const auto backend = flat.string(recipe.backend);
  const auto target = flat.string(recipe.target);
  const auto precision = flat.string(to_string(recipe.precision));
  const auto outputs = flat.strings(recipe.outputs);
  const auto metadata = write_entries(flat, recipe.metadata);
  const auto write_range = [&](const Ranges::value_type& entry) {
    return schema::CreateRange(flat, flat.string(entry.first), entry.second.min, entry.second.opt, entry.second.max);
  };
  const auto profiles = flat.list(recipe.profiles, [&](const Ranges& ranges) {
    return schema::CreateProfile(flat, flat.list(ranges, write_range));
  });
  const auto scales = write_scales(flat, recipe.scales.get());
  const auto layer_precisions = write_layer_precisions(flat, recipe.layer_precisions);
  const auto budget = write_budget(flat, recipe.budget.get());
  const auto signature = flat.string(recipe.signature);
  const auto tags = flat.strings(recipe.tags);
  Entries type_names;
  for (const auto& [tensor, dtype] : recipe.io_types) type_names[tensor] = to_string(dtype);
  const auto io_types = write_entries(flat, type_names);
  const auto channels_first = flat.strings(recipe.channels_first);
  return schema::CreateRecipe(flat, backend, target, precision, recipe.effort, outputs, metadata, profiles,
                              recipe.workspace, recipe.own_kernels, scales, layer_precisions, budget, signature, tags,
                              io_types, channels_first);
}

Ranges read_profile(const schema::Profile* stored) {
  Ranges ranges;
  for (const schema::Range* range : *stored->ranges())
    ranges[range->symbol()->str()] = {range->min(), range->opt(), range->max()};
  return ranges;
}

std::map<std::string, DType> read_io_types(const List<schema::Entry>* stored) {
  std::map<std::string, DType> types;
  if (stored != nullptr)
    for (const schema::Entry* entry : *stored) types[entry->name()->str()] = read_dtype(entry->value());
  return types;
}

Recipe read_recipe(const schema::Recipe& stored) {
  return {.backend = stored.backend()->str(),
          .target = stored.target()->str(),
          .precision = read_precision(stored.precision()->string_view()),
          .effort = stored.effort(),
          .outputs = read_strings(stored.outputs()),
          .metadata = read_entries(stored.metadata()),
          .profiles = read_list(stored.profiles(), read_profile),
          .workspace = stored.workspace(),
          .own_kernels = stored.own_kernels(),
          .scales = read_scales(stored.scales()),
          .layer_precisions = read_layer_precisions(stored.layer_precisions()),
          .budget = read_budget(stored.budget()),
          .signature = flatbuffers::GetString(stored.signature()),
          .tags = read_strings(stored.tags()),
          .io_types = read_io_types(stored.io_types()),
          .channels_first = read_strings(stored.channels_first())};
}

/// The pieces are valid while `container` lives.
std::vector<std::span<const std::byte>> write(const EngineContents& contents, ContainerWriter& container) {
  FlatWriter flat;
  const auto writer = flat.string(release());
  const auto network = write_network(flat, *contents.network, container);
  const auto recipe = write_recipe(flat, contents.recipe);
  std::vector<Offset<schema::CachedPlans>> cached;
  const auto write_cached = [&](const MachinePlans& plans, Offset<flatbuffers::String> variant) {
    cached.push_back(schema::CreateCachedPlans(flat, writer, kPlanFormat, write_plans(plans, container), variant));
  };
  for (const MachinePlans& plans : contents.cache) write_cached(plans, {});
  for (const auto& [variant, plans] : contents.variant_cache) write_cached(plans, flat.string(variant));
  const auto cache = flat.CreateVector(cached);
  std::vector<schema::Blob> blobs;
  for (const Extent& extent : container.lay_out()) blobs.emplace_back(extent.offset, extent.size, extent.checksum);
  return container.finish(
      flat.finish(schema::CreateEngine(flat, writer, flat.CreateVectorOfStructs(blobs), network, recipe, cache)));
}

/// Checks that the parts describe one engine, since the runtime indexes one by another.
void check_agreement(const EngineContents& contents) {
  const Graph& graph = contents.network->graph;
  if (contents.recipe.profiles.empty()) damaged("it has no profile");
  for (const Ranges& ranges : contents.recipe.profiles)
    for (const Value* input : graph.inputs())
      for (const Expr& size : input->shape())
        if (!size.is_constant() && !ranges.contains(size->name)) damaged("a profile lacks a size");

  for (const MachinePlans& machine : contents.cache) {
    if (machine.profiles() != contents.recipe.profiles) damaged("its plans are for other profiles");
    for (const PlanEntry& entry : machine.entries)
      if (entry.profile >= contents.recipe.profiles.size() ||
          (entry.stage == 0 && entry.plan->inputs.size() != graph.inputs().size()))
        damaged("a plan belongs to another network");
  }
}

}  // namespace

std::string_view release() { return EAVES_RELEASE; }

EngineContents read(const SharedBytes& file) {
  ContainerReader container(file);
  const auto& stored = verified_root<schema::Engine>(container.index());
  container.open_blobs(read_list(
      stored.blobs(), [](const schema::Blob* blob) { return Extent{blob->offset(), blob->size(), blob->checksum()}; }));
  if (stored.network() == nullptr) needs_newer_release("plans without their network");

  try {
    EngineContents contents{.network = std::make_shared<const Network>(read_network(*stored.network(), container)),
                            .recipe = read_recipe(*stored.recipe()),
                            .release = stored.release()->str()};
    contents.recipe.lean = contents.network->left_out.has_value();
    for (const schema::CachedPlans* cached : *stored.cache()) {
      if (cached->release()->string_view() != release() || cached->plan_format() != kPlanFormat) continue;
      if (cached->variant() == nullptr)
        contents.cache.push_back(read_plans(cached->blob(), container));
      else
        contents.variant_cache.emplace(cached->variant()->str(), read_plans(cached->blob(), container));
    }
    check_agreement(contents);
    return contents;
  } catch (const Error& error) {
    // The verifiers blame eaves for what they find, but here it came from the file.
    if (error.kind() == ErrorKind::Internal) damaged(text("its parts disagree ({})", error.what()));
    throw;
  }
}

void save(const EngineContents& contents, const std::string& path) {
  ContainerWriter container;
  write_file_atomically(path, write(contents, container));
}

std::vector<std::byte> serialize(const EngineContents& contents) {
  ContainerWriter container;
  const auto pieces = write(contents, container);
  size_t size = 0;
  for (const auto piece : pieces) size += piece.size();
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  for (const auto piece : pieces) bytes.insert(bytes.end(), piece.begin(), piece.end());
  return bytes;
}

}  // namespace eaves::engine_file
