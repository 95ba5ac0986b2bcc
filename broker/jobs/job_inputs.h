// How a job depends on the buffers that it takes from the pool.
//
// A job usually waits until its inputs exist. But if a brief job is producing them, it is chained:
// queued right behind that producer on the same device, so that the device does not idle while the
// producer is reported. A chained attempt counts only if the producer's attempt does.
#pragma once

#include <optional>
#include <string>

#include "broker/buffers/buffer_manager.h"
#include "broker/jobs/job_table.h"

namespace encke::broker {

class JobInputs {
 public:
  JobInputs(const tuplespace::Space& space, const JobTable& table, BufferManager& buffers)
      : space_(space), table_(table), catalog_(buffers.catalog), recovery_(buffers.recovery) {}

  // Starts the recovery of lost inputs. Prefers a blocker that has a `cause`.
  std::optional<InputBlocker> Require(const v1::Request& request, absl::Time now);
  // Changes the decision to NO_INPUT if an input is missing. It starts no recovery.
  void Explain(const v1::Request& request, v1::Decision& decision, absl::Time now) const;

  // The device on which the job may be chained. Empty unless brief jobs on one device are producing
  // all the inputs that it lacks.
  std::string ProducersDevice(const v1::Request& request) const;
  bool ProducerFailed(const v1::Request& request) const;
  // For an attempt that was chained on `device`: whether its producer is no longer there.
  bool ProducerLeft(const v1::Request& request, const std::string& device) const;
  // Has the tracker reconcile the jobs that read this job's outputs.
  void MarkConsumersDirty(const std::string& key);

  // Whether a chained attempt read the bytes of its producer's attempt that counted.
  enum class Validity { kValid, kInvalid, kUndecided };
  Validity ValidityOf(const v1::Report& report, const std::string& user) const;

 private:
  const tuplespace::Space& space_;
  const JobTable& table_;
  BufferCatalog& catalog_;
  LineageRecovery& recovery_;
};

}  // namespace encke::broker
