#include "cli/inputs.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/elements.h"
#include "base/fail.h"
#include "base/frame_format.h"
#include "base/random_tensor.h"
#include "cli/console.h"
#include "cli/files/npy.h"
#include "cli/files/zip.h"
#include "cli/pictures/decode.h"
#include "cli/sizes.h"

namespace eaves::cli {
namespace {

/// One -i.
struct InputFile {
  std::optional<TensorInfo> input;
  std::string path;
};

/// The input that `name` was found to mean, or else that item of it.
TensorInfo as_named(TensorInfo input, const std::string& name) {
  if (!input.is_sequence) return input;
  if (name == input.name)
    fail(ErrorKind::Usage, "input '{0}' is a sequence; give its items as '{0}[0]', '{0}[1]' and so on", name);
  input.name = name;
  return input;
}

/// Both names and paths may hold '=', so the inputs' names decide where the word splits.
InputFile parse_input(const std::string& word, const std::vector<TensorInfo>& inputs) {
  for (size_t equals = word.rfind('='); equals != std::string::npos && equals > 0; equals = word.rfind('=', equals - 1))
    if (const TensorInfo* input = find_input(inputs, word.substr(0, equals)))
      return {as_named(*input, word.substr(0, equals)), word.substr(equals + 1)};
  const size_t equals = word.rfind('=');
  std::error_code ignored;
  if (equals == std::string::npos || std::filesystem::exists(word, ignored)) return {std::nullopt, word};
  return {input_named(inputs, word.substr(0, equals), "-i"), word.substr(equals + 1)};
}

/// NumPy makes float64 unless it is told otherwise.
Tensor narrowed(const Tensor& given, const TensorInfo& input, const std::string& path) {
  if (given.dtype() != DType::Float64 || input.dtype != DType::Float32) return given;
  const std::vector<double> values = reals_of(given);
  for (const double value : values)
    require(!std::isfinite(value) || std::isfinite(round_to(input.dtype, value)),
            "input '{}' is float32, which cannot hold the {:g} in '{}'; check the data", input.name, value, path);
  log_message(LogLevel::Notice,
              text("'{}' holds float64, which is rounded to the float32 of input '{}'", path, input.name));
  return tensor_of_reals(input.dtype, given.shape(), values);
}

/// An array that lacks one axis is a single sample, if the first axis is the only one that it can lack.
Tensor with_batch_axis(const Tensor& given, const TensorInfo& input, const std::string& path) {
  if (!input.has_rank || given.shape().size() + 1 != input.shape.size()) return given;
  std::set<Dims> fitting;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    Dims shape = given.shape();
    shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
    if (std::ranges::equal(input.shape, shape, holds)) {
      fitting.insert(shape);
    } else if (axis == 0) {
      return given;
    }
  }
  require(fitting.size() == 1, "'{}' has the shape {}, which for input '{}' could mean {}; add the missing axis", path,
          to_string(given.shape()), input.name,
          join(fitting, " or ", [](const Dims& shape) { return to_string(shape); }));
  log_message(LogLevel::Notice, text("'{}' has no batch axis, so it is one sample of input '{}'", path, input.name));
  return given.reshaped(*fitting.begin());
}

/// What to do about an array that does not have its input's shape.
std::string way_to_fit(const TensorInfo& input, const Dims& shape, bool is_engine) {
  for (const Dims& order : {Dims{0, 3, 1, 2}, Dims{0, 2, 3, 1}}) {
    const auto size_of = [&](int64_t axis) { return shape[axis]; };
    if (shape.size() == order.size() && std::ranges::equal(input.shape, order, holds, {}, size_of))
      return text("its channels are on the wrong axis, so reorder it with transpose({})", join(order, ", "));
  }
  // An engine does not tell which of its fixed sizes the model leaves free.
  return is_engine && shape.size() == input.shape.size()
             ? "give it that shape or, if the model leaves those sizes free, build it with a --shape that holds yours"
             : "give it the input's shape";
}

class InputReader {
 public:
  InputReader(const Source& source, const PictureOptions& pictures) : source_(source), pictures_(pictures) {}

  void read(const InputFile& file) {
    const SharedBytes content = map_file(file.path);
    require(!content.bytes.empty(), "'{}' is empty; an input is a .npy, .npz, JPEG or PNG file", file.path);
    if (is_zip(content.bytes)) return add_archive(file, read_npz(content, file.path));
    require(is_npy(content.bytes) || is_picture(content.bytes),
            "'{}' is not a .npy, .npz, JPEG or PNG file; convert it to one of those", file.path);

    const TensorInfo& input = file.input ? *file.input : only_input(file.path);
    if (is_npy(content.bytes)) return add(input, read_npy(content, file.path), file.path);
    const Tensor picture = decode_picture(content.bytes, file.path);
    if (!input.format.empty()) return add_frame(input, picture, file.path);
    add(input,
        prepare_picture(picture, picture_form(input, picture.shape(), source_.chosen_sizes(), source_.inputs()),
                        pictures_),
        file.path);
    read_a_picture_ = true;
  }

  void expect_pictures_elsewhere() { read_a_picture_ = true; }

  NamedTensors finish() {
    const bool has_frames = takes_frames(source_.inputs());
    if (!read_a_picture_ && pictures_ != PictureOptions() && (!has_frames || source_.is_engine()))
      log_message(LogLevel::Warning,
                  has_frames
                      ? "the engine prepares its frames as it was built to, whatever --resize, --mean and --std say now"
                      : "--resize, --mean and --std apply to pictures, and no input is one");
    return std::move(tensors_);
  }

 private:
  const TensorInfo& only_input(const std::string& path) const {
    const std::vector<TensorInfo>& inputs = source_.inputs();
    if (inputs.size() != 1)
      fail(ErrorKind::Usage, "the network has {} inputs ({}), so say which one '{}' is: -i NAME=FILE", inputs.size(),
           join(inputs, ", ", [](const TensorInfo& input) { return text("'{}'", input.name); }), path);
    return inputs[0];
  }

  /// The engine does the rest. A batch repeats the picture.
  void add_frame(const TensorInfo& input, const Tensor& picture, const std::string& path) {
    const Tensor frame = frame_of(picture, FrameFormat::parse(input.format));
    if (input.shape.size() == frame.shape().size()) return add(input, frame, path);
    const SizeRange batch = range_of(input, 0, source_.chosen_sizes(), source_.inputs()).value_or(input.shape[0]);
    Dims shape = frame.shape();
    shape.insert(shape.begin(), holds(batch, 1) ? 1 : batch.opt);
    Tensor frames(frame.dtype(), shape);
    for (int64_t i = 0; i < shape[0]; ++i)
      std::copy_n(frame.data(), frame.byte_size(), frames.mutable_data() + i * frame.byte_size());
    add(input, frames, path);
  }

  void add_archive(const InputFile& file, const NamedTensors& arrays) {
    if (!file.input) {
      for (const auto& [name, array] : arrays)
        add(as_named(input_named(source_.inputs(), name, text("'{}'", file.path)), name), array, file.path);
      return;
    }
    const auto found = arrays.size() == 1 ? arrays.begin() : arrays.find(file.input->name);
    require(found != arrays.end(), "'{}' holds {} arrays, and none is named '{}'; save that input under its name",
            file.path, arrays.size(), file.input->name);
    add(*file.input, found->second, file.path);
  }

  void add(const TensorInfo& input, Tensor tensor, const std::string& path) {
    tensor = with_batch_axis(narrowed(as_type_meant(tensor, input.dtype), input, path), input, path);
    require(tensor.dtype() == input.dtype, "input '{}' is {}, but '{}' holds {}; convert it with astype('{}')",
            input.name, to_string(input.dtype), path, to_string(tensor.dtype()), to_string(input.dtype));
    require(!input.has_rank || std::ranges::equal(input.shape, tensor.shape(), holds),
            "input '{}' is {}, but '{}' has the shape {}; {}", input.name, describe(input), path,
            to_string(tensor.shape()), way_to_fit(input, tensor.shape(), source_.is_engine()));
    if (source_.is_engine() && input.has_rank) check_chosen_size(input, tensor.shape(), path);
    if (!tensors_.emplace(input.name, tensor).second)
      fail(ErrorKind::Usage, "input '{}' is given twice; drop one -i", input.name);
  }

  void check_chosen_size(const TensorInfo& input, const Dims& shape, const std::string& path) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto chosen = range_of(input, axis, source_.chosen_sizes(), source_.inputs());
      require(!chosen || holds(*chosen, shape[axis]),
              "'{}' has the shape {}, which is not what --shape or --dim asks for; drop the flag", path,
              to_string(shape));
    }
  }

  const Source& source_;
  const PictureOptions& pictures_;
  NamedTensors tensors_;
  bool read_a_picture_ = false;
};

}  // namespace

PictureForm picture_form(const TensorInfo& input, const Dims& picture, const Profile& sizes,
                         const std::vector<TensorInfo>& inputs) {
  PictureForm form = {.dtype = input.dtype, .channels_last = takes_channels_last(input)};
  const size_t rank = input.shape.size();
  const size_t rows = rank - (form.channels_last ? 3 : 2);
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto chosen = range_of(input, axis, sizes, inputs);
    const SizeRange range = chosen.value_or(input.shape[axis]);
    const int64_t natural = axis + 3 < rank ? 1 : axis == rows ? picture[0] : axis == rows + 1 ? picture[1] : 3;
    form.shape.push_back(holds(range, natural) ? natural : range.opt);
  }
  return form;
}

bool takes_frames(const std::vector<TensorInfo>& inputs) {
  return std::ranges::any_of(inputs, [](const TensorInfo& input) { return !input.format.empty(); });
}

NamedTensors read_inputs(const Arguments& arguments, const Source& source) {
  InputReader reader(source, arguments.build.pictures);
  if (!arguments.calibration.data.empty()) reader.expect_pictures_elsewhere();
  for (const std::string& word : arguments.inputs) reader.read(parse_input(word, source.inputs()));
  return reader.finish();
}

std::vector<std::string> input_files(const Arguments& arguments, const Source& source) {
  std::vector<std::string> paths;
  for (const std::string& word : arguments.inputs) paths.push_back(parse_input(word, source.inputs()).path);
  return paths;
}

void refuse_unbindable(const Engine& engine) {
  for (const auto* tensors : {&engine.inputs(), &engine.outputs()})
    for (const TensorInfo& tensor : *tensors)
      if (tensor.is_sequence || tensor.is_optional)
        fail(ErrorKind::Unsupported,
             "'{}' is a sequence or optional, so it has no binding; use `eaves run`, or `eaves explain` for its time",
             tensor.name);
}

std::vector<std::string> generate_missing(NamedTensors& tensors, const Engine& engine, const Profile& chosen) {
  const std::vector<TensorInfo>& inputs = engine.inputs();
  const Profile given = with_sizes_of(tensors, {}, inputs);
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) {
    if (tensors.contains(input.name) || input.is_sequence || input.is_optional) continue;
    Dims shape;
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const SizeRange preferred = range_of(input, axis, chosen, inputs).value_or(input.shape[axis]);
      shape.push_back(range_of(input, axis, given, inputs).value_or(preferred).opt);
    }
    tensors.emplace(input.name, random_tensor(input.dtype, shape, names.size() + 1));
    names.push_back(input.name);
  }
  return names;
}

}  // namespace eaves::cli
