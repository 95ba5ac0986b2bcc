// The interactive prompt of `encke fabric shell`.
#include <editline/readline.h>
#include <unistd.h>

#include <clocale>
#include <cstring>
#include <iostream>

#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/unique_handle.h"
#include "fabric/runner/completion.h"
#include "fabric/runner/peer_link.h"
#include "fabric/runner/reports.h"
#include "fabric/runner/run.h"
#include "fabric/runner/supervisor.h"

namespace encke::fabric {
namespace {

// These are global because libedit's callbacks take no context argument.
std::vector<std::string> known_names;
std::vector<std::string> completions;

char** Complete(const char* word, int start, int /*end*/) {
  rl_attempted_completion_over = 1;
  rl_completion_append_character = '\0';
  completions = Completions(std::string(rl_line_buffer, start), word, known_names);
  return rl_completion_matches(word, [](const char*, int number) {
    return number < std::ssize(completions) ? strdup(completions[number].c_str()) : nullptr;
  });
}

void PrepareTerminal() {
  static char breaks[] = " \t\"'{}(),=|.+-*/";
  std::setlocale(LC_CTYPE, "");
  rl_attempted_completion_function = Complete;
  rl_basic_word_break_characters = rl_completer_word_break_characters = breaks;
  CatchInterrupts({SIGINT});
  Print("`help` lists the commands, Tab completes, and Ctrl-D leaves.\n");
}

class Shell {
 public:
  Shell(const Options& options, PeerLink link) : options_(options), link_(std::move(link)) {}

  absl::StatusOr<bool> Run() {
    if (on_terminal_) PrepareTerminal();
    ENCKE_TRY(StartProcess());
    std::string statement;
    while (const std::optional<std::string> line = ReadLine(statement.empty())) {
      if (std::exchange(interrupted, 0) != 0) {
        Print("\n");
        statement.clear();
        continue;
      }
      if (statement.empty() && (*line == "exit" || *line == "quit")) break;
      statement += *line + "\n";
      ENCKE_ASSIGN(const bool whole, Evaluate(statement));
      if (whole) statement.clear();
    }
    if (!statement.empty()) return Invalid("the input ends within a statement");
    // Failures do not count at a terminal, where the user has seen each one and carried on.
    return on_terminal_ || !failed_;
  }

 private:
  // Returns nullopt at the end of the input.
  std::optional<std::string> ReadLine(bool is_first) const {
    std::string line;
    if (!on_terminal_) {
      if (!std::getline(std::cin, line)) return std::nullopt;
      return std::string(absl::StripPrefix(line, "\xEF\xBB\xBF"));
    }
    const std::string prompt = link_.side.role.empty() ? "fabric" : link_.side.role;
    const UniqueHandle<char, std::free> typed(
        readline((prompt + (is_first ? "> " : ">> ")).c_str()));
    if (typed == nullptr) return interrupted != 0 ? std::optional(line) : std::nullopt;
    if (*typed != '\0') add_history(typed.get());
    return typed.get();
  }

  absl::Status StartProcess() {
    const auto body = [&](SupervisorClient& host) {
      const auto evaluate = OpenPrompt(options_, link_.side, host);
      while (true) host.End(evaluate(host.NextLine()));
    };
    ENCKE_ASSIGN(process_, ScriptProcess::Start(body, options_.case_timeout, /*keep_log=*/false));
    // Evaluating an empty line fetches the names for Tab completion.
    const CaseOutcome ended = Execute("\n");
    if (ended.outcome.failures().empty()) return absl::OkStatus();
    return absl::InternalError(FailureText(ended.outcome.failures(0), ""));
  }

  CaseOutcome Execute(const std::string& statement) {
    Message message;
    message.set_line(statement);
    process_->channel().Send(message, After(kMessageTimeout)).IgnoreError();
    CaseOutcome ended =
        Supervise({*process_, link_.get(), "", options_.case_timeout,
                   /*at_prompt=*/true, [](const std::string& text) { Print(text); }});
    interrupted = 0;
    const auto& names = ended.outcome.names();
    if (!names.empty()) known_names.assign(names.begin(), names.end());
    if (!ended.peer_link.ok()) {
      Print("The peer has left.\n");
      link_ = {};
    }
    return ended;
  }

  // Returns false if the statement is incomplete and needs more lines.
  absl::StatusOr<bool> Evaluate(const std::string& statement) {
    const CaseOutcome ended = Execute(statement);
    const Outcome& outcome = ended.outcome;
    for (const Outcome::Measurement& one : outcome.measurements()) Print(MeasurementText(one));
    for (const Failure& failure : outcome.failures()) Print(FailureText(failure, ""));
    if (!outcome.skipped().empty()) Print("skipped: " + outcome.skipped() + "\n");
    failed_ |= !outcome.failures().empty();
    if (ended.process_ended) {
      Print("Its handles and variables went with it. A new process takes the next line.\n");
      ENCKE_TRY(StartProcess());
    }
    return !outcome.incomplete();
  }

  const Options& options_;
  PeerLink link_;
  const bool on_terminal_ = isatty(STDIN_FILENO) != 0;
  std::unique_ptr<ScriptProcess> process_;
  bool failed_ = false;
};

}  // namespace

absl::StatusOr<bool> RunShell(const Options& options) {
  if (options.json) return Invalid("the prompt has no report; give --json to `encke fabric run`");
  ENCKE_ASSIGN(PeerLink link, JoinPeer(options, "shell"));
  return Shell(options, std::move(link)).Run();
}

}  // namespace encke::fabric
