// Figures as sentences want them.
#pragma once

#include <array>

#include "base/text.h"
#include "eaves/explain.h"

namespace eaves::explain {

inline constexpr std::array kBounds = {Bound::Arithmetic,  Bound::Memory, Bound::Launches,
                                       Bound::Parallelism, Bound::Host,   Bound::Transfer};
inline constexpr std::array kPhases = {Phase::Before, Phase::Network, Phase::After};

/// "158 µs", "2.11 ms".
std::string duration(double us);
/// "46.8 GFLOP", for the unit "FLOP".
std::string amount(double value, std::string_view unit);
/// "360 thousand", "25.6 million".
std::string many(double value);
/// "8,131".
std::string grouped(int64_t count);
/// "1 step", "56 steps".
std::string counted(int64_t count, std::string_view noun);
/// "62%", of a whole that may be 0.
std::string percent(double part, double whole);
/// "5.7 times", "70 times".
std::string times(double ratio);
/// "a, b and c".
std::string listed(const std::vector<std::string>& items);
/// "1x3x224x224".
std::string spelled(const Dims& shape);

/// What follows "bound by".
std::string_view phrase_for(Bound bound);
/// Such as "FP16".
std::string label_of(Precision precision);

}  // namespace eaves::explain
