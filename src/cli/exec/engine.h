// From trtexec's settings to an engine, and to a request for it.
#pragma once

#include "cli/exec/settings.h"
#include "eaves/eaves.h"

namespace eaves::cli::exec {

/// Builds the model, or loads the engine.
Engine open_engine(const Settings& settings);

/// The files of --loadInputs, and random values for the other inputs.
NamedTensors request_for(const Engine& engine, const Settings& settings);

}  // namespace eaves::cli::exec
