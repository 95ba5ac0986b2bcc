#include "broker/api/tuning_records.h"

#include <bit>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "proto/schema.h"
#include "proto/tuning.h"

namespace encke::broker {
namespace {

using TunedProblem = v1::TuningModel::Problem;
using TunedRun = v1::TuningModel::Run;

constexpr int kMaxProblemsInModel = 16;
constexpr size_t kMaxModelBodyBytes = 512 * kKiB;
constexpr size_t kMaxTuningModelsOfUser = 256;
constexpr size_t kMaxDropReasonBytes = 300;
constexpr size_t kTuningPageBytes = 1 * kMiB;
// A smaller gain may be noise.
constexpr double kLeastGain = 1.03;

bool IsMeasuredTime(double seconds) { return seconds > 0 && seconds < 1e9; }

// Moves it to the end, as the latest.
TunedProblem& TouchProblem(v1::TuningModel& model, const TunedProblem& blank) {
  auto& problems = *model.mutable_problems();
  const auto found = std::ranges::find(problems, blank.id(), &TunedProblem::id);
  if (found == problems.end()) return *problems.Add() = blank;
  std::rotate(found, found + 1, problems.end());
  return *problems.rbegin();
}

void Drop(TunedRun& run, const std::string& why) {
  run.clear_seconds();
  run.set_dropped(ValidUtf8(why.substr(0, kMaxDropReasonBytes)));
}

void SetRun(TunedProblem& problem, const v1::Configuration& configuration, double seconds,
            const std::string& dropped) {
  auto& runs = *problem.mutable_runs();
  const auto found = std::ranges::find(
      runs, configuration.index(), [](const TunedRun& run) { return run.configuration().index(); });
  TunedRun& run = found != runs.end() ? *found : *runs.Add();
  // One failure outweighs any number of matches.
  if (!run.dropped().empty()) return;
  *run.mutable_configuration() = configuration;
  if (!dropped.empty()) return Drop(run, dropped);
  // Noise only ever adds to a time.
  if (run.seconds() == 0 || seconds < run.seconds()) run.set_seconds(seconds);
}

}  // namespace

TuningTarget::TuningTarget(const v1::Request& request, const PoolDevice& device, v1::Api api) {
  blank.set_key(schema::TuningKey(request.tuning().family(), device.spec.hardware, api));
  blank.set_kernel_name(request.kernel_name());
  blank.set_hardware(device.spec.hardware);
  blank.set_api(api);
  const uint64_t work_items = request.call().workload().work_items();
  blank.set_least_work_items(uint64_t{1} << (std::bit_width(work_items) - 1) / 2 * 2);
  TunedProblem& problem = *blank.add_problems();
  problem.set_id(request.tuning().problem());
  *problem.mutable_first() = request.tuning().first();
}

void TuningRecords::RecordTrial(const TuningTarget& target, const v1::Configuration& configuration,
                                const v1::Trial::Outcome& outcome, bool counted) {
  const auto& models = core_.Settle(Now()).pool().tunings().models();
  const auto known = models.find(target.key());
  const bool is_new = known == models.end();
  v1::TuningModel model = is_new ? target.blank : known->second;
  if (counted && IsMeasuredTime(outcome.spent_seconds())) {
    model.set_spent_seconds(model.spent_seconds() + outcome.spent_seconds());
  }
  TunedProblem& problem = TouchProblem(model, target.blank.problems(0));
  if (IsMeasuredTime(outcome.first_seconds()) &&
      (problem.first_seconds() == 0 || outcome.first_seconds() < problem.first_seconds())) {
    problem.set_first_seconds(outcome.first_seconds());
  }
  if (!outcome.dropped().empty() || IsMeasuredTime(outcome.seconds())) {
    SetRun(problem, configuration, outcome.seconds(), outcome.dropped());
  }
  Save(std::move(model));
  if (is_new) LimitModelsOf(schema::UserOf(target.key()));
}

void TuningRecords::Distrust(const v1::TunedChoice& choice, const std::string& why) {
  const TuningTable& table = core_.Settle(Now()).pool().tunings();
  const TunedProblem* problem = table.Find(choice.model(), choice.problem());
  if (problem == nullptr) return;
  v1::TuningModel model = table.models().at(choice.model());
  SetRun(TouchProblem(model, *problem), choice.configuration(), 0, why);
  Save(std::move(model));
}

void TuningRecords::DistrustEverywhere(const std::string& prefix, uint32_t index,
                                       const std::string& why) {
  // Copies, since saving one model changes the table.
  std::vector<v1::TuningModel> models;
  for (const v1::TuningModel* model : core_.Settle(Now()).pool().tunings().WithPrefix(prefix))
    models.push_back(*model);
  for (v1::TuningModel& model : models) {
    for (TunedProblem& problem : *model.mutable_problems()) {
      for (TunedRun& run : *problem.mutable_runs()) {
        if (run.configuration().index() != index) continue;
        Drop(run, why);
        run.set_depends_on_data(true);
      }
    }
    Save(std::move(model));
  }
}

void TuningRecords::Save(v1::TuningModel model) {
  while (model.problems_size() > kMaxProblemsInModel ||
         (model.problems_size() > 1 && model.ByteSizeLong() > kMaxModelBodyBytes)) {
    model.mutable_problems()->DeleteSubrange(0, 1);
  }
  std::set<std::string> kernels;
  for (TunedProblem& problem : *model.mutable_problems()) {
    problem.clear_best();
    double to_beat = problem.first_seconds() / kLeastGain;
    for (const TunedRun& run : problem.runs()) {
      if (!run.dropped().empty() || run.seconds() >= to_beat ||
          !core_.space().Find(schema::kKernel, run.configuration().kernel())) {
        continue;
      }
      to_beat = run.seconds();
      *problem.mutable_best() = run;
    }
    kernels.insert(problem.first().kernel());
    if (problem.has_best()) kernels.insert(problem.best().configuration().kernel());
  }
  v1::Transaction transaction;
  schema::SetField(schema::AddPut(transaction, schema::kTuningModel, model.key(), model),
                   schema::kKernelField, absl::StrJoin(kernels, " "));
  core_.Commit(std::move(transaction));
}

void TuningRecords::LimitModelsOf(const std::string& user) {
  const auto models = core_.Settle(Now()).pool().tunings().WithPrefix(user + "/");
  if (models.size() <= kMaxTuningModelsOfUser) return;
  const auto written = [&](const v1::TuningModel* model) {
    return core_.space().Find(schema::kTuningModel, model->key())->id();
  };
  v1::Transaction transaction;
  schema::AddRemove(transaction, schema::kTuningModel,
                    std::ranges::min(models, {}, written)->key());
  core_.Commit(std::move(transaction));
}

v1::TuningModelList TuningRecords::List(const std::string& prefix,
                                        const v1::ListTuningModelsRequest& request) const {
  v1::TuningModelList list;
  size_t page_bytes = 0;
  for (const v1::TuningModel* model : core_.Settle(Now()).pool().tunings().WithPrefix(prefix)) {
    if (model->key() <= request.page_token()) continue;
    if (!request.key().empty() && model->key() != request.key()) continue;
    *list.add_models() = *model;
    page_bytes += model->ByteSizeLong();
    if (page_bytes < kTuningPageBytes) continue;
    list.set_next_page_token(model->key());
    break;
  }
  return list;
}

}  // namespace encke::broker
