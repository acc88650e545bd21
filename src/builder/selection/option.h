#pragma once

#include "builder/draft/draft.h"

namespace eaves::builder {

/// One tactic's offer to compute one match.
struct Option {
  const Backend* backend = nullptr;
  const Site* site = nullptr;
  const Tactic* tactic = nullptr;
  Match match;
  std::vector<Candidate> candidates;  ///< Never empty. In the order in which to try them.
  /// In a refit, the digest of a source that has passed its check on this very problem.
  std::string proven_source;
};

/// What the tactics of one device may know.
Site site_of(const Draft& draft, int device, int64_t workspace_bytes);

/// All that a back end's tactics offer, appended to `options`. They refer to the site.
void gather_options(const Backend& backend, const Site& site, bool with_foreign, std::vector<Option>& options);

/// Whether its candidates are to be checked, and timed.
bool is_tuned(const Option& option);

/// A digest of what a match computes, on which views and how precisely. Repeated blocks of a network share theirs.
std::string problem_key(const Option& option);

/// For Step::choice_key: a digest of the problem and of its place. `region` tells the graphs of one plan apart.
std::string choice_key(const Option& option, std::string_view region);

/// Such as "conv '128x64' for node 'conv1' (Conv)".
std::string describe(const Option& option, const Candidate& candidate);

}  // namespace eaves::builder
