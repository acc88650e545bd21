#include "api/source.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/math.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/text_files.h"
#include "formats/onnx/onnx.h"
#include "formats/tensorflow/tensorflow.h"
#include "runtime/file/engine_file.h"

namespace eaves::api {
namespace {

using namespace std::string_view_literals;

struct ForeignFormat {
  size_t offset;
  std::string_view signature;
  std::string_view verdict;
};

constexpr std::string_view kPicture = "a picture, not a model; pictures are inputs, given with -i";
constexpr std::string_view kPyTorch =
    "a pickle, such as a PyTorch checkpoint; export the network with torch.onnx.export";
constexpr std::string_view kTensorRt =
    "a TensorRT plan, which only TensorRT can read; it must be rebuilt from its model, with `eaves build MODEL` or the "
    "script that made it";
constexpr std::string_view kKeras =
    "a Keras model, which only Keras can read; load it there, and write a SavedModel with model.export()";
constexpr std::string_view kWebPage = "a web page; the download probably failed, so fetch the raw file again";

constexpr ForeignFormat kForeignFormats[] = {
    {0, kLfsPointer, kLfsVerdict},
    {0, "\x89PNG", kPicture},
    {0, "\xff\xd8\xff", kPicture},
    {0, "GIF8", kPicture},
    {0, "PK\x03\x04",
     "a zip archive, such as a PyTorch checkpoint; unpack it if it holds an ONNX model, or export the network with "
     "torch.onnx.export"},
    {0, "\x80\x02", kPyTorch},
    {0, "\x80\x04", kPyTorch},
    {0, "ptrt", kTensorRt},
    {0, "ftrt", kTensorRt},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {0, "\x93NUMPY", "a NumPy array, not a model; arrays are inputs, given with -i"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; load it in Keras, and write a SavedModel with model.export()"},
    {4, "TFL3", "a TensorFlow Lite model; give the SavedModel that it was made from, or convert it with tf2onnx"},
    {0, "GGUF", "a GGUF file, which holds weights but no network; export the network to ONNX"},
    {6, "\0\0{\""sv, "a safetensors file, which holds weights but no network; export the network to ONNX"},
    {0, "<!DOCTYPE", kWebPage},
    {0, "<!doctype", kWebPage},
    {0, "<html", kWebPage},
};

std::optional<std::string_view> foreign_verdict(std::span<const std::byte> bytes, std::string_view path) {
  const std::string_view head(reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 1 << 14));
  if (head.empty()) return "empty; copy or export it again";
  if (head.starts_with("PK\x03\x04") && head.find("keras_version") != std::string_view::npos) return kKeras;
  for (const ForeignFormat& format : kForeignFormats)
    if (head.substr(std::min(format.offset, head.size())).starts_with(format.signature)) return format.verdict;
  if (tensorflow::looks_like_checkpoint(bytes, path)) return tensorflow::kCheckpointVerdict;
  if (!tensorflow::looks_like_model(bytes) && !onnx::looks_like_model(bytes))
    return "neither an ONNX model nor an eaves engine, nor a TensorFlow or UFF model; check that it is the right one";
  return std::nullopt;
}

std::string file_at(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? tensorflow::saved_model_file(path) : path;
}

}  // namespace

template <class Read>
auto Source::naming_the_file(const Read& read) const {
  try {
    return read();
  } catch (const Error& error) {
    if (path_.empty()) throw;
    fail(error.kind(), "cannot read '{}': {}", path_, error.what());
  }
}

Source::Source(const std::string& path) : path_(file_at(path)), content_(map_file(path_)) { recognise(); }
Source::Source(std::vector<std::byte> bytes) : content_(share(std::move(bytes))) { recognise(); }

bool Source::is_engine() const { return engine_file::looks_like_engine(content_.bytes); }

void Source::recognise() const {
  if (is_engine()) return;
  naming_the_file([&] {
    if (const auto verdict = foreign_verdict(content_.bytes, path_))
      fail(ErrorKind::BadInput, "the file is {}", *verdict);
  });
}

void Source::detach() {
  if (path_.empty()) return;
  constexpr int64_t kPiece = 4 << 20;
  const std::span<const std::byte> mapped = content_.bytes;
  const int64_t size = std::ssize(mapped);
  const std::shared_ptr<std::byte> copy = allocate_zeroed(size, kBufferAlignment);
  parallel_for(ceil_div(size, kPiece), [&](int64_t piece) {
    const int64_t start = piece * kPiece;
    const SharedBytes part{mapped.subspan(start, std::min(kPiece, size - start)), content_.owner};
    std::ranges::copy(part.bytes, copy.get() + start);
    release_pages(part);
  });
  content_ = {{copy.get(), mapped.size()}, copy};
}

Model Source::read_model(const BuildOptions& options, std::map<std::string, SharedBytes>* files) const {
  const std::string folder = path_.empty() ? "" : std::filesystem::absolute(path_).parent_path().string();
  return naming_the_file([&] {
    if (tensorflow::looks_like_model(content_.bytes))
      return tensorflow::read(content_, folder, {options.signature, options.tags});
    if (!options.signature.empty() || !options.tags.empty())
      fail(ErrorKind::Usage, "only a SavedModel has signatures and tags; choose this model's outputs with --output");
    return onnx::read(content_, path_, files);
  });
}

std::vector<model::Signature> Source::signatures() const {
  return naming_the_file([&] { return tensorflow::signatures_of(content_.bytes); });
}

EngineContents Source::read_engine() const {
  return naming_the_file([&] {
    require(is_engine(), "the file is a model, not an engine; build it first");
    return engine_file::read(content_);
  });
}

}  // namespace eaves::api
