// The prompt.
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

// libedit's callbacks are given nothing of ours.
std::vector<std::string> known_names;
std::vector<std::string> offered;

char** Complete(const char* word, int start, int /*end*/) {
  rl_attempted_completion_over = 1;
  rl_completion_append_character = '\0';
  offered = Completions(std::string(rl_line_buffer, start), word, known_names);
  return rl_completion_matches(word, [](const char*, int number) {
    return number < std::ssize(offered) ? strdup(offered[number].c_str()) : nullptr;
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
    ENCKE_TRY(Begin());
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
    // Someone at a terminal has seen each failure, and gone on.
    return on_terminal_ || !failed_;
  }

 private:
  // Nothing at the end of the input.
  std::optional<std::string> ReadLine(bool is_first) const {
    std::string line;
    if (!on_terminal_) {
      if (!std::getline(std::cin, line)) return std::nullopt;
      return std::string(absl::StripPrefix(line, "\xEF\xBB\xBF"));
    }
    const std::string prompt = link_.seat.role.empty() ? "fabric" : link_.seat.role;
    const UniqueHandle<char, std::free> typed(
        readline((prompt + (is_first ? "> " : ">> ")).c_str()));
    if (typed == nullptr) return interrupted != 0 ? std::optional(line) : std::nullopt;
    if (*typed != '\0') add_history(typed.get());
    return typed.get();
  }

  absl::Status Begin() {
    const auto body = [&](SubjectSide& side) {
      const auto evaluate = OpenPrompt(options_, link_.seat, side);
      while (true) side.End(evaluate(side.NextLine()));
    };
    ENCKE_ASSIGN(subject_, Subject::Start(body, options_.case_timeout, /*keep_log=*/false));
    // For the names.
    const Verdict verdict = Ask("\n");
    if (verdict.outcome.failures().empty()) return absl::OkStatus();
    return absl::InternalError(FailureText(verdict.outcome.failures(0), ""));
  }

  Verdict Ask(const std::string& statement) {
    Message message;
    message.set_line(statement);
    subject_->channel().Send(message, After(kMessageTimeout)).IgnoreError();
    Verdict verdict = Supervise({*subject_, link_.get(), "", options_.case_timeout,
                                 /*at_prompt=*/true, [](const std::string& text) { Print(text); }});
    interrupted = 0;
    const auto& names = verdict.outcome.names();
    if (!names.empty()) known_names.assign(names.begin(), names.end());
    if (!verdict.peer_link.ok()) {
      Print("The peer has left.\n");
      link_ = {};
    }
    return verdict;
  }

  // Tells whether the statement was whole.
  absl::StatusOr<bool> Evaluate(const std::string& statement) {
    const Verdict verdict = Ask(statement);
    const Outcome& outcome = verdict.outcome;
    for (const Outcome::Measurement& one : outcome.measurements()) Print(MeasurementText(one));
    for (const Failure& failure : outcome.failures()) Print(FailureText(failure, ""));
    if (!outcome.skipped().empty()) Print("skipped: " + outcome.skipped() + "\n");
    failed_ |= !outcome.failures().empty();
    if (verdict.subject_gone) {
      Print("Its handles and variables went with it. A new process takes the next line.\n");
      ENCKE_TRY(Begin());
    }
    return !outcome.incomplete();
  }

  const Options& options_;
  PeerLink link_;
  const bool on_terminal_ = isatty(STDIN_FILENO) != 0;
  std::unique_ptr<Subject> subject_;
  bool failed_ = false;
};

}  // namespace

absl::StatusOr<bool> RunShell(const Options& options) {
  if (options.json) return Invalid("the prompt has no report; give --json to `encke fabric run`");
  ENCKE_ASSIGN(PeerLink link, JoinPeer(options, "shell"));
  return Shell(options, std::move(link)).Run();
}

}  // namespace encke::fabric
