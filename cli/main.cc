#include <csignal>
#include <cstring>
#include <span>

#include "absl/strings/str_cat.h"
#include "cli/command_line.h"
#include "cli/json.h"
#include "trust/tokens.h"

namespace {

// Every user of the host can read a command line.
void HideTokens(std::span<char*> words) {
  for (char* word : words) {
    const std::string shown = encke::trust::WithoutTokens(word);
    std::strncpy(word, shown.c_str(), std::strlen(word));
  }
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
  const absl::Status error(outcome.status().code(),
                           encke::trust::WithoutTokens(outcome.status().message()));
  Remark(absl::StrCat("encke: ", error.message(), "\n"));
  if (flags.common.json) Print(ErrorJson(error));
  return static_cast<int>(ExitStatusOf(outcome.status()));
}
