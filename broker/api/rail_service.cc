#include "broker/api/rail_service.h"

#include "base/ids.h"
#include "broker/api/methods.h"
#include "broker/api/rail_diagnosis.h"
#include "broker/changes.h"
#include "proto/assignment.h"
#include "proto/schema.h"
#include "transport/check/trials.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxCheckedWorkers = 256;
constexpr double kDefaultRailTimeoutSeconds = 5;
constexpr double kMaxRailTimeoutSeconds = 60;
// A worker that renews its lease may still be stuck, so each task has a deadline. The waits for one
// rail add up to less than kTimeoutsPerRail timeouts.
constexpr absl::Duration kTimeToAnswer = absl::Seconds(6);
constexpr int kTimeoutsPerRail = 16;

}  // namespace

RailService::RailService(Core& core) : core_(core) {
  core_.Replay([this](const tuplespace::Change& change) {
    const v1::Tuple& tuple = *change.tuple;
    const bool ours = (tuple.type() == schema::kAssignment || tuple.type() == schema::kReport) &&
                      schema::KindOfKey(tuple.key()) == schema::WorkKind::kRailCheck;
    if (ours && Written(change)) stored_keys_.insert(tuple.key());
    if (ours || tuple.type() == schema::kWorker) next_run_ = absl::InfinitePast();
  });
}

void RailService::AddMethods(rpc::Methods& methods) {
  methods[Method("CheckRails")] = [this](const StreamPtr& stream) {
    rpc::Stream::Handlers handlers = Receive<v1::RailCheck>(
        stream, /*streaming=*/false, [this, stream](const v1::RailCheck& asked) {
          if (const absl::Status begun = Begin(stream, asked); !begun.ok()) stream->Finish(begun);
        });
    handlers.on_close = [this, stream](const absl::Status&) {
      if (check_ && check_->stream == stream) check_.reset();
      next_run_ = absl::InfinitePast();
    };
    return handlers;
  };
}

absl::Status RailService::Begin(const StreamPtr& stream, const v1::RailCheck& asked) {
  if (!(asked.patience_seconds() >= 0 && asked.patience_seconds() <= kMaxRailTimeoutSeconds)) {
    return Invalid("a rail may be given at most ", kMaxRailTimeoutSeconds, " s");
  }
  const auto& workers = core_.scheduler().catalog().workers();
  std::set<std::string> chosen(asked.workers().begin(), asked.workers().end());
  for (const std::string& name : chosen) {
    ENCKE_TRY(CheckName("a worker's name", name));
    if (!workers.contains(name)) {
      return absl::NotFoundError("no worker is named " + name + "; `encke devices` shows them");
    }
  }
  if (chosen.empty()) {
    for (const auto& [name, worker] : workers) chosen.insert(name);
  }
  if (chosen.size() < 2) {
    return Invalid("a check needs two workers; `encke fabric run suite --both` tests one host");
  }
  if (chosen.size() > kMaxCheckedWorkers) {
    return Invalid("a check takes at most ", kMaxCheckedWorkers, " workers; name some of them");
  }
  if (check_) return absl::AbortedError("another check is under way; try again once it ends");
  const double timeout = asked.patience_seconds();
  check_ = {stream, timeout > 0 ? timeout : kDefaultRailTimeoutSeconds, chosen.size()};
  const std::vector<std::string> names(chosen.begin(), chosen.end());
  // Round 0 has the surveys. In later rounds each worker calls one other, so pairs can overlap.
  for (size_t round = 0; round < names.size(); ++round) {
    for (size_t from = 0; from < names.size(); ++from) {
      check_->waiting.push_back(
          {names[from], round == 0 ? "" : names[(from + round) % names.size()]});
    }
  }
  next_run_ = absl::InfinitePast();
  return absl::OkStatus();
}

absl::Time RailService::Turn(absl::Time now) {
  if (now < next_run_) return next_run_;
  next_run_ = absl::InfiniteFuture();
  if (check_) {
    CollectReports(now);
    AssignWaiting(now);
    for (const auto& [key, task] : check_->running) next_run_ = std::min(next_run_, task.deadline);
    if (check_->running.empty()) std::exchange(check_, {})->stream->Finish(absl::OkStatus());
  }
  std::erase_if(stored_keys_, [this](const std::string& key) {
    if (check_ && check_->running.contains(key)) return false;
    v1::Transaction transaction;
    schema::AddRemove(transaction, schema::kAssignment, key);
    schema::AddRemove(transaction, schema::kReport, key);
    core_.Commit(std::move(transaction));
    return true;
  });
  return next_run_;
}

void RailService::CollectReports(absl::Time now) {
  std::erase_if(check_->running, [&](const auto& entry) {
    const auto& [key, task] = entry;
    const tuplespace::TuplePtr tuple = core_.space().Find(schema::kReport, key);
    const bool late = !tuple && now >= task.deadline;
    const std::string problem = late ? task.from + " does not answer" : WhyUnavailable(task);
    if (!tuple && problem.empty()) return false;
    const v1::Report report = tuple ? schema::Body<v1::Report>(*tuple) : v1::Report();
    const bool understood = !problem.empty() || report.has_rail_findings();
    SendFindings(task, report.rail_findings(),
                 understood ? problem : task.from + " cannot check rails; upgrade it");
    check_->busy.erase(task.from);
    check_->busy.erase(task.to);
    return true;
  });
}

void RailService::AssignWaiting(absl::Time now) {
  Check& check = *check_;
  size_t skipped = 0;
  for (auto task = check.waiting.begin();
       task != check.waiting.end() && skipped < 2 * check.workers;) {
    if (!task->to.empty() && check.surveys.size() < check.workers) return;
    if (check.busy.contains(task->from) || check.busy.contains(task->to)) {
      ++skipped;
      ++task;
      continue;
    }
    if (const std::string problem = WhyUnavailable(*task); problem.empty()) {
      Assign(*task, now);
    } else {
      SendFindings(*task, {}, problem);
    }
    task = check.waiting.erase(task);
  }
}

void RailService::Assign(Task task, absl::Time now) {
  v1::RailCheckAssignment assignment;
  v1::RailErrand& asked = *assignment.mutable_errand();
  asked.set_patience_seconds(check_->timeout_seconds);
  check_->busy.insert(task.from);
  const absl::Duration timeout = absl::Seconds(check_->timeout_seconds);
  task.deadline = now + kTimeToAnswer + timeout;
  if (!task.to.empty()) {
    task.deadline +=
        kTimeoutsPerRail * timeout * (check_->surveys.at(task.to).addresses_size() + 1);
    check_->busy.insert(task.to);
    *asked.mutable_node() =
        trust::WithGrants(core_.scheduler().catalog().workers().at(task.to).endpoint(),
                          transport::GrantsForRailTrials());
  }
  const std::string key = schema::RailCheckKey(core_.space().term(), ++last_task_number_);
  check_->running[key] = task;
  v1::Transaction transaction;
  schema::AddAssignment(transaction, key, assignment, task.from);
  core_.Commit(std::move(transaction));
}

std::string RailService::WhyUnavailable(const Task& task) const {
  for (const std::string& worker : {task.from, task.to}) {
    if (worker.empty()) continue;
    if (!core_.scheduler().catalog().workers().contains(worker)) {
      return worker + " has left the pool";
    }
    const auto survey = check_->surveys.find(worker);
    if (survey != check_->surveys.end() && !survey->second.failure().empty()) {
      return survey->second.failure();
    }
  }
  return "";
}

// The workers' names are overwritten, so that a worker can report only on its own task.
void RailService::SendFindings(const Task& task, v1::RailFindings findings,
                               const std::string& failure) {
  v1::RailFindings reply;
  if (task.to.empty()) {
    v1::RailSurvey& survey = *reply.add_surveys();
    if (!findings.surveys().empty()) survey = findings.surveys(0);
    survey.set_worker(task.from);
    survey.set_failure(failure);
    check_->surveys[task.from] = survey;
  } else if (failure.empty()) {
    *reply.mutable_trials() = std::move(*findings.mutable_trials());
    for (v1::RailTrial& trial : *reply.mutable_trials()) {
      Diagnose(check_->surveys.at(task.from), check_->surveys.at(task.to), trial);
    }
  } else {
    v1::RailTrial& trial = *reply.add_trials();
    trial.set_failure(failure);
    trial.set_cause(v1::RailTrial::WORKER);
    trial.set_advice("see its log");
  }
  for (v1::RailTrial& trial : *reply.mutable_trials()) {
    trial.set_from(task.from);
    trial.set_to(task.to);
  }
  check_->stream->Send(reply);
}

}  // namespace encke::broker
