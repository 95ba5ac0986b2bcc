// The real space, store and scheduler on a simulated clock, with the test in the workers' place.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "broker/jobs/retention.h"
#include "broker/scheduler/core.h"
#include "tests/support/support.h"

namespace encke::broker {

class SimulatedPool {
 public:
  static constexpr char kKernel[] = "k";

  explicit SimulatedPool(const RetentionLimits& limits = {});

  // `text` overrides the fields of an ordinary OpenCL CPU.
  void AddDevice(const std::string& id, const std::string& text = "");
  uint64_t LeaseOf(const std::string& worker);
  // Ends the worker's lease, as its death would.
  void Lose(const std::string& worker);
  // Publishes a model by which ordinary jobs take this long on the device, which need not exist.
  void Teach(const std::string& device, double seconds);
  // Adds runs to the device's model, and publishes the model as its worker would.
  void PublishRuns(const std::string& device, const v1::Workload& workload, double seconds,
                   const v1::Estimate& estimate, int times);
  void AddKernel(const std::string& hash, const std::string& signature_text = "",
                 const std::string& reading_text = "");

  // `text` overrides the fields of an ordinary request.
  static v1::Request RequestOf(const std::string& id, const std::string& text = "");
  // An id may be USER/ID, for another user than the usual one.
  static std::string KeyOf(const std::string& id);
  void Submit(const std::string& id, const std::string& text = "", uint64_t lease = 0);
  void Cancel(const std::string& id);
  // Reports on the job's present attempt, which succeeds unless `text` has a failure.
  void Report(const std::string& id, const std::string& text = "");
  // Lets the job's attempt take this long and succeed, and publishes the run as its worker would.
  void Complete(const std::string& id, double seconds);
  void Apply(v1::Transaction transaction);

  void Pass(absl::Duration duration);
  void MakeDurable();
  // Loses what was not durable, and starts again from the store.
  void Crash();

  // The device that has the job's assignment; empty if there is none.
  std::string Where(const std::string& id) const;
  std::vector<tuplespace::TuplePtr> AssignmentTuples() const;
  // Parses every assignment as a JobAssignment. Those of other kinds have no request.
  std::vector<v1::JobAssignment> Assignments() const;
  bool Knows(const std::string& id) const;
  v1::Job Job(const std::string& id) const;
  std::vector<v1::Decision> Explain(const std::string& id) const;

  tuplespace::Space& space() const { return *space_; }
  const Scheduler& scheduler() const { return core_->scheduler(); }
  absl::Time now() const { return now_; }

 private:
  void Open();
  void Settle();

  RetentionLimits limits_;
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  TemporaryFolder folder_ = testing::Must(TemporaryFolder::Create());
  std::unique_ptr<tuplespace::Store> store_;
  std::unique_ptr<tuplespace::Space> space_;
  std::unique_ptr<Retention> retention_;
  std::unique_ptr<Core> core_;
  std::map<std::string, uint64_t> leases_;
  // By device.
  std::map<std::string, v1::Model> models_;
};

}  // namespace encke::broker
