#include <csignal>

#include "absl/strings/str_cat.h"
#include "cli/command_line.h"
#include "cli/json.h"

int main(int argc, char** argv) {
  using namespace encke::cli;
  // A peer or a pipe that closes is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);

  Flags flags;
  const absl::StatusOr<Action> action = ParseCommandLine(argc, argv, flags);
  Outcome outcome = action.ok() ? (*action)(flags) : action.status();
  if (outcome.ok() && !OutputStatus().ok()) outcome = OutputStatus();
  if (outcome.ok()) return static_cast<int>(*outcome);

  Remark(absl::StrCat("encke: ", outcome.status().message(), "\n"));
  if (flags.common.json) Print(ErrorJson(outcome.status()));
  return static_cast<int>(ExitStatusOf(outcome.status()));
}
