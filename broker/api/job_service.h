// The methods of encke.v1.Broker for kernels, jobs, batches, drains and models.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "broker/access/output_budget.h"
#include "broker/api/batches.h"
#include "broker/api/holder_leases.h"
#include "broker/api/job_waiters.h"
#include "broker/api/kernel_library.h"
#include "broker/api/model_fitter.h"
#include "broker/api/tuner.h"
#include "broker/store/blob_collector.h"
#include "rpc/server.h"

namespace encke::broker {

class JobService {
 public:
  struct Parts {
    Core& core;
    tuplespace::Journal& journal;
    KernelLibrary& kernels;
    JobWaiters& waiters;
    HolderLeases& holders;
    const BlobStore& blobs;
    BlobCollector& blob_collector;
    UserQuotas& quotas;
    OutputBudget& outputs;
    ModelFitter& fitter;
    Tuner& tuner;
    const Limits& limits;
  };
  explicit JobService(const Parts& parts);

  void AddMethods(rpc::Methods& methods);

 private:
  using JobCallPtr = std::shared_ptr<JobCall>;
  using RequestCallback = std::function<void(absl::StatusOr<v1::Request>)>;

  void AddJobMethods(rpc::Methods& methods);
  // A unary method whose `answer` returns the reply at once. It is sent when the space is durable.
  template <typename Request, typename Answer>
  rpc::Acceptor Query(Answer answer);
  // A method that submits or awaits jobs.
  template <typename Request, typename Handle>
  rpc::Acceptor JobCallMethod(bool streaming, Handle handle);

  // Validates a submission and makes its request, after having any new kernels read.
  void BuildRequest(const rpc::Identity& who, v1::Submission submission, RequestCallback callback);
  absl::StatusOr<v1::Request> BuildFromHashes(const std::string& user,
                                              v1::Submission submission) const;
  void Submit(const JobCallPtr& call, uint64_t tag, v1::Submission submission);
  absl::Status Enqueue(const JobCallPtr& call, uint64_t tag, v1::Request request);
  absl::Status CheckInputs(const JobCall& call, const v1::Request& request) const;
  void Acknowledge(const JobCallPtr& call, uint64_t tag, const std::string& id);
  void Wait(const JobCallPtr& call, uint64_t tag, const v1::JobName& name);

  Parts parts_;
  Batches batches_;
  // The size of each user's answers that wait for the disk.
  Quota unsent_bytes_;
};

}  // namespace encke::broker
