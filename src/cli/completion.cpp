#include "cli/completion.h"

#include "base/fail.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/exec/settings.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

using Words = std::vector<std::string>;

// Where eaves has no candidate, each shell completes the name of a file.
constexpr std::string_view kBash = R"(_eaves() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]/#\~/$HOME}" completion -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null
}
complete -o default -F _eaves eaves)";

constexpr std::string_view kZsh = R"zsh(_eaves() {
  local -a found=(${(f)"$(${~words[1]} completion -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  (( $#found )) || { compset -P '*='; _files; return }
  compadd -S '' -- ${(M)found:#*=}
  compadd -- ${found:#*=}
}
compdef _eaves eaves)zsh";

constexpr std::string_view kFish = R"(function __eaves_complete
  set -l words (commandline --current-process --tokenize --cut-at-cursor)
  set -l current (commandline --current-token --cut-at-cursor)
  $words[1] completion -- $words[2..] "$current" 2>/dev/null
end
complete --command eaves --arguments '(__eaves_complete)')";

const std::map<std::string, std::string_view> kScripts = {{"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};

/// The words that may follow a word, where those are few.
const std::map<std::string, std::string_view> kChoices = {
    {"completion", "bash zsh fish"},
    {"--device", "auto cuda cpu reference"},
    {"--precision", "auto fp32 tf32 fp16 bf16 int8 fp8"},
    {"--calibration", "mse minmax entropy percentile"},
    {"--effort", "0 1 2 3"},
    {"--replan", "auto never always"},
    {"--resize", "stretch crop letterbox"},
};

/// For the last of the words, which may be empty.
Words candidates(std::span<const std::string> words) {
  if (words.size() == 1) return words_after("");
  if (const auto choices = kChoices.find(words[words.size() - 2]); choices != kChoices.end()) {
    const std::vector<std::string_view> pieces = split(choices->second, ' ');
    return {pieces.begin(), pieces.end()};
  }
  if (!words.back().starts_with('-')) return {};
  return words.front() == "exec" ? exec::flag_names() : words_after(words.front());
}

}  // namespace

void completion_command(std::span<const std::string> words) {
  if (words.size() > 1 && words[0] == "--") {
    for (const std::string& candidate : candidates(words.subspan(1)))
      if (candidate.starts_with(words.back())) print("{}", candidate);
    return;
  }
  constexpr std::string_view kUsage = "bash, zsh or fish. For bash, put `source <(eaves completion bash)` in ~/.bashrc";
  if (!words.empty() && (words.back() == "--help" || words.back() == "-h"))
    return print("Usage: eaves completion SHELL\nPrints the completion script for {}", kUsage);
  if (words.size() != 1 || !kScripts.contains(words[0])) fail(ErrorKind::Usage, "name a shell: {}", kUsage);
  print("{}", kScripts.at(words[0]));
}

}  // namespace eaves::cli
