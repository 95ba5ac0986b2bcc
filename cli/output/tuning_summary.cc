#include "cli/output/tuning_summary.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "cli/output/table.h"
#include "cli/output/words.h"

namespace encke::cli {
namespace {

using TunedProblem = v1::TuningModel::Problem;
using TunedRun = v1::TuningModel::Run;

constexpr size_t kShownConfigurations = 8;

TunedRun FirstRunOf(const TunedProblem& problem) {
  TunedRun run;
  *run.mutable_configuration() = problem.first();
  run.set_seconds(problem.first_seconds());
  return run;
}

TunedRun BestRunOf(const TunedProblem& problem) {
  return problem.has_best() ? problem.best() : FirstRunOf(problem);
}

double GainOf(const TunedRun& run, const TunedProblem& problem) {
  return run.seconds() > 0 ? problem.first_seconds() / run.seconds() : 1;
}

Json TunedRunObject(const TunedRun& run) {
  return {{"configuration", run.configuration().name()},
          {"seconds", run.seconds() > 0 ? Json(run.seconds()) : Json()},
          {"dropped", OrNull(run.dropped())}};
}

Json TunedProblemObject(const TunedProblem& problem) {
  return {{"global", ListOf(problem.first().global())},
          {"first", TunedRunObject(FirstRunOf(problem))},
          {"best", TunedRunObject(BestRunOf(problem))},
          {"gain", GainOf(BestRunOf(problem), problem)},
          {"runs", ListOf(problem.runs(), TunedRunObject)}};
}

}  // namespace

std::string GainText(double gain) {
  return absl::StrFormat("%.2f times as fast in its trial", gain);
}

std::string TrialText(const v1::Trial& trial) {
  const std::string& name = trial.configuration().name();
  if (!trial.has_outcome()) return name;
  const v1::Trial::Outcome& outcome = trial.outcome();
  std::string found = absl::StrCat("matched, and ran in ", FormatSeconds(outcome.seconds()),
                                   " against the first's ", FormatSeconds(outcome.first_seconds()));
  if (!outcome.dropped().empty()) found = "was dropped: " + outcome.dropped();
  if (!outcome.inconclusive().empty()) found = "was not judged: " + outcome.inconclusive();
  return absl::StrCat(name, " ", found, " (", FormatSeconds(outcome.spent_seconds()), " in all)");
}

Json TrialObject(const v1::Trial& trial) {
  const v1::Trial::Outcome& outcome = trial.outcome();
  return {{"configuration", trial.configuration().name()},
          {"seconds", outcome.seconds() > 0 ? Json(outcome.seconds()) : Json()},
          {"dropped", OrNull(outcome.dropped())},
          {"inconclusive", OrNull(outcome.inconclusive())},
          {"spent_seconds", outcome.spent_seconds()}};
}

std::string ConfigurationsTable(const TunedProblem& problem) {
  std::vector<TunedRun> timed;
  std::vector<Row> dropped;
  if (problem.first_seconds() > 0) timed.push_back(FirstRunOf(problem));
  for (const TunedRun& run : problem.runs()) {
    if (run.dropped().empty()) {
      timed.push_back(run);
    } else {
      dropped.push_back({"  " + run.configuration().name(), "dropped: " + run.dropped()});
    }
  }
  std::ranges::sort(timed, {}, &TunedRun::seconds);
  std::vector<Row> rows = {{"  CONFIGURATION", "TIME", "GAIN", ""}};
  size_t shown = 0;
  for (const TunedRun& run : timed) {
    const bool is_first = run.configuration().index() == problem.first().index();
    const bool is_best = run.configuration().index() == BestRunOf(problem).configuration().index();
    if (shown >= kShownConfigurations && !is_first && !is_best) continue;
    ++shown;
    rows.push_back({(is_best ? "* " : "  ") + run.configuration().name(),
                    FormatSeconds(run.seconds()), absl::StrFormat("%.2f", GainOf(run, problem))});
    if (is_first) rows.back().emplace_back("the first");
  }
  rows.front().pop_back();
  const size_t shown_dropped = std::min(dropped.size(), kShownConfigurations);
  std::copy_n(dropped.begin(), shown_dropped, std::back_inserter(rows));
  std::string table = FormatTable(rows, "  ");
  if (shown == timed.size() && shown_dropped == dropped.size()) return table;
  return absl::StrCat(table, "    ", timed.size() - shown, " more were slower, and ",
                      dropped.size() - shown_dropped, " more were dropped; --json lists all.\n");
}

std::string TuningModelsTable(const std::vector<v1::TuningModel>& models) {
  std::vector<Row> rows = {
      {"TUNED KERNEL", "HARDWARE", "GLOBAL", "TRIED", "DROPPED", "TIME", "GAIN", "CONFIGURATION"}};
  for (const v1::TuningModel& model : models) {
    for (const TunedProblem& problem : model.problems()) {
      if (problem.runs().empty()) continue;
      const TunedRun best = BestRunOf(problem);
      const auto is_dropped = [](const TunedRun& run) { return !run.dropped().empty(); };
      rows.push_back({absl::StrCat(model.kernel_name(), " ", problem.first().kernel().substr(0, 8)),
                      model.hardware().substr(0, model.hardware().find('|')),
                      absl::StrJoin(problem.first().global(), ","),
                      absl::StrCat(problem.runs_size()),
                      absl::StrCat(std::ranges::count_if(problem.runs(), is_dropped)),
                      best.seconds() > 0 ? FormatSeconds(best.seconds()) : "-",
                      absl::StrFormat("%.2f", GainOf(best, problem)), best.configuration().name()});
    }
  }
  return FormatTable(rows);
}

Json TuningModelObject(const v1::TuningModel& model) {
  return {{"kernel", model.kernel_name()},
          {"hardware", model.hardware()},
          {"least_work_items", model.least_work_items()},
          {"spent_seconds", model.spent_seconds()},
          {"problems", ListOf(model.problems(), TunedProblemObject)}};
}

}  // namespace encke::cli
