#include <csignal>
#include <cstring>
#include <set>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "cli/input/command_line.h"
#include "cli/output/json.h"
#include "trust/tokens.h"

namespace {

// Every user of the host can read a command line.
void HideTokens(std::span<char*> words) {
  for (char* word : words) {
    const std::string shown = encke::trust::WithoutTokens(word);
    std::strncpy(word, shown.c_str(), std::strlen(word));
  }
}

// An error names flags, which the user may never have typed.
std::string WithOrigins(const absl::Status& error, const encke::cli::DaemonFlags& flags) {
  std::string message(error.message());
  const std::set<absl::string_view> words =
      absl::StrSplit(error.message(), absl::ByAnyChar(" :,;"));
  for (const auto& [flag, origin] : flags.origins) {
    if (words.contains(flag)) absl::StrAppend(&message, " (", flag, " is from ", origin, ")");
  }
  return message;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace encke::cli;
  // A peer or a pipe that closes is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);

  Flags flags;
  const absl::StatusOr<Action> action = ParseCommandLine(argc, argv, flags);
  HideTokens({argv, argv + argc});
  Outcome outcome = action.ok() ? (*action)(flags) : action.status();
  if (outcome.ok() && !OutputStatus().ok()) outcome = OutputStatus();
  if (outcome.ok()) return static_cast<int>(*outcome);

  // An error may quote a token that was typed in the wrong place.
  const absl::Status error(outcome.status().code(), encke::trust::WithoutTokens(WithOrigins(
                                                        outcome.status(), flags.daemon)));
  if (absl::EqualsIgnoreCase(flags.daemon.log_format.value_or(""), "json")) {
    encke::ConfigureLog({.json = true});
    encke::Log(error.message());
  } else {
    Remark(absl::StrCat("encke: ", error.message(), "\n"));
  }
  if (flags.common.json) Print(ErrorJson(error));
  return static_cast<int>(ExitStatusOf(outcome.status()));
}
