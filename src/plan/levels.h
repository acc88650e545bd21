// Which steps could run side by side.
#pragma once

#include "plan/fusion.h"

namespace eaves {

/// Sets of two or more open contractions of which none depends on another: those that are equally many loops from the
/// graph's inputs, and those that are equally many from its outputs.
std::vector<Nodes> levels_of_contractions(const Site& site);

/// Whether a match consists of pieces that have nothing but constants in common. A device may run such pieces side by
/// side anyway, so what their sharing a step gains shows only in the whole network.
bool falls_apart(const Match& match);

}  // namespace eaves
