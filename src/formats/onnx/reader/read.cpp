#include "base/fail.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/reader/graph_reader.h"

namespace eaves::onnx {
namespace {

enum ModelField : uint8_t {
  kIrVersion = 1,
  kProducerName = 2,
  kProducerVersion = 3,
  kDomain = 4,
  kModelVersion = 5,
  kDocString = 6,
  kGraph = 7,
  kOpset = 8,
  kMetadata = 14,
  kFunction = 25,
};

/// protozero keeps only the low 32 bits of a field's length.
constexpr uint64_t kFileSizeLimit = uint64_t{1} << 32;

/// Opsets came with version 3. TensorFlow's and UFF's files open with the same field, holding 1.
constexpr Interval kIrVersions = {3, 99};

Message message_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Model read_model(Message message, GraphReader& reader) {
  Model model{.format = "onnx"};
  std::string producer_version;
  bool has_graph = false;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(kIrVersion): model.format_version = message.get_int64(); break;
      case delimited(kProducerName):
      case delimited(kProducerVersion):
        (message.tag() == kProducerName ? model.producer : producer_version) = Message(message).get_string();
        keep(message, model.unread);
        break;
      case delimited(kGraph):
        model.graph = reader.read_graph(message.get_message());
        has_graph = true;
        break;
      case delimited(kOpset): model.opsets.insert(read_opset(message.get_message())); break;
      case delimited(kMetadata): model.metadata.insert(read_entry(message.get_message())); break;
      case delimited(kFunction): model.functions.push_back(reader.read_function(message.get_message())); break;
      default: keep(message, model.unread);
    }
  }
  // A cut that falls between two fields leaves a well-formed message.
  require(has_graph && !model.opsets.empty(), "the ONNX model is truncated: it has no {}; copy or export it again",
          has_graph ? "opset" : "graph");
  if (!producer_version.empty()) model.producer += " " + producer_version;
  model.data_files = reader.data_files();
  return model;
}

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) {
  int64_t version = 0;
  bool has_graph = false;
  try {
    for (Message message = message_of(bytes); message.next() && (version == 0 || !has_graph);) {
      switch (message.tag_and_type()) {
        case varint(kIrVersion): version = message.get_int64(); continue;
        case delimited(kGraph): has_graph = true; break;
        case delimited(kProducerName):
        case delimited(kProducerVersion):
        case delimited(kDomain):
        case varint(kModelVersion):
        case delimited(kDocString):
        case delimited(kOpset):
        case delimited(kMetadata):
        case delimited(kFunction): break;
        default: return false;
      }
      if (version == 0 || !has_graph) message.skip();
    }
  } catch (const protozero::end_of_buffer_exception&) {  // NOLINT(bugprone-empty-catch): judged by what came before.
  } catch (const protozero::exception&) {
    if (!has_graph) return false;
  }
  return kIrVersions.min <= version && version <= kIrVersions.max;
}

namespace {

Model read_with(const SharedBytes& file, ExternalData& external) {
  require(!file.bytes.empty(), "the file is empty; copy or export the model again");
  require(looks_like_model(file.bytes), "the file is not an ONNX model; export the network to ONNX first");
  if (file.bytes.size() >= kFileSizeLimit) {
    fail(ErrorKind::Unsupported,
         "the ONNX file has {}, and one of 4 GiB or more cannot be read; save it with its weights as external data",
         describe_bytes(std::ssize(file.bytes)));
  }
  try {
    GraphReader reader(file.owner, external);
    return read_model(message_of(file.bytes), reader);
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorKind::BadInput,
         "the ONNX model is truncated or damaged: a field runs past the end of its data; copy or export it again");
  } catch (const protozero::exception& error) {
    fail(ErrorKind::BadInput, "the ONNX model is damaged ({}); copy or export it again", error.what());
  }
}

}  // namespace

Model read(const SharedBytes& file, const std::string& path, Files* used) {
  ExternalData external(path);
  Model model = read_with(file, external);
  if (used != nullptr) (*used = external.files())[""] = file;
  return model;
}

Model read(const Files& files) {
  ExternalData external(files);
  return read_with(files.at(""), external);
}

}  // namespace eaves::onnx
