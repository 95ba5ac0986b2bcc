// The `encke` program: it parses the command line, runs one command and reports any error.
#include <csignal>
#include <cstring>
#include <set>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/input/command_line.h"
#include "trust/tokens.h"

namespace {

using namespace encke::cli;

// The help, the man page and the completion list the commands in this order.
void AddCommands(Syntax& program) {
  for (const auto add :
       {AddUpCommand,      AddBrokerCommand,  AddWorkerCommand,   AddRunCommand,
        AddTuneCommand,    AddExecCommand,    AddCcCommand,       AddWaitCommand,
        AddPortCommand,    AddCancelCommand,  AddForgetCommand,   AddExplainCommand,
        AddJobsCommand,    AddBatchCommands,  AddContextsCommand, AddTraceCommand,
        AddTopCommand,     AddDevicesCommand, AddDrainCommands,   AddClusterCommand,
        AddBackupCommands, AddInitCommand,    AddTokenCommand,    AddAuditCommand,
        AddUsageCommand,   AddDoctorCommand,  AddBufferCommand,   AddModelCommand,
        AddTuplesCommand,  AddFabricCommand,  AddBenchCommand,    AddManualCommand}) {
    add(program);
  }
}

// The words after `cc` are nvcc's, and must not be taken for our own flags.
std::vector<const char*> WordsToParse(std::span<char*> given) {
  std::vector<const char*> words(given.begin(), given.end());
  if (words.size() < 3 || std::string_view(words[1]) != "cc") return words;
  const auto asks_for_help = [](std::string_view word) { return word == "-h" || word == "--help"; };
  if (std::ranges::any_of(words, asks_for_help)) return {words[0], words[1], "--help"};
  words.insert(words.begin() + 2, "--");
  return words;
}

// Erases tokens from the process's arguments, which every user of the host can read.
void HideTokens(std::span<char*> words) {
  for (char* word : words) {
    const std::string shown = encke::trust::WithoutTokens(word);
    std::strncpy(word, shown.c_str(), std::strlen(word));
  }
}

// An error may name a flag that the user never typed, so this adds where its value came from.
std::string WithOrigins(const absl::Status& error, const Invocation& invocation) {
  std::string message(error.message());
  const std::set<absl::string_view> words =
      absl::StrSplit(error.message(), absl::ByAnyChar(" :,;"));
  for (const auto& [flag, origin] : invocation.origins) {
    if (words.contains(flag)) absl::StrAppend(&message, " (", flag, " is from ", origin, ")");
  }
  return message;
}

}  // namespace

int main(int argc, char** argv) {
  // A peer or a pipe that closes is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);

  Invocation invocation;
  const std::vector<const char*> words = WordsToParse({argv, argv + argc});
  const absl::Status parsed =
      ParseCommandLine(static_cast<int>(words.size()), words.data(), AddCommands, invocation);
  HideTokens({argv, argv + argc});
  Outcome outcome = parsed.ok() ? invocation.action() : parsed;
  if (outcome.ok() && !OutputStatus().ok()) outcome = OutputStatus();
  if (outcome.ok()) return static_cast<int>(*outcome);

  // An error may quote a token that was typed in the wrong place.
  const std::string error = encke::trust::WithoutTokens(WithOrigins(outcome.status(), invocation));
  if (absl::EqualsIgnoreCase(invocation.common.log_format.value_or(""), "json")) {
    encke::ConfigureLog({.json = true});
    encke::Log(error);
  } else {
    PrintStderr(absl::StrCat("encke: ", error, "\n"));
  }
  if (invocation.common.json) PrintErrorJson(error);
  return static_cast<int>(ExitStatusOf(outcome.status()));
}
