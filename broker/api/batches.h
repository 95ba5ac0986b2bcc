// Indexes the jobs of each batch, and lists, cancels, retries and forgets them together.
#pragma once

#include <map>
#include <string>

#include "absl/container/btree_map.h"
#include "broker/access/output_budget.h"
#include "broker/access/user_quotas.h"
#include "encke/v1/batch.pb.h"

namespace encke::broker {

class Batches {
 public:
  Batches(Core& core, UserQuotas& quotas, OutputBudget& outputs);

  absl::StatusOr<v1::BatchList> List(const std::string& user,
                                     const v1::ListBatchesRequest& request);
  // `why_cancelled` ends the message of each job that this cancels.
  absl::StatusOr<v1::ChangeBatchReply> Change(const rpc::Identity& caller,
                                              const v1::ChangeBatchRequest& request,
                                              const char* why_cancelled);

 private:
  // Job keys by the ids of their tuples, so in the order in which they were queued or ended.
  using Jobs = absl::btree_map<uint64_t, std::string>;
  struct Members {
    Jobs unfinished;
    Jobs succeeded;
    // Failed or cancelled.
    Jobs unsuccessful;
    uint64_t cancelled = 0;
  };

  void Observe(const tuplespace::Change& change);
  absl::Status CheckExists(const std::string& user, const std::string& name) const;
  // The jobs that the action applies to next. A retry takes only tuples with ids up to `last_id`.
  absl::StatusOr<std::vector<std::string>> NextJobs(const std::string& batch_key,
                                                    v1::ChangeBatchRequest::Action action,
                                                    uint64_t last_id) const;
  absl::Status Retry(const rpc::Identity& caller, const std::string& job_key);

  Core& core_;
  UserQuotas& quotas_;
  OutputBudget& outputs_;
  // By USER/BATCH.
  std::map<std::string, Members> batches_;
};

}  // namespace encke::broker
