// The sizes of a network's inputs: how options spell them, and what follows from those that are given.
#pragma once

#include <optional>

#include "eaves/eaves.h"

namespace eaves::cli {

/// Adds the value of a --shape: NAME=1x3x224x224 or NAME=MIN,OPT,MAX.
void add_shape(Profile& profile, std::string_view word);
/// Adds the value of a --dim: NAME=N or NAME=MIN,OPT,MAX.
void add_dim(Profile& profile, std::string_view word);

inline bool is_fixed(const SizeRange& range) { return range.min == range.max; }
inline bool holds(const SizeRange& range, int64_t size) { return range.min <= size && size <= range.max; }

/// Such as "float32 [N, 3, 224, 224]" or "float32 [1..8, 3, 224, 224]".
std::string describe(const TensorInfo& tensor);

/// Null if there is none of that name.
const TensorInfo* find_input(const std::vector<TensorInfo>& inputs, std::string_view name);
/// Refuses a name that is not among the inputs, listing them. `origin` is the flag or file that gave the name.
const TensorInfo& input_named(const std::vector<TensorInfo>& inputs, std::string_view name, std::string_view origin);

/// The profile with each input under its own name, however --shape spelt that.
Profile with_own_names(const Profile& profile, const std::vector<TensorInfo>& inputs);

/// Refuses profiles that name unknown inputs or dimensions, or ask for sizes that the inputs cannot have.
/// An input of unknown rank takes that of its first --shape.
void check_profiles(const std::vector<Profile>& profiles, std::vector<TensorInfo>& inputs);

/// What the network or the profile says about one axis of `input`, directly or through the axis's name.
/// Nothing if it stays free.
std::optional<SizeRange> range_of(const TensorInfo& input, size_t axis, const Profile& profile,
                                  const std::vector<TensorInfo>& inputs);

/// Refuses, with the flags to add, a profile that leaves any size but a batch free.
void refuse_free_sizes(const Profile& profile, const std::vector<TensorInfo>& inputs);

/// Sets the sizes that the profile leaves free to those of the given tensors.
Profile with_sizes_of(const NamedTensors& given, Profile profile, const std::vector<TensorInfo>& inputs);

/// The index of the profile under which an engine runs this request.
size_t profile_serving(const Engine& engine, const NamedTensors& request);

}  // namespace eaves::cli
