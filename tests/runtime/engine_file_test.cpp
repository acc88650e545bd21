#include "runtime/file/engine_file.h"

#include "backends/reference/reference.h"
#include "base/elements.h"
#include "base/expect_error.h"
#include "base/hash.h"
#include "ops/custom.h"
#include "ops/movement.h"
#include "runtime/file/upgrade.h"
#include "runtime/networks.h"

namespace eaves::engine_file {
namespace {

using Bytes = std::vector<std::byte>;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pointwise;

// Places in the header, as docs/engine-format.md gives them.
constexpr size_t kVersion = 8, kIndexSize = 24, kIndexChecksum = 32, kHeaderChecksum = 56, kHeaderSize = 64;

const Bytes& loop_file() {
  static const Bytes file = build_on(reference_backend(), loop_network()).serialize();
  return file;
}

uint64_t& field(Bytes& file, size_t place) { return *reinterpret_cast<uint64_t*>(file.data() + place); }

/// The file that a program would write if it meant these bytes.
Bytes resealed(Bytes file) {
  field(file, kIndexChecksum) = hash_bytes(std::span(file).subspan(kHeaderSize, field(file, kIndexSize)));
  field(file, kHeaderChecksum) = hash_bytes(std::span(file).first(kHeaderChecksum));
  return file;
}

/// Changes the first occurrence of a string in the index to another of the same length.
Bytes with_renamed(Bytes file, std::string_view old, std::string_view fresh) {
  const auto found = std::ranges::search(file, std::as_bytes(std::span(old.data(), old.size() + 1)));
  EXPECT_LT(found.end() - file.begin(), kHeaderSize + field(file, kIndexSize));
  std::ranges::copy(std::as_bytes(std::span(fresh)), found.begin());
  return resealed(std::move(file));
}

EngineContents contents_of(Graph graph) {
  return {.network = std::make_shared<Network>(Network{.graph = std::move(graph)}),
          .recipe = {.profiles = {{{"N", 2}}}}};
}

TEST(EngineFile, WhatIsReadIsWrittenAgainByteForByte) {
  const EngineContents contents = read(share(loop_file()));
  Graph original = loop_network();
  original.tidy();
  EXPECT_EQ(to_string(contents.network->graph), to_string(original));
  EXPECT_EQ(contents.network->graph.nodes().back()->sources.at(0)->flops, kBatch * 4);
  EXPECT_EQ(contents.recipe.profiles.at(0).at("N"), SizeRange(1, 2, 8));
  EXPECT_TRUE(serialize(contents) == loop_file());
}

TEST(EngineFile, EveryKindOfAttributeKeepsItsValue) {
  const Attributes attributes = {
      {"dtypes", std::string("float32")},
      {"shape.0", Shape{kBatch}},
      {"value.function", Expr::argument(0, DType::Float32) * -0.0 + INFINITY},
      {"value.integer", INT64_MIN},
      {"value.real", -0.0},
      {"value.text", std::string("a\0b", 3)},
      {"value.integers", Dims{}},
      {"value.formulas", Shape{floor_div(kBatch + 1, 2), Expr::integer(DType::UInt64, -1)}},
      {"value.tensor", tensor_of_reals(DType::Float16, {2}, std::array{0.5, -3.0})},
  };
  Graph graph;
  graph.add_output(
      "y", graph.add_node(ops::kCustom, {graph.add_input("x", {DType::Float32, {kBatch}})}, attributes)->output());
  const EngineContents contents = read(share(serialize(contents_of(std::move(graph)))));
  const Attributes& stored = contents.network->graph.nodes().at(0)->attributes;
  EXPECT_EQ(to_string(stored), to_string(attributes));
  EXPECT_TRUE(std::signbit(stored.get<double>("value.real")));
}

TEST(EngineFile, EqualWeightsAreStoredOnceAndReadInPlace) {
  Graph graph;
  for (const char* name : {"a", "b", "c"}) graph.add_output(name, graph.add_constant(Tensor(DType::UInt8, {3 << 20})));
  const SharedBytes file = share(serialize(contents_of(std::move(graph))));
  EXPECT_LT(file.bytes.size(), 4U << 20);
  const std::byte* weights = read(file).network->graph.outputs().at(2).value->constant->data();
  EXPECT_EQ(weights + (3 << 20), file.bytes.data() + file.bytes.size());
}

TEST(EngineFile, EveryTruncationIsCalledOne) {
  for (auto end = loop_file().begin() + 1; end != loop_file().end(); ++end)
    ASSERT_THAT([&] { read(share({loop_file().begin(), end})); }, Fails(ErrorKind::BadInput, "truncated"));
  Bytes longer = loop_file();
  longer.emplace_back();
  EXPECT_ERROR(read(share(longer)), BadInput, "damaged");
}

TEST(EngineFile, DamageToAnyByteIsNoticed) {
  for (size_t place = 0; place < loop_file().size(); ++place) {
    Bytes file = loop_file();
    file[place] ^= std::byte(1 << place % 8);
    ASSERT_THAT([&] { read(share(file)); },
                Fails(ErrorKind::BadInput, place < kVersion ? "not an eaves engine" : "damaged"));
  }
}

TEST(EngineFile, AnIndexThatIsWrongDespiteItsChecksumIsRefusedOrSound) {
  Bytes file = loop_file();
  int refused = 0;
  for (size_t place = kHeaderSize; place < kHeaderSize + field(file, kIndexSize); ++place) {
    Bytes changed = file;
    changed[place] ^= std::byte(1 << place % 7);
    try {
      verify(read(share(resealed(changed))).network->graph);
    } catch (const Error& error) {
      ASSERT_NE(error.kind(), ErrorKind::Internal) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(EngineFile, WhatALaterReleaseAddedAsksForAnUpdate) {
  Bytes file = loop_file();
  ++field(file, kVersion);
  EXPECT_ERROR(read(share(resealed(file))), Unsupported, "has format 2");
  EXPECT_ERROR(read(share(with_renamed(loop_file(), "reduce", "deduce"))), Unsupported, "'deduce', which this release");
  EXPECT_ERROR(read(share(with_renamed(loop_file(), "float32", "posit32"))), Unsupported, "'posit32', which this");
  EXPECT_ERROR(read(share(with_renamed(loop_file(), "axes", "axle"))), Unsupported, "the attribute 'axle' of the");
  EXPECT_ERROR(read(share(with_renamed(loop_file(), "mean", "norm"))), Unsupported,
               "'reduction=norm' of the primitive");
}

TEST(EngineFile, WhatNoReleaseCouldReadIsNotWritten) {
  Graph graph;
  Value* x = graph.add_input("x", {DType::Float32, {kBatch}});
  graph.add_output("y", graph.add_node(ops::kConcat, {x, x}, {{"axis", int64_t{0}}, {"twice", int64_t{1}}})->output());
  const EngineContents contents = contents_of(std::move(graph));
  EXPECT_ERROR(serialize(contents), Internal, "the attribute 'twice' of the primitive 'concat'");
}

TEST(EngineFile, AnotherReleasesPlanIsDiscardedAndRebuiltFromTheLastingPart) {
  const Bytes file = with_renamed(loop_file(), release(), std::string(release().size(), '9'));
  EXPECT_THAT(read(share(file)).cache, IsEmpty());

  std::vector<std::string> notices;
  LoadOptions options{{.device = "reference", .cache = "none"}, Replan::Never};
  options.log = [&](LogLevel level, std::string_view message) {
    if (level == LogLevel::Notice) notices.emplace_back(message);
  };
  EXPECT_ERROR(load(file, options), BadInput, "its plans are from another release");
  options.replan = Replan::Auto;
  const Engine engine = load(file, options);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("building one now")));
  const NamedTensors inputs = loop_inputs(7, 3, true);
  EXPECT_THAT(reals_of(engine.run(inputs).at("y")), Pointwise(DoubleNear(1e-4), looped(inputs)));
  EXPECT_EQ(read(share(engine.serialize())).cache.size(), 1U);
}

TEST(EngineFile, UpgradeRulesChain) {
  const UpgradeRule rules[] = {
      {"swap", 2,
       [](Graph&, StoredNode& node) { node = {"transpose", 1, node.inputs, {{"permutation", Dims{1, 0}}}}; }},
      {"swap", 1, [](Graph&, StoredNode& node) { node.version = 2; }},
  };
  Graph graph;
  Value* x = graph.add_input("x", {DType::Float32, {2, 3}});
  EXPECT_EQ(add_stored_node(graph, {"swap", 1, {x}}, rules)->output()->shape(), (Shape{3, 2}));
  EXPECT_ERROR(add_stored_node(graph, {"transpose", 99, {x}}, rules), Unsupported, "version 99");
}

}  // namespace
}  // namespace eaves::engine_file
