#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "cli/calibration.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/sizes.h"
#include "cli/sweep.h"
#include "eaves/explain.h"

namespace eaves::cli {
namespace {

/// A model with its inputs, checked and ready for the slow part.
class Case {
 public:
  explicit Case(const Arguments& arguments)
      : arguments_(arguments), source_(arguments), inputs_(read_inputs(arguments, source_)) {}

  std::vector<std::string> files() const {
    std::vector<std::string> paths = input_files(arguments_, source_);
    paths.push_back(arguments_.source);
    return paths;
  }

  Explanation explain(bool with_baseline) {
    const BuildOptions& build = arguments_.build;
    const ExplainOptions options{.source = arguments_.source,
                                 .source_is_engine = source_.is_engine(),
                                 .baseline = with_baseline,
                                 .log = build.log,
                                 .progress = build.progress,
                                 .errors = arguments_.explain.errors,
                                 .sample_flags = sample_flags(arguments_)};
    return build.target.empty()
               ? measure(options)
               : estimate(arguments_.source, with_calibration(for_target(), arguments_, source_.inputs()), options);
  }

 private:
  Explanation measure(const ExplainOptions& options) {
    const Engine engine = source_.open(inputs_);
    const std::vector<std::string> generated = generate_missing(inputs_, engine, source_.chosen_sizes());
    Explanation explanation = engine.explain(inputs_, options);
    for (Explanation::Input& input : explanation.inputs)
      input.is_generated = std::ranges::count(generated, input.name) > 0;
    return explanation;
  }

  BuildOptions for_target() const {
    BuildOptions options = arguments_.build;
    if (source_.is_engine() && options.profiles.empty() && inputs_.empty()) return options;
    options.profiles = {with_sizes_of(inputs_, source_.chosen_sizes(), source_.inputs())};
    if (options.outputs.empty()) refuse_free_sizes(options.profiles[0], source_.inputs());
    return options;
  }

  const Arguments& arguments_;
  Source source_;
  NamedTensors inputs_;
};

/// The other model of --versus runs on the same machine, unless its own options say otherwise.
Arguments take_other(Arguments& first) {
  std::vector<const char*> words = {"eaves", "explain"};
  for (const std::string& word : first.explain.versus) words.push_back(word.c_str());
  Arguments other = parse_arguments(static_cast<int>(words.size()), words.data()).value_or(Arguments());
  if (!other.explain.versus.empty() || !other.explain.sweep.empty() || !first.explain.sweep.empty())
    fail(ErrorKind::Usage, "--versus compares two; give it once, and without --sweep");

  const BuildOptions defaults;
  if (other.build.device == defaults.device && other.build.target.empty()) {
    other.build.device = first.build.device;
    other.build.target = first.build.target;
  }
  if (other.build.threads == defaults.threads) other.build.threads = first.build.threads;
  if (other.build.cache.empty()) other.build.cache = first.build.cache;
  if (std::ranges::count(other.build_flags, "--effort") == 0) other.build.effort = first.build.effort;
  other.build.log = first.build.log;
  other.build.progress = first.build.progress;

  // What concerns the report may stand on either side.
  first.json = first.json || other.json;
  first.explain.baseline = first.explain.baseline || other.explain.baseline;
  if (first.explain.html.empty()) first.explain.html = other.explain.html;
  if (first.explain.trace.empty()) first.explain.trace = other.explain.trace;
  return other;
}

void check_destinations(const Arguments& arguments, const Case& subject) {
  const auto& [html, trace] = std::tie(arguments.explain.html, arguments.explain.trace);
  if (!html.empty()) check_destination(html, subject.files(), "--html");
  if (!trace.empty()) check_destination(trace, subject.files(), "--trace");
  if (!html.empty() && html == trace)
    fail(ErrorKind::Usage, "--html and --trace both name '{}'; give each its own file", html);
}

void write_file(const std::string& path, const std::string& content) {
  write_file_atomically(path, std::array{std::as_bytes(std::span(content))});
}

template <class Result, class... Style>
void report(const Arguments& arguments, const Result& result, Style... style) {
  print("{}", arguments.json ? to_json(result) : to_string(result, style...));
  if (!arguments.explain.html.empty()) write_file(arguments.explain.html, to_html(result));
  if (!arguments.explain.trace.empty()) write_file(arguments.explain.trace, to_trace(result));
}

void explain_versus(Arguments arguments) {
  const Arguments other = take_other(arguments);
  if (other.source.empty()) return;  // It asked for help.
  Case first(arguments);
  Case second(other);
  for (const Case* subject : {&first, &second}) check_destinations(arguments, *subject);
  Explanation explanation = first.explain(arguments.explain.baseline);
  report(arguments, versus(std::move(explanation), second.explain(arguments.explain.baseline)));
}

void explain_sweep(const Arguments& arguments) {
  const std::vector<SweepCase> cases = sweep_cases(arguments);
  check_destinations(arguments, Case(arguments));
  std::vector<std::pair<std::string, Explanation>> explanations;
  for (const auto& [title, changed] : cases) explanations.emplace_back(title, Case(changed).explain(true));
  report(arguments, sweep(std::move(explanations)));
}

}  // namespace

void explain_command(const Arguments& arguments) {
  if (!arguments.explain.versus.empty()) return explain_versus(arguments);
  if (!arguments.explain.sweep.empty()) return explain_sweep(arguments);
  Case subject(arguments);
  check_destinations(arguments, subject);
  report(arguments, subject.explain(arguments.explain.baseline), arguments.explain.all ? Detail::Full : Detail::Brief);
}

}  // namespace eaves::cli
