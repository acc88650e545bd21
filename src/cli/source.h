#pragma once

#include "cli/arguments.h"
#include "eaves/eaves.h"

namespace eaves::cli {

/// Refuses a pipe, which would be empty by the time that it is built or loaded.
FileInfo inspect_source(const Arguments& arguments);

/// The model or engine that `run` or `bench` was given. Its inputs are known before the slow step, so that a mistake
/// in them is reported at once, and so that a model is built for their sizes.
class Source {
 public:
  /// Refuses options that do not apply to this kind of file. `arguments` must outlive it.
  explicit Source(const Arguments& arguments);

  bool is_engine() const { return file_.is_engine; }
  const std::vector<TensorInfo>& inputs() const { return file_.inputs; }
  /// The sizes that --shape and --dim choose for a request.
  const Profile& chosen_sizes() const { return chosen_sizes_; }

  /// Loads the engine, or builds the model with its free sizes taken from the given inputs.
  /// Drops those of them that the chosen outputs do not need.
  Engine open(NamedTensors& given) const;
  LoadOptions load_options() const;

 private:
  const Arguments& arguments_;
  FileInfo file_;
  Profile chosen_sizes_;
};

/// Builds the model that has these inputs. Sizes that no option sets come from `given`; a batch is otherwise 1, and any
/// other is refused.
Engine build_model(const Arguments& arguments, std::vector<TensorInfo> inputs, const NamedTensors& given = {});

/// Refuses, before any work is done, an -o that cannot be written or that would replace one of the `precious` files.
void check_destination(const std::string& path, const std::vector<std::string>& precious, std::string_view flag = "-o");

}  // namespace eaves::cli
