// Reads one job's request and decisions, and builds the transactions that start its attempts, end
// them and write its result.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/buffers/catalog.h"
#include "broker/placement/scheduling_class.h"
#include "proto/failure.h"
#include "proto/schema.h"

namespace encke::broker {

// Why an attached job is cancelled when its client's lease ends.
inline constexpr char kClientWent[] = "its client went away; --detach lets a job outlive it";

inline constexpr char kClientIsAway[] =
    "its client has not returned since the broker started again";

// A job's stored decisions, in order.
std::vector<v1::Decision> ReadDecisions(const tuplespace::Space& space, const std::string& key);
// Shortens a decision that chose a device, for a listing: it loses its other candidates.
void KeepOnlyTheChoice(v1::Decision& decision);

// A `request` tuple, parsed once.
struct ParsedRequest {
  static std::shared_ptr<const ParsedRequest> Of(tuplespace::TuplePtr tuple);

  tuplespace::TuplePtr tuple;
  // The tuple's body, without the bytes of inline arrays and symbols.
  v1::Request outline;
};

// A job has at most one open attempt of each kind.
enum class AttemptKind { kPrimary, kSpeculative };
inline constexpr std::array kAttemptKinds = {AttemptKind::kPrimary, AttemptKind::kSpeculative};
// The key of an attempt's `assignment`, `report` and `input-wait` tuples.
std::string AttemptKey(const std::string& job_key, AttemptKind kind);

class JobRecord {
 public:
  JobRecord(const tuplespace::Space& space, std::shared_ptr<const ParsedRequest> request);

  const v1::Request& request() const { return request_; }
  const v1::Tuple& tuple() const { return tuple_; }
  const std::vector<v1::Decision>& decisions() const { return decisions_; }
  // The decision of an attempt that has not ended, if there is one.
  const v1::Decision* open(AttemptKind kind) const;
  bool any_open() const {
    return open(AttemptKind::kPrimary) != nullptr || open(AttemptKind::kSpeculative) != nullptr;
  }

  // Whether this is an attached job that a new leader found stored. Its client may have had the
  // result already, so it gets no new attempt until that client submits it again.
  bool awaits_client() const { return awaits_client_; }
  // The failures that count against the job: not lost workers, recalls or unreachable inputs.
  std::vector<FailedAttempt> FailedAttempts() const;
  // Gives a new decision its attempt number, and says in its fallback how the last attempt ended.
  void AddAttemptHistory(v1::Decision& decision) const;
  // Identifies the client that sends the job's large inputs to its worker. Empty if none does.
  std::string Sender() const;
  v1::Job DescribeUnfinished() const;

  // Starts an attempt on the device that `decision` chose.
  v1::Transaction Assign(v1::Decision decision, const BufferCatalog& catalog) const;
  // Has the device's worker gather the inputs, ahead of an attempt.
  v1::Transaction Prefetch(const std::string& device, const BufferCatalog& catalog) const;

  // Returns the transaction that ends an open attempt without writing a result.
  v1::Transaction Close(AttemptKind kind, const v1::Report& report, absl::Time now);
  // Adds to `transaction` the job's one result.
  void Finish(v1::Report report, absl::Time now, v1::Transaction& transaction) const;
  // Stores the explanation of a job that ended while it was waiting.
  void RecordWait(const v1::Decision& decision, v1::Transaction& transaction) const;

 private:
  v1::JobAssignment AssignmentTo(const std::string& device, const BufferCatalog& catalog) const;

  std::shared_ptr<const ParsedRequest> parsed_;
  const v1::Tuple& tuple_;
  const std::string& key_;
  uint64_t term_;
  bool awaits_client_;
  const v1::Request& request_;
  std::vector<v1::Decision> decisions_;
  // The position of the first attempt that this object closed, whose device the result names.
  std::optional<size_t> closed_;
};

}  // namespace encke::broker
