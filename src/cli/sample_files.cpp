#include "cli/sample_files.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/frame_format.h"
#include "base/random_tensor.h"
#include "cli/console.h"
#include "cli/files/npy.h"
#include "cli/files/zip.h"
#include "cli/inputs.h"
#include "cli/pictures/decode.h"
#include "cli/sizes.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kRandomSamples = 4;

Samples counted(int64_t count, std::function<Sample(int64_t)> read) {
  return {[count, read = std::move(read)](int64_t index) {
            return index < count ? std::optional(read(index)) : std::nullopt;
          },
          count};
}

const TensorInfo& only_input(const std::string& path, const SampleForm& form) {
  require(form.inputs.size() == 1,
          "the network has {} inputs, and '{}' holds one; save each under its name, in an .npz", form.inputs.size(),
          path);
  return form.inputs[0];
}

/// By input, what one of the two functions makes of a file's arrays.
template <class Array, class Arrays>
Arrays arrays_of(const SharedBytes& file, const std::string& path, const SampleForm& form,
                 Array (&from_npy)(const SharedBytes&, const std::string&),
                 Arrays (&from_npz)(const SharedBytes&, const std::string&)) {
  if (is_npy(file.bytes)) return {{only_input(path, form).name, from_npy(file, path)}};
  Arrays arrays = from_npz(file, path);
  if (arrays.size() == 1 && form.inputs.size() == 1) return {{form.inputs[0].name, arrays.begin()->second}};
  return arrays;
}

Sample read_sample(const std::string& path, const SampleForm& form) {
  const SharedBytes file = map_file(path);
  const std::string name = text("'{}'", path);
  if (is_npy(file.bytes) || is_zip(file.bytes)) return {arrays_of(file, path, form, read_npy, read_npz), name};
  require(is_picture(file.bytes), "'{}' is not a JPEG, PNG, .npy or .npz file; convert it, or move it away", path);

  const TensorInfo& input = only_input(path, form);
  const Tensor picture = decode_picture(file.bytes, path);
  if (!input.format.empty()) return {{{input.name, frame_of(picture, FrameFormat::parse(input.format))}}, name};
  PictureForm one = picture_form(input, picture.shape(), form.sizes, form.inputs);
  if (one.shape.size() > 3) one.shape[0] = 1;
  return {{{input.name, prepare_picture(picture, one, form.pictures)}}, name};
}

bool is_named_as_sample(const fs::path& path) {
  return std::ranges::count(std::array{".jpg", ".jpeg", ".png", ".npy", ".npz"}, ending_of(path.native())) > 0;
}

Samples folder_samples(const std::string& folder, SampleForm form) {
  std::vector<std::string> paths;
  std::vector<std::string> others;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().native().starts_with('.'))
      entry.disable_recursion_pending();
    else if (!entry->is_directory(ignored))
      (is_named_as_sample(entry->path()) ? paths : others).push_back(entry->path());
  }
  require(!error, "cannot read the folder '{}': {}", folder, error.message());
  require(!paths.empty(), "the folder '{}' {}; put typical inputs in it, as JPEG, PNG, .npy or .npz files", folder,
          others.empty() ? "is empty" : "holds no picture and no array");
  if (!others.empty())
    log_message(LogLevel::Notice,
                text("calibration passes over the files that are neither pictures nor arrays: '{}'{}",
                     std::ranges::min(others), others.size() > 1 ? text(" and {} more", others.size() - 1) : ""));
  std::ranges::sort(paths);
  const int64_t count = std::ssize(paths);
  return counted(count,
                 [paths = std::move(paths), form = std::move(form)](int64_t i) { return read_sample(paths[i], form); });
}

Samples stacked_samples(const SharedBytes& file, const std::string& path, const SampleForm& form) {
  std::map<std::string, Stack> stacks = arrays_of(file, path, form, open_npy, open_npz);
  std::optional<std::pair<std::string, int64_t>> first;
  for (const auto& [name, stack] : stacks) {
    if (stack.shape.empty() || find_input(form.inputs, name) == nullptr) continue;
    if (!first) first = {name, stack.shape[0]};
    require(stack.shape[0] == first->second,
            "'{}' stacks {} samples of '{}', but {} of '{}'; give all inputs the same first axis", path, first->second,
            first->first, stack.shape[0], name);
  }
  require(first.has_value(), "'{}' has no array of samples for {}; save each input under its name", path,
          join(form.inputs, " or ", [](const TensorInfo& input) { return text("'{}'", input.name); }));
  require(first->second > 0, "'{}' holds no sample; stack typical inputs on the first axis of its arrays", path);
  std::erase_if(stacks, [&](const auto& it) { return find_input(form.inputs, it.first) == nullptr; });
  return counted(first->second, [=](int64_t index) {
    Sample sample{.name = text("sample {} of '{}'", index, path)};
    for (const auto& [name, stack] : stacks) sample.inputs.emplace(name, stack.item(index));
    return sample;
  });
}

Samples random_samples(SampleForm form) {
  log_message(LogLevel::Warning, "calibrating on generated inputs: the engine's times hold, but its answers do not");
  return counted(kRandomSamples, [form = std::move(form)](int64_t index) {
    Sample sample;
    for (const TensorInfo& input : form.inputs) {
      Dims shape;
      for (size_t axis = 0; axis < input.shape.size(); ++axis)
        shape.push_back(range_of(input, axis, form.sizes, form.inputs).value_or(input.shape[axis]).opt);
      sample.inputs[input.name] = random_tensor(input.dtype, shape, index * form.inputs.size() + sample.inputs.size());
    }
    return sample;
  });
}

}  // namespace

Samples samples_in(const std::string& path, SampleForm form) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return folder_samples(path, std::move(form));
  if (path == "random" && !fs::exists(path, ignored)) return random_samples(std::move(form));
  const SharedBytes file = map_file(path);
  if (is_npy(file.bytes) || is_zip(file.bytes)) return stacked_samples(file, path, form);
  return counted(1, [path, form = std::move(form)](int64_t /*index*/) { return read_sample(path, form); });
}

}  // namespace eaves::cli
