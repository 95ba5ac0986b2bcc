#include "fabric/runner/run.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/status.h"
#include "fabric/runner/peer_link.h"
#include "fabric/runner/reports.h"
#include "fabric/runner/supervisor.h"

namespace encke::fabric {
namespace {

class Run {
 public:
  Run(const Options& options, PeerLink link) : options_(options), link_(std::move(link)) {}

  // Runs the script's top level, then each chosen case. A script without cases counts as one case.
  absl::Status Add(const Script& script) {
    ENCKE_ASSIGN(CaseResult top, RunCase(script, std::nullopt, script.name));
    if (top.outcome.needs_peer()) return Invalid(script.name, " ", kNeedsPeer);
    const auto& cases = top.outcome.cases();
    if (cases.empty() || top.status != Status::kPassed) {
      if (top.status != Status::kPassed || IsChosen(script.name)) AddResult(std::move(top));
      return absl::OkStatus();
    }
    if (prints_text()) Print(absl::StrJoin(top.outcome.output(), ""));
    for (int number = 0; number < cases.size(); ++number) {
      if (!IsChosen(script.name + ": " + cases[number])) continue;
      CaseResult result{.script = script.name, .name = cases[number], .status = Status::kPassed};
      if (!options_.list) {
        ENCKE_ASSIGN(result, RunCase(script, number, cases[number]));
      }
      AddResult(std::move(result));
    }
    return absl::OkStatus();
  }

  bool is_aborted() const { return interrupted != 0 || peer_lost_; }
  const Results& results() const { return results_; }
  bool is_forked() const { return link_.is_forked; }
  bool prints_text() const { return !options_.json && !link_.is_forked; }

 private:
  bool IsChosen(const std::string& name) const {
    return options_.only.empty() ||
           std::ranges::any_of(options_.only, [&](const std::string& text) {
             return absl::StrContains(name, text);
           });
  }

  absl::StatusOr<CaseResult> RunCase(const Script& script, std::optional<int> number,
                                     const std::string& name) {
    if (is_aborted()) {
      CaseResult unrun{.script = script.name, .name = name, .status = Status::kSkipped};
      unrun.outcome.set_skipped(interrupted != 0 ? "the run was interrupted" : "the peer was lost");
      return unrun;
    }
    const absl::Time start = Now();
    const auto body = [&](SupervisorClient& host) {
      host.End(RunScript(script, number, options_, link_.side, host));
    };
    ENCKE_ASSIGN(const auto process,
                 ScriptProcess::Start(body, options_.case_timeout, /*keep_log=*/true));
    CaseOutcome ended = Supervise({*process, link_.get(), link_.side.role, options_.case_timeout});
    peer_lost_ = !ended.peer_link.ok();
    return CaseResult{script.name, name, SecondsSince(start),
                      StatusOf(ended.outcome, options_.strict), std::move(ended.outcome)};
  }

  void AddResult(CaseResult result) {
    const bool only_named = options_.list && result.status == Status::kPassed;
    if (prints_text())
      Print(only_named ? result.script + ": " + result.name + "\n" : CaseText(result));
    results_.push_back(std::move(result));
  }

  const Options& options_;
  PeerLink link_;
  Results results_;
  bool peer_lost_ = false;
};

std::string WorkloadOf(const Options& options, const std::vector<Script>& scripts) {
  std::string workload = absl::StrCat("run", options.list, absl::StrJoin(options.only, "\n"));
  for (const Script& script : scripts) workload += absl::StrReplaceAll(script.source, {{"\r", ""}});
  return workload;
}

}  // namespace

absl::StatusOr<bool> RunScripts(const Options& options) {
  ENCKE_ASSIGN(const std::vector<Script> scripts, ReadScripts(options.scripts));
  for (const Script& script : scripts) ENCKE_TRY(CheckSyntax(script));
  if (absl::EndsWithIgnoreCase(options.junit, ".lua")) {
    return Invalid("--junit would overwrite ", options.junit, "; it takes the report's name");
  }
  // Check the path first, so that a wrong one does not waste a whole run.
  if (!options.junit.empty()) ENCKE_TRY(PendingFile::Create(options.junit).status());
  ENCKE_ASSIGN(PeerLink link, JoinPeer(options, WorkloadOf(options, scripts)));
  Run run(options, std::move(link));
  CatchInterrupts({SIGINT, SIGTERM});
  absl::Status status;
  for (const Script& script : scripts) {
    if (status.ok()) status = run.Add(script);
  }
  if (run.is_forked()) return true;
  ENCKE_TRY(status);
  const Results& results = run.results();
  if (results.empty()) return Invalid("no case has that in its name; --list shows them");
  if (options.list) {
    if (options.json) Print(NamesJson(results));
    return Count(results, Status::kFailed) == 0;
  }
  Print(options.json ? ResultsJson(results) : SummaryText(results));
  if (!options.junit.empty()) ENCKE_TRY(WriteFile(options.junit, ResultsJunit(results)));
  if (run.is_aborted()) return false;
  if (Count(results, Status::kSkipped) < std::ssize(results)) {
    return Count(results, Status::kFailed) == 0;
  }
  Print("encke: every case was skipped, so nothing has been tested\n", stderr);
  return false;
}

}  // namespace encke::fabric
