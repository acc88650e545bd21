#include "api/source.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/math.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "formats/onnx/onnx.h"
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
constexpr std::string_view kTensorRt = "a TensorRT plan, which only TensorRT can read; give the ONNX model behind it";
constexpr std::string_view kWebPage = "a web page; the download probably failed, so fetch the raw file again";

constexpr ForeignFormat kForeignFormats[] = {
    {0, "version https://git-lfs", "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"},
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
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; convert the network to ONNX with tf2onnx"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX with tf2onnx"},
    {0, "GGUF", "a GGUF file, which holds weights but no network; export the network to ONNX"},
    {6, "\0\0{\""sv, "a safetensors file, which holds weights but no network; export the network to ONNX"},
    {0, "<!DOCTYPE", kWebPage},
    {0, "<!doctype", kWebPage},
    {0, "<html", kWebPage},
};

/// TensorFlow's files have no signature, but name their operators, and the attribute that types a node, early on.
bool looks_like_tensorflow(std::string_view head) {
  const auto has = [&](std::string_view field) { return head.find(field) != std::string_view::npos; };
  const bool is_graph = head.starts_with('\x0a');
  const bool is_saved_model = head.starts_with("\x08\x01\x12");
  return (is_graph || is_saved_model) &&
         (has("\x0bPlaceholder") || has("\x05"
                                        "Const")) &&
         has("\x05"
             "dtype");
}

std::optional<std::string_view> foreign_verdict(std::span<const std::byte> bytes) {
  const std::string_view head(reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 1 << 14));
  if (head.empty()) return "empty; copy or export it again";
  for (const ForeignFormat& format : kForeignFormats)
    if (head.substr(std::min(format.offset, head.size())).starts_with(format.signature)) return format.verdict;
  if (looks_like_tensorflow(head)) return "a TensorFlow graph; convert it to ONNX with tf2onnx";
  if (!onnx::looks_like_model(bytes))
    return "neither an ONNX model nor an eaves engine; check that it is the right one";
  return std::nullopt;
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

Source::Source(const std::string& path) : path_(path), content_(map_file(path)) { recognise(); }
Source::Source(std::vector<std::byte> bytes) : content_(share(std::move(bytes))) { recognise(); }

bool Source::is_engine() const { return engine_file::looks_like_engine(content_.bytes); }

void Source::recognise() const {
  if (is_engine()) return;
  naming_the_file([&] {
    if (const auto verdict = foreign_verdict(content_.bytes)) fail(ErrorKind::BadInput, "the file is {}", *verdict);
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
    std::copy_n(mapped.data() + start, std::min(kPiece, size - start), copy.get() + start);
  });
  content_ = {{copy.get(), mapped.size()}, copy};
}

Model Source::read_model() const {
  const std::string folder = path_.empty() ? "" : std::filesystem::absolute(path_).parent_path().string();
  return naming_the_file([&] { return onnx::read(content_, folder); });
}

EngineContents Source::read_engine() const {
  return naming_the_file([&] {
    require(is_engine(), "the file is an ONNX model, not an engine; build it first");
    return engine_file::read(content_);
  });
}

}  // namespace eaves::api
