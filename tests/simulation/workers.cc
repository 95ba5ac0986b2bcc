#include "tests/simulation/workers.h"

#include "predictors/builds.h"
#include "predictors/device_spec.h"
#include "predictors/record.h"
#include "proto/runtimes.h"
#include "proto/schema.h"
#include "tests/simulation/auditor.h"

namespace encke::simulation {

SimulatedWorker::SimulatedWorker(const std::string& name, const std::vector<rpc::Address>& brokers,
                                 const bool& calm)
    : options_{.brokers = brokers, .name = name, .lease = absl::Seconds(4)}, calm_(calm) {
  devices_[name + "/cpu0"];
  if (name.ends_with('0')) devices_[name + "/cpu1"];
  v1::Worker self;
  self.set_identity(name);
  membership_ = std::make_unique<worker::Membership>(
      options_, self,
      worker::Membership::Parts{
          .loop = loop_,
          .session = session_,
          .assignments = assignments_,
          .announce = [this](uint64_t lease) { Announce(lease); },
          .pause = [] {},
          .on_task = [this](std::shared_ptr<worker::Task> task) { Enqueue(std::move(task)); },
          .on_discard = [](const v1::Tuple&, const v1::DiscardAssignment&) {},
          .on_recall = [] {},
          .on_joined = [] {},
          .on_fatal = [](const absl::Status& why) { world().Require(false, why.message()); }});
  membership_->Connect();
}

v1::Device SimulatedWorker::Describe(const std::string& id) const {
  v1::Device device;
  device.set_id(id);
  device.set_worker(options_.name);
  device.set_name("simulated");
  device.set_kind(v1::Device::CPU);
  device.set_state(v1::Device::READY);
  device.set_memory_bytes(1 << 30);
  device.set_buffer_budget_bytes(1 << 30);
  device.set_compute_units(4);
  device.set_clock_mhz(2000);
  v1::Runtime& runtime = *device.add_runtimes();
  runtime.set_api(v1::API_OPENCL);
  runtime.set_max_group_size(1024);
  runtime.set_max_buffer_bytes(1 << 30);
  return device;
}

void SimulatedWorker::Announce(uint64_t lease) {
  v1::Transaction transaction;
  for (const auto& [id, device] : devices_) {
    schema::AddPut(transaction, schema::kDevice, id, Describe(id)).set_lease(lease);
  }
  session_.Write(std::move(transaction));
}

void SimulatedWorker::Enqueue(std::shared_ptr<worker::Task> task) {
  const std::string id = task->job().device();
  if (task->is_prefetch) return;
  world().Require(MeetsRequirements(task->job().request(), id), task->key,
                  " breaks its requirement on ", id);
  auto& queue = devices_.at(id).queue;
  queue.push_back(std::move(task));
  if (queue.size() == 1) RunNext(id);
}

// Most runs are short, so that queues form, and a few are slow enough for a speculative attempt.
void SimulatedWorker::RunNext(const std::string& id) {
  auto& queue = devices_.at(id).queue;
  while (!queue.empty() && queue.front()->recalled()) queue.pop_front();
  if (queue.empty()) return;
  const bool slow = world().OneIn(6);
  const absl::Duration took = slow ? world().UpTo(absl::Seconds(3)) : absl::Milliseconds(1);
  world().Schedule(world().process(), After(took), [=, this, &queue] {
    const worker::Task& task = *queue.front();
    v1::Report report;
    *report.mutable_attempt() = task.job().attempt();
    report.set_printed(Signature(task.job().request().id(), id, report.attempt()));
    report.mutable_times()->set_run(absl::ToDoubleSeconds(took));
    if (!calm_ && world().OneIn(20)) report.mutable_failure()->set_kind(v1::Failure::CRASH);
    assignments_.Report(task, report, /*more_follow=*/queue.size() > 2);
    if (!slow) Learn(id, task.job(), report.times().run());
    queue.pop_front();
    RunNext(id);
  });
}

void SimulatedWorker::Learn(const std::string& id, const v1::JobAssignment& assignment,
                            double seconds) {
  v1::Model& model = devices_.at(id).model;
  if (model.built()) return;
  const v1::Workload& workload = assignment.request().call().workload();
  model.set_kernel(assignment.request().kernel());
  model.set_device(id);
  model.set_hardware(schema::Hardware(Describe(id)));
  for (int i = 0; i < 4; ++i) predictors::Record(model, workload, seconds, assignment.estimate());
  predictors::RecordPreparation(model, workload, {.cold = true});
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kModel, schema::ModelKey(model.kernel(), id), model);
  session_.Write(std::move(transaction));
}

}  // namespace encke::simulation
