// The golden engines, which tests/golden runs, hold every word of the lasting part; and docs/engine-graph.md gives the
// meaning of each.
#include <gmock/gmock.h>
#include <zlib.h>

#include <filesystem>

#include "base/text.h"
#include "engine_generated.h"
#include "ops/registry.h"
#include "runtime/file/graph_reader.h"
#include "runtime/file/upgrade.h"
#include "runtime/file/vocabulary.h"

namespace eaves::engine_file {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Words = std::set<std::string>;

const fs::path kRoot = SOURCE_ROOT;

std::string word_for(const StoredPrimitive& primitive, std::string_view attribute = "") {
  return text("primitive {} {} {}", primitive.name, primitive.version, attribute);
}

/// It goes on until to_string() refuses, and so meets an enumerator that is added at the end.
template <class Enum>
std::vector<std::string_view> names_in() {
  std::vector<std::string_view> names;
  try {
    while (true) names.push_back(to_string(static_cast<Enum>(names.size())));
  } catch (const std::out_of_range&) {
    return names;
  }
}

/// No function of a node may reduce, so only plans do.
std::vector<std::string_view> operations() {
  std::vector<std::string_view> names = names_in<Op>();
  std::erase(names, to_string(Op::Reduce));
  return names;
}

Words all_words() {
  Words words;
  for (const std::string_view name : operations()) words.insert(text("operation {}", name));
  for (const std::string_view name : names_in<DType>()) words.insert(text("constant of {}", name));
  for (const StoredPrimitive& primitive : vocabulary()) {
    words.insert(word_for(primitive));
    for (const std::string_view attribute : primitive.attributes) words.insert(word_for(primitive, attribute));
  }
  return words;
}

/// As they are stored, before any upgrade rule.
void add_words(const schema::Graph& graph, const GraphReader& reader, Words& words) {
  for (const schema::Value* value : *graph.values())
    if (value->constant() != nullptr) words.insert("constant of " + value->dtype()->str());
  for (const schema::Node* node : *graph.nodes()) {
    const StoredPrimitive* primitive = find_in_vocabulary(node->primitive()->string_view(), node->version());
    ASSERT_NE(primitive, nullptr) << node->primitive()->str();
    words.insert(word_for(*primitive));
    for (const auto& [name, value] : reader.read(node->attributes()))
      words.insert(word_for(*primitive, primitive->entry_for(name, value).value_or(name)));
    for (const schema::Graph* region : *node->regions()) add_words(*region, reader, words);
  }
}

SharedBytes unzipped(const fs::path& path) {
  constexpr size_t kMostBytes = 1 << 20;
  std::vector<std::byte> bytes(kMostBytes);
  gzFile file = gzopen(path.c_str(), "rb");
  bytes.resize(std::max(gzread(file, bytes.data(), bytes.size()), 0));
  gzclose(file);
  return share(std::move(bytes));
}

void add_words(const fs::path& path, Words& words) {
  ContainerReader container(unzipped(path));
  const auto& engine = verified_root<schema::Engine>(container.index());
  container.open_blobs(read_list(
      engine.blobs(), [](const schema::Blob* blob) { return Extent{blob->offset(), blob->size(), blob->checksum()}; }));
  const schema::Network& network = *engine.network();
  for (const schema::Expression* expression : *network.tables()->expressions())
    words.insert("operation " + expression->op()->str());
  add_words(*network.graph(), GraphReader(*network.tables(), container, Part::Lasting), words);
}

TEST(Vocabulary, SomeGoldenEngineHoldsEachWord) {
  Words found;
  for (const fs::path& path : fs::recursive_directory_iterator(kRoot / "tests/golden/engines"))
    if (path.filename() == "engine.gz") add_words(path, found);
  EXPECT_THAT(found, testing::ContainerEq(all_words())) << "add a case to tests/golden/golden_cases.py";
}

TEST(Vocabulary, HasEachPrimitiveAndARuleForEachEarlierVersion) {
  for (const Primitive* primitive : ops::all_primitives())
    EXPECT_NE(find_in_vocabulary(primitive->name, primitive->version), nullptr) << primitive->name;
  for (const StoredPrimitive& stored : vocabulary()) {
    const Primitive* current = ops::find_primitive(stored.name);
    const bool has_rule = std::ranges::any_of(upgrade_rules(), [&](const UpgradeRule& rule) {
      return rule.primitive == stored.name && rule.version == stored.version;
    });
    EXPECT_NE(has_rule, current != nullptr && current->version == stored.version) << word_for(stored);
  }
}

TEST(Vocabulary, IsSpecified) {
  const SharedBytes file = map_file(kRoot / "docs/engine-graph.md");
  const std::string page(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  const std::string primitives = page.substr(page.find("## Primitives"));
  for (const std::string_view name : operations())
    EXPECT_THAT(page.substr(0, page.size() - primitives.size()), HasSubstr(text("`{}`", name)));
  for (const StoredPrimitive& stored : vocabulary()) {
    EXPECT_THAT(primitives,
                HasSubstr(text("`{}`{}", stored.name, stored.version > 1 ? text(" version {}", stored.version) : "")));
    for (const std::string_view entry : stored.attributes) {
      EXPECT_THAT(primitives, HasSubstr(std::string(entry.substr(0, entry.find_first_of("=*")))));
      if (const size_t equals = entry.find('='); equals != std::string_view::npos) {
        EXPECT_THAT(primitives, HasSubstr(std::string(entry.substr(equals + 1))));
      }
    }
  }
}

}  // namespace
}  // namespace eaves::engine_file
