#include <map>

#include "base/files.h"
#include "base/status.h"
#include "bench/replay/policies.h"
#include "broker/changes.h"
#include "broker/jobs/submission.h"
#include "broker/scheduler/core.h"
#include "predictors/builds.h"
#include "predictors/record.h"
#include "proto/runtimes.h"
#include "proto/schema.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::replay {
namespace {

// Enough identical runs to leave the model no uncertainty.
constexpr int kTrueRuns = 16;

// Stands in for the workers and the client, through the tuples that they would write.
class SchedulerPolicy final : public Policy {
 public:
  SchedulerPolicy(const Scenario& scenario, tuplespace::Space& space, bool informed)
      : world_(scenario), core_(space), informed_(informed), leases_(scenario.devices.size()) {
    core_.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
    v1::Kernel kernel;
    kernel.mutable_source()->set_api(v1::API_OPENCL);
    for (const Scenario::Task& task : scenario.tasks) {
      Put(schema::kKernel, KernelOf(task), kernel);
      for (size_t device = 0; informed && device < scenario.devices.size(); ++device) {
        for (int i = 1; i < kTrueRuns; ++i)
          Record(task, device, {.run = task.seconds[device]}, {}, false);
        Publish(Record(task, device, {.run = task.seconds[device]}, {}, false));
      }
    }
  }

  absl::StatusOr<Outcome> Run() { return world_.Run(*this); }

  void Join(size_t device) override {
    const v1::Device& description = world_.scenario().devices[device];
    leases_[device] = core_.space().GrantLease(absl::Hours(1), Now()).value();
    Put(schema::kDevice, description.id(), description, leases_[device]);
  }

  void Leave(size_t device, const std::deque<size_t>&) override {
    core_.space().RevokeLease(leases_[device]);
  }

  void Submit(size_t job) override {
    v1::Request request;
    request.set_id(std::to_string(job));
    request.set_kernel(KernelOf(world_.TaskOf(job)));
    *request.mutable_call()->mutable_workload() = world_.TaskOf(job).workload;
    core_.Commit(broker::Admit(core_.space(), request, broker::SubmissionKind::kNew, 0));
  }

  void Finish(size_t job, size_t device, Times times) override {
    const auto held = held_.extract({job, device});
    const auto assignment = schema::Body<v1::JobAssignment>(*held.mapped());
    if (!informed_) {
      Publish(Record(world_.TaskOf(job), device, times, assignment.estimate(), false));
    }
    v1::Report report;
    *report.mutable_attempt() = assignment.attempt();
    Put(schema::kReport, held.mapped()->key(), report);
  }

  double Act() override {
    const absl::Time next = core_.Settle(Now()).NextStep();
    // A little after, since the clock is rounded on its way to the broker.
    return absl::ToDoubleSeconds(next - absl::UnixEpoch()) + 1e-6;
  }

 private:
  absl::Time Now() const { return absl::UnixEpoch() + absl::Seconds(world_.now()); }

  // With a kernel for each workload, a prediction is exactly the time that was recorded.
  std::string KernelOf(const Scenario::Task& task) const {
    const auto& tasks = world_.scenario().tasks;
    const auto first = std::ranges::find(tasks, task.kernel, &Scenario::Task::kernel);
    return absl::StrCat("k", informed_ ? &task - tasks.data() : first - tasks.begin());
  }

  void Put(const char* type, const std::string& key, const google::protobuf::Message& body,
           uint64_t lease = 0) {
    v1::Transaction transaction;
    schema::AddPut(transaction, type, key, body).set_lease(lease);
    core_.Commit(std::move(transaction));
  }

  const v1::Model& Record(const Scenario::Task& task, size_t device, Times times,
                          const v1::Estimate& estimate, bool unfinished) {
    const v1::Device& description = world_.scenario().devices[device];
    v1::Model& model = models_[schema::ModelKey(KernelOf(task), description.id())];
    model.set_kernel(KernelOf(task));
    model.set_device(description.id());
    model.set_hardware(schema::Hardware(description));
    model.set_kind(description.kind());
    *model.mutable_calibration() = description.calibration();
    predictors::Record(model, task.workload, times.run, estimate, unfinished);
    predictors::RecordPreparation(model, task.workload,
                                  {.cold = !model.built(), .seconds = times.build});
    return model;
  }

  void Publish(const v1::Model& model) {
    Put(schema::kModel, schema::ModelKey(model.kernel(), model.device()), model);
  }

  void Observe(const tuplespace::Change& change) {
    if (change.tuple->type() != schema::kAssignment) return;
    const auto assignment = schema::Body<v1::JobAssignment>(*change.tuple);
    const auto& devices = world_.scenario().devices;
    const size_t device =
        std::ranges::find(devices, assignment.device(), &v1::Device::id) - devices.begin();
    const size_t job = std::stoul(assignment.request().id());
    if (broker::Written(change)) {
      held_[{job, device}] = change.tuple;
      return world_.Assign(job, device);
    }
    held_.erase({job, device});
    const bool running = !world_.queue(device).empty() && world_.queue(device).front() == job;
    const Times spent = world_.Spent(device);
    if (running && predictors::ShouldRecordOverrun(spent.run, assignment.estimate())) {
      Publish(Record(world_.TaskOf(job), device, spent, assignment.estimate(), true));
    }
    world_.Recall(job, device);
  }

  World world_;
  broker::Core core_;
  const bool informed_;
  std::vector<uint64_t> leases_;
  std::map<std::pair<size_t, size_t>, tuplespace::TuplePtr> held_;
  std::map<std::string, v1::Model> models_;
};

absl::StatusOr<Outcome> ReplayScheduler(const Scenario& scenario, bool informed) {
  ENCKE_ASSIGN(const TemporaryFolder folder, TemporaryFolder::Create());
  ENCKE_ASSIGN(const auto store, tuplespace::OpenSqliteStore(folder.path() / "space.db"));
  ENCKE_ASSIGN(const auto space, tuplespace::Space::Open(*store, absl::UnixEpoch()));
  return SchedulerPolicy(scenario, *space, informed).Run();
}

}  // namespace

absl::StatusOr<Outcome> ReplayLearning(const Scenario& scenario) {
  return ReplayScheduler(scenario, /*informed=*/false);
}

absl::StatusOr<Outcome> ReplayInformed(const Scenario& scenario) {
  return ReplayScheduler(scenario, /*informed=*/true);
}

}  // namespace encke::replay
