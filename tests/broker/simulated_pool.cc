#include "tests/broker/simulated_pool.h"

#include "broker/jobs/submission.h"
#include "predictors/builds.h"
#include "predictors/record.h"
#include "proto/runtimes.h"
#include "proto/schema.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::broker {
namespace {

using testing::Must;
using testing::Proto;

std::string WorkerOf(const std::string& device) { return device.substr(0, device.find('/')); }

v1::Device DeviceOf(const std::string& id, const std::string& text) {
  auto device = Proto<v1::Device>(R"(kind: CPU state: READY memory_bytes: 4000000000
      compute_units: 4 clock_mhz: 2000 buffer_budget_bytes: 4000000000)");
  device.set_name("model of " + id);
  device.MergeFrom(Proto<v1::Device>(text));
  auto runtime = Proto<v1::Runtime>(R"(api: API_OPENCL max_group_size: 1024
      local_memory_bytes: 65536 max_buffer_bytes: 1000000000)");
  if (device.runtimes().empty()) device.add_runtimes();
  runtime.MergeFrom(device.runtimes(0));
  runtime.set_revision(runtime.driver() == "0.1.0" ? 0 : schema::kWorkerRevision);
  *device.mutable_runtimes(0) = runtime;
  device.set_id(id);
  device.set_worker(WorkerOf(id));
  return device;
}

}  // namespace

SimulatedPool::SimulatedPool(const RetentionLimits& limits) : limits_(limits) {
  Open();
  AddKernel(kKernel);
  MakeDurable();
}

void SimulatedPool::Open() {
  store_ = Must(tuplespace::OpenSqliteStore(folder_.path() / "space.db"));
  space_ = Must(tuplespace::Space::Open(*store_, now_));
  space_->set_parsed_tuples(16);
  retention_ = std::make_unique<Retention>(*space_, limits_);
  core_ = std::make_unique<Core>(*space_);
  core_->Replay([this](const auto& change) { retention_->Observe(change, now_); });
  Settle();
}

void SimulatedPool::Settle() {
  space_->ExpireLeases(now_);
  core_->Settle(now_);
  while (auto transaction = retention_->Step(now_)) {
    Must(space_->Apply(*std::move(transaction)));
    core_->Settle(now_);
  }
  ASSERT_EQ(scheduler().tracker().unexpected_transitions(), 0);
  // Otherwise the broker's loop would spin.
  ASSERT_GT(std::min(scheduler().NextStep(), retention_->NextStep()), now_);
}

void SimulatedPool::Apply(v1::Transaction transaction) {
  Must(space_->Apply(std::move(transaction)));
  Settle();
}

uint64_t SimulatedPool::LeaseOf(const std::string& worker) {
  uint64_t& lease = leases_[worker];
  if (lease == 0 || !space_->CheckLease(lease).ok()) {
    lease = Must(space_->GrantLease(absl::Hours(24), now_));
  }
  return lease;
}

void SimulatedPool::AddDevice(const std::string& id, const std::string& text) {
  const v1::Device device = DeviceOf(id, text);
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kDevice, id, device).set_lease(LeaseOf(device.worker()));
  Apply(transaction);
}

void SimulatedPool::Lose(const std::string& worker) {
  space_->RevokeLease(LeaseOf(worker));
  Settle();
}

void SimulatedPool::PublishRuns(const std::string& device, const v1::Workload& workload,
                                double seconds, const v1::Estimate& estimate, int times) {
  const auto present = scheduler().pool().devices().find(device);
  v1::Model& model = models_[device];
  model.set_kernel(kKernel);
  model.set_device(device);
  model.set_hardware(schema::Hardware(present == scheduler().pool().devices().end()
                                          ? DeviceOf(device, "")
                                          : present->second.description));
  for (int i = 0; i < times; ++i) predictors::Record(model, workload, seconds, estimate);
  predictors::RecordPreparation(model, workload, {.cold = !model.built()});
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kModel, schema::ModelKey(kKernel, device), model);
  Apply(transaction);
}

void SimulatedPool::Teach(const std::string& device, double seconds) {
  models_.erase(device);
  PublishRuns(device, RequestOf("").call().workload(), seconds, {}, 16);
}

void SimulatedPool::Complete(const std::string& id, double seconds) {
  const auto assignment =
      schema::Body<v1::JobAssignment>(*space_->Find(schema::kAssignment, KeyOf(id)));
  now_ += absl::Seconds(seconds);
  Report(id);
  PublishRuns(assignment.device(), assignment.request().call().workload(), seconds,
              assignment.estimate(), 1);
}

void SimulatedPool::AddKernel(const std::string& hash, const std::string& signature_text,
                              const std::string& reading_text) {
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kKernel, hash,
                 Proto<v1::Kernel>("source { api: API_OPENCL } reading { signature {" +
                                   signature_text + "} " + reading_text + "}"));
  Apply(transaction);
}

v1::Request SimulatedPool::RequestOf(const std::string& id, const std::string& text) {
  auto request = Proto<v1::Request>(
      "kernel: 'k' call { launch { global: 4096 } workload { work_items: 4096 } }");
  const std::string key = KeyOf(id);
  request.set_user(schema::UserOf(key));
  request.set_id(key.substr(key.find('/') + 1));
  request.MergeFrom(Proto<v1::Request>(text));
  return request;
}

std::string SimulatedPool::KeyOf(const std::string& id) {
  return id.find('/') == std::string::npos ? schema::JobKey(schema::kDefaultUser, id) : id;
}

void SimulatedPool::Submit(const std::string& id, const std::string& text, uint64_t lease) {
  Apply(Admit(*space_, RequestOf(id, text), SubmissionKind::kNew, lease));
}

void SimulatedPool::Cancel(const std::string& id) {
  Apply(scheduler().tracker().Cancel(KeyOf(id), "asked", now_));
}

void SimulatedPool::Report(const std::string& id, const std::string& text) {
  const tuplespace::TuplePtr assignment = space_->Find(schema::kAssignment, KeyOf(id));
  ASSERT_NE(assignment, nullptr) << id << " is not assigned";
  v1::Report report;
  *report.mutable_attempt() = schema::Body<v1::JobAssignment>(*assignment).attempt();
  report.MergeFrom(Proto<v1::Report>(text));
  v1::Transaction transaction;
  schema::AddRemove(transaction, schema::kAssignment, KeyOf(id));
  schema::AddPut(transaction, schema::kReport, KeyOf(id), report);
  Apply(transaction);
}

void SimulatedPool::Pass(absl::Duration duration) {
  now_ += duration;
  Settle();
}

void SimulatedPool::MakeDurable() {
  if (space_->dirty()) Must(store_->Commit(space_->TakeBatch()));
}

void SimulatedPool::Crash() {
  core_.reset();
  retention_.reset();
  space_.reset();
  store_.reset();
  Open();
}

std::string SimulatedPool::Where(const std::string& id) const {
  const tuplespace::TuplePtr assignment = space_->Find(schema::kAssignment, KeyOf(id));
  return assignment ? schema::Body<v1::JobAssignment>(*assignment).device() : "";
}

std::vector<tuplespace::TuplePtr> SimulatedPool::AssignmentTuples() const {
  return space_->Read(Proto<v1::Template>("type: 'assignment'"), SIZE_MAX);
}

std::vector<v1::JobAssignment> SimulatedPool::Assignments() const {
  std::vector<v1::JobAssignment> assignments;
  for (const auto& tuple : AssignmentTuples()) {
    assignments.push_back(schema::Body<v1::JobAssignment>(*tuple));
  }
  return assignments;
}

bool SimulatedPool::Knows(const std::string& id) const {
  return space_->Find(schema::kRequest, KeyOf(id)) || space_->Find(schema::kResult, KeyOf(id));
}

v1::Job SimulatedPool::Job(const std::string& id) const {
  const tuplespace::TuplePtr request = space_->Find(schema::kRequest, KeyOf(id));
  const tuplespace::TuplePtr result = space_->Find(schema::kResult, KeyOf(id));
  if (!request == !result) throw std::logic_error(id + " must have a request or else a result");
  return request ? scheduler().explainer().Describe(KeyOf(id)) : schema::Body<v1::Job>(*result);
}

std::vector<v1::Decision> SimulatedPool::Explain(const std::string& id) const {
  const tuplespace::TuplePtr request = space_->Find(schema::kRequest, KeyOf(id));
  return request ? scheduler().explainer().Explain(KeyOf(id), now_)
                 : ReadDecisions(*space_, KeyOf(id));
}

}  // namespace encke::broker
