#include "cli/bench_mix.h"

#include <algorithm>
#include <random>

#include "base/fail.h"
#include "cli/sizes.h"

namespace eaves::cli {
namespace {

/// `wishes` are in order of precedence. Axes of one name get one size.
std::vector<Dims> draw_request(const std::vector<TensorInfo>& inputs, std::initializer_list<const Profile*> wishes,
                               std::mt19937& random) {
  std::map<std::string, int64_t> named;
  std::vector<Dims> shapes;
  for (const TensorInfo& input : inputs) {
    Dims& shape = shapes.emplace_back();
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      std::optional<SizeRange> wished;
      for (const Profile* profile : wishes)
        if (!wished) wished = range_of(input, axis, *profile, inputs);
      const SizeRange range = wished.value_or(input.shape[axis].opt);
      const int64_t size = range.min + static_cast<int64_t>(random() % (range.max - range.min + 1));
      const bool has_name =
          axis < input.dim_names.size() && !input.dim_names[axis].empty() && !is_fixed(input.shape[axis]);
      shape.push_back(has_name ? named.try_emplace(input.dim_names[axis], size).first->second : size);
    }
  }
  return shapes;
}

/// A range may hold sizes that the model refuses, as a U-Net does all but multiples of 32 for each of two sides.
template <class Draw>
std::vector<Dims> draw_until_taken(const Context& context, const Draw& draw) {
  constexpr int kMostDraws = 20'000;
  for (int draws = 1;; ++draws) {
    std::vector<Dims> shapes = draw();
    try {
      context.output_shapes(shapes);
      return shapes;
    } catch (const Error& refusal) {
      if (refusal.kind() != ErrorKind::BadInput || draws == kMostDraws) throw;
    }
  }
}

}  // namespace

std::vector<std::vector<Dims>> draw_shapes(const Engine& engine, std::vector<Profile> profiles,
                                           const NamedTensors& given, int count) {
  std::vector<Profile> declared = engine.options().profiles;
  if (declared.empty()) declared.emplace_back();
  if (profiles.empty()) profiles = declared;
  const Profile settled = with_sizes_of(given, {}, engine.inputs());
  std::mt19937 random(1);
  std::vector<std::vector<Dims>> requests;
  const Context context = engine.create_context();
  for (int i = 0; i < count; ++i)
    requests.push_back(draw_until_taken(context, [&] {
      return draw_request(engine.inputs(), {&settled, &profiles[i % profiles.size()], &declared.front()}, random);
    }));

  const auto is_like_first = [&](const std::vector<Dims>& request) { return request == requests.front(); };
  if (std::ranges::all_of(requests, is_like_first))
    fail(ErrorKind::Usage,
         "--mixed drew {} requests of the same sizes; build with a range, such as --dim N=1,8,32, and let no -i settle "
         "it",
         count);
  return requests;
}

Profile room_for(const Engine& engine, const std::vector<std::vector<Dims>>& shapes) {
  Profile profile;
  for (size_t input = 0; input < engine.inputs().size(); ++input) {
    Dims largest = shapes.front()[input];
    for (const std::vector<Dims>& request : shapes)
      std::ranges::transform(largest, request[input], largest.begin(), std::ranges::max);
    profile.shapes[engine.inputs()[input].name].assign(largest.begin(), largest.end());
  }
  return profile;
}

}  // namespace eaves::cli
