#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/status.h"
#include "bench/scale/scale.h"
#include "broker/changes.h"
#include "broker/jobs/submission.h"
#include "broker/scheduler/core.h"
#include "predictors/builds.h"
#include "predictors/record.h"
#include "proto/runtimes.h"
#include "proto/schema.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::bench {
namespace {

// What a job takes on each make of device, give or take a tenth.
constexpr std::array kSecondsByMake = {1.0, 2.0, 4.0, 10.0};
constexpr std::array kKernels = {"first", "second", "third"};
constexpr double kBuildSeconds = 0.1;
constexpr size_t kDevicesPerWorker = 4;
constexpr int kRounds = 5;
constexpr size_t kDecisionsInRound = 4000;

v1::Device SimulatedDevice(size_t number) {
  v1::Device device;
  device.set_worker(absl::StrCat("w", number / kDevicesPerWorker));
  device.set_id(absl::StrCat(device.worker(), "/gpu", number % kDevicesPerWorker));
  device.set_kind(v1::Device::GPU);
  device.set_name(absl::StrCat("make ", number % kSecondsByMake.size()));
  device.set_state(v1::Device::READY);
  // As on real hosts, these differ a little.
  device.set_memory_bytes(16 * kGiB + number * kKiB);
  (*device.mutable_labels())["rack"] = absl::StrCat(number / 40);
  v1::Runtime& runtime = *device.add_runtimes();
  runtime.set_api(v1::API_OPENCL);
  runtime.set_max_group_size(1024);
  return device;
}

// Stands in for the workers, and for a client that replaces each job that ends.
class SimulatedPool {
 public:
  static absl::StatusOr<std::unique_ptr<SimulatedPool>> Start(size_t devices, size_t waiting) {
    ENCKE_ASSIGN(const TemporaryFolder folder, TemporaryFolder::Create());
    ENCKE_ASSIGN(const auto store, tuplespace::OpenSqliteStore(folder.path() / "space.db"));
    ENCKE_ASSIGN(auto space, tuplespace::Space::Open(*store, absl::UnixEpoch()));
    return std::make_unique<SimulatedPool>(std::move(space), devices, waiting);
  }

  SimulatedPool(std::unique_ptr<tuplespace::Space> space, size_t devices, size_t waiting)
      : space_(std::move(space)) {
    core_.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
    v1::Kernel kernel;
    kernel.mutable_source()->set_api(v1::API_OPENCL);
    for (const char* hash : kKernels) Put(schema::kKernel, hash, kernel);
    for (size_t job = 0; job < waiting + devices; ++job) Submit();
    for (size_t number = 0; number < devices; ++number) {
      const v1::Device description = SimulatedDevice(number);
      devices_[description.id()] = {schema::Hardware(description),
                                    kSecondsByMake[number % kSecondsByMake.size()]};
      Put(schema::kDevice, description.id(), description);
    }
    // Until every device has run every kernel a few times.
    Run(40 * devices);
  }

  struct Round {
    // Includes all that the broker does for a job: admitting it, placing it and recording its end.
    double seconds_per_decision;
    double busy_share;
  };

  Round Run(size_t decisions) {
    const absl::Time start = Now();
    const absl::Time simulated_start = now_;
    busy_seconds_ = 0;
    for (const size_t until = decisions_ + decisions; decisions_ < until;) {
      const absl::Time next = core_.Settle(now_).NextStep();
      now_ = ends_.empty() ? next : std::min(next, ends_.begin()->first);
      if (ends_.empty() || ends_.begin()->first > now_) continue;
      Finish(ends_.extract(ends_.begin()).mapped());
    }
    return {SecondsSince(start) / static_cast<double>(decisions),
            busy_seconds_ / absl::ToDoubleSeconds(now_ - simulated_start) /
                static_cast<double>(devices_.size())};
  }

 private:
  struct Device {
    std::string hardware;
    double seconds;
  };
  struct Running {
    tuplespace::TuplePtr assignment;
    double seconds;
  };

  void Put(const char* type, const std::string& key, const google::protobuf::Message& body) {
    v1::Transaction transaction;
    schema::AddPut(transaction, type, key, body);
    core_.Commit(std::move(transaction));
  }

  void Submit() {
    v1::Request request;
    request.set_id(std::to_string(++jobs_));
    request.set_kernel(kKernels[random_() % kKernels.size()]);
    request.mutable_call()->mutable_workload()->set_work_items(4096);
    core_.Commit(broker::Admit(*space_, request, broker::SubmissionKind::kNew, 0));
    if (jobs_ % 1024 != 0) return;
    core_.Settle(now_);
    space_->TakeBatch();
  }

  void Observe(const tuplespace::Change& change) {
    if (change.tuple->type() != schema::kAssignment || !broker::Written(change)) return;
    ++decisions_;
    const double seconds =
        devices_.at(schema::Body<v1::JobAssignment>(*change.tuple).device()).seconds *
        std::uniform_real_distribution(0.9, 1.1)(random_);
    ends_.emplace(now_ + absl::Seconds(seconds), Running{change.tuple, seconds});
  }

  void Finish(const Running& run) {
    const auto assignment = schema::Body<v1::JobAssignment>(*run.assignment);
    const v1::Request& request = assignment.request();
    const std::string key = schema::ModelKey(request.kernel(), assignment.device());
    v1::Model& model = models_[key];
    model.set_kernel(request.kernel());
    model.set_device(assignment.device());
    model.set_hardware(devices_.at(assignment.device()).hardware);
    predictors::Record(model, request.call().workload(), run.seconds, assignment.estimate());
    const bool cold = !model.built();
    predictors::RecordPreparation(model, request.call().workload(),
                                  {.cold = cold, .seconds = cold ? kBuildSeconds : 0});
    Put(schema::kModel, key, model);
    v1::Report report;
    *report.mutable_attempt() = assignment.attempt();
    Put(schema::kReport, run.assignment->key(), report);
    busy_seconds_ += run.seconds;
    Submit();
  }

  std::unique_ptr<tuplespace::Space> space_;
  broker::Core core_{*space_};
  absl::Time now_ = absl::UnixEpoch();
  std::mt19937 random_{1};
  absl::flat_hash_map<std::string, Device> devices_;
  absl::flat_hash_map<std::string, v1::Model> models_;
  std::multimap<absl::Time, Running> ends_;
  size_t jobs_ = 0;
  size_t decisions_ = 0;
  double busy_seconds_ = 0;
};

}  // namespace

absl::Status CompareDecisions(size_t jobs) {
  const std::array<std::pair<size_t, size_t>, 2> sizes = {{{100, jobs / 100}, {1000, jobs}}};
  std::array<std::unique_ptr<SimulatedPool>, 2> pools;
  std::array<std::vector<SimulatedPool::Round>, 2> rounds;
  for (const size_t i : {0, 1}) {
    ENCKE_ASSIGN(pools[i], SimulatedPool::Start(sizes[i].first, sizes[i].second));
  }
  for (int round = 0; round < kRounds; ++round) {
    for (const size_t i : {0, 1}) rounds[i].push_back(pools[i]->Run(kDecisionsInRound));
  }
  for (const size_t i : {0, 1}) {
    std::ranges::sort(rounds[i], {}, &SimulatedPool::Round::seconds_per_decision);
    const SimulatedPool::Round& median = rounds[i][kRounds / 2];
    absl::PrintF("%d simulated devices, %d waiting jobs: %.0f us a decision, devices %.0f%% busy\n",
                 sizes[i].first, sizes[i].second, median.seconds_per_decision * 1e6,
                 median.busy_share * 100);
  }
  absl::PrintF(
      "The larger costs %.2f times the smaller\n",
      rounds[1][kRounds / 2].seconds_per_decision / rounds[0][kRounds / 2].seconds_per_decision);
  return absl::OkStatus();
}

}  // namespace encke::bench
