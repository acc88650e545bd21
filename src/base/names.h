// Names come from files, and may hold anything.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace eaves {

/// The name with whatever a terminal would obey or garble spelt out, as "\n" or "\x1b": control characters, marks that
/// change the direction of text, and bytes that are not UTF-8.
std::string printable(std::string_view name);

/// The few candidates that are most like `name`, quoted and best first: "'conv1', 'conv11' and 'conv2'".
std::string nearest_names(std::string_view name, std::span<const std::string> candidates);

}  // namespace eaves
