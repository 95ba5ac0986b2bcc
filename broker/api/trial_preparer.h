// Makes a trial ready: the search suggests a configuration on another thread, the reader reads it,
// and it is checked against the job and the device. One that fails there is dropped without a run.
#pragma once

#include <functional>
#include <memory>

#include "broker/api/kernel_library.h"
#include "broker/api/trial_claims.h"
#include "rpc/server.h"
#include "tuning/space.h"

namespace encke::broker {

// Where a job's trial is to run.
struct TrialPlace {
  TrialPlace(const v1::Request& request, const PoolDevice& on, v1::Api api)
      : device(on.description.id()), ported(api != request.api()), target(request, on, api) {}

  std::string device;
  bool ported;
  TuningTarget target;
};

class TrialPreparer {
 public:
  TrialPreparer(Core& core, rpc::Loop& loop, KernelLibrary& kernels, TuningRecords& records,
                TrialClaims& claims)
      : core_(core), kernels_(kernels), records_(records), claims_(claims), background_(loop) {}

  using Outcome = absl::StatusOr<v1::PreparedTrial::State>;
  struct Order {
    rpc::Identity who;
    v1::Request request;
    TrialPlace place;
    // Afterwards it is ready, or has been removed.
    TrialClaimPtr claim;
    std::function<void(const Outcome&)> callback;
  };
  void Prepare(Order order);

  // For a kernel that has been read. INVALID_ARGUMENT says why the configuration must be dropped.
  absl::StatusOr<v1::Configuration> Bind(const v1::Request& request, const TrialPlace& place,
                                         const tuning::Space& space, uint32_t index,
                                         const std::string& kernel) const;

 private:
  struct Search;
  using SearchPtr = std::shared_ptr<Search>;

  void Suggest(const SearchPtr& search);
  void Read(const SearchPtr& search, uint32_t index);
  void Check(const SearchPtr& search, const absl::StatusOr<v1::PreparedKernel>& prepared);
  void Finish(const SearchPtr& search, const Outcome& outcome);

  Core& core_;
  KernelLibrary& kernels_;
  TuningRecords& records_;
  TrialClaims& claims_;
  rpc::Background background_;
};

}  // namespace encke::broker
