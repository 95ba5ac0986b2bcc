// A broker at work on a space that is its to change: the scheduler and the gRPC services.
#pragma once

#include <functional>
#include <memory>

#include "base/ids.h"
#include "broker/access/call_interceptor.h"
#include "broker/api/backup_service.h"
#include "broker/api/buffer_service.h"
#include "broker/api/job_service.h"
#include "broker/api/model_fitter.h"
#include "broker/api/monitor.h"
#include "broker/api/rail_service.h"
#include "broker/api/token_service.h"
#include "broker/broker.h"
#include "broker/jobs/retention.h"
#include "tuplespace/service/service.h"

namespace encke::broker {

// Used on the loop's thread.
class Leader {
 public:
  struct Settings {
    RetentionLimits retention;
    Policy policy;
    // Needed with an authority.
    StoreAuthorizer* authorizer = nullptr;
    // If unset, the real reader.
    KernelReader read_kernel;
    StateFolder folder;
    // For a pool that has no identity yet. The simulation gives one, so that it repeats.
    std::function<std::string()> make_pool_id = RandomId;
    // Whether long fits of the models are made on another thread, and not on the loop.
    bool defer_fits = true;
  };
  struct Parts {
    rpc::Loop& loop;
    tuplespace::Space& space;
    tuplespace::Committer& store;
    std::function<std::unique_ptr<BlobStore>(Core&, tuplespace::Journal&)> make_blob_store;
    // Where the depot is served.
    v1::Endpoint endpoint;
  };
  Leader(const Parts& parts, const Settings& settings);

  // Those in `methods` already go behind its gate too. No call may reach them once this is
  // destroyed.
  void AddMethods(rpc::Methods& methods);
  // Follows each burst of messages. Returns when it next wants to run.
  absl::Time Turn();

  // An error once the store is fenced or damaged. Nothing becomes durable after that.
  const absl::Status& fatal_error() const { return fatal_error_; }
  tuplespace::Journal& journal() { return journal_; }

 private:
  absl::Time ApplyRetention();
  v1::BrokerDescription DescribeTo(const rpc::Identity& caller) const;

  const Policy policy_;
  const StateFolder folder_;
  // With the secret.
  const v1::Endpoint store_endpoint_;
  absl::Time now_;
  absl::Status fatal_error_;
  tuplespace::Space& space_;
  tuplespace::Journal journal_;
  Core core_{space_, policy_.store_secret()};
  UserQuotas quotas_{core_, policy_.limits};
  tuplespace::Service tuple_service_;
  Retention retention_;
  std::unique_ptr<BlobStore> blobs_;
  BlobCollector blob_collector_{*blobs_, journal_, folder_};
  KernelLibrary kernels_;
  ModelFitter fitter_;
  JobWaiters waiters_{core_, journal_, policy_.limits};
  HolderLeases holders_;
  OutputBudget outputs_{space_, quotas_, retention_, folder_.path};
  JobService job_service_{{core_, journal_, kernels_, waiters_, holders_, *blobs_, blob_collector_,
                           quotas_, outputs_, fitter_, policy_.limits}};
  BufferService buffer_service_{{core_, journal_, holders_, blob_collector_, quotas_}};
  BackupService backups_{{core_, journal_, *blobs_, blob_collector_}};
  RailService rail_service_{core_};
  Monitor monitor_{core_};
  AuditLog audit_{core_};
  CallInterceptor interceptor_{core_, journal_, audit_, policy_.authority.get(), policy_.limits};
  TokenService token_service_;
};

}  // namespace encke::broker
