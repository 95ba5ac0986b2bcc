// The broker that makes a pool's decisions. It wires the scheduler, access control and the gRPC
// services to the tuple space. They all run on the loop's thread, unless their comments differ.
//
// A turn is one iteration of the event loop. After a turn's messages, Leader::Turn calls each
// component's Turn, which does its deferred work and returns the time when it must next run.
#pragma once

#include <functional>
#include <memory>

#include "base/ids.h"
#include "broker/access/call_interceptor.h"
#include "broker/api/backup_service.h"
#include "broker/api/buffer_service.h"
#include "broker/api/context_service.h"
#include "broker/api/job_service.h"
#include "broker/api/lost_workers.h"
#include "broker/api/monitor.h"
#include "broker/api/rail_service.h"
#include "broker/api/token_service.h"
#include "broker/api/usage_accounts.h"
#include "broker/broker.h"
#include "tuplespace/service/service.h"

namespace encke::broker {

class Leader {
 public:
  struct Settings {
    RetentionLimits retention;
    Policy policy;
    // Required if the policy has an authority.
    StoreAuthorizer* authorizer = nullptr;
    // If unset, the real reader is used.
    KernelReader read_kernel;
    StateFolder folder;
    // Names a new pool. The simulation replaces it, to be deterministic.
    std::function<std::string()> make_pool_id = RandomId;
    // Whether long fits of the models are made on another thread, and not on the loop.
    bool defer_fits = true;
  };
  struct Parts {
    rpc::Loop& loop;
    tuplespace::Space& space;
    tuplespace::Committer& store;
    std::function<std::unique_ptr<BlobStore>(Core&, tuplespace::Journal&)> make_blob_store;
    // Where the broker's store is served.
    v1::Endpoint endpoint;
  };
  Leader(const Parts& parts, const Settings& settings);

  // The interceptor also wraps those already in `methods`. No call may come after destruction.
  void AddMethods(rpc::Methods& methods);
  absl::Time Turn();

  // An error once the store is fenced or damaged. Nothing becomes durable after that.
  const absl::Status& fatal_error() const { return fatal_error_; }
  tuplespace::Journal& journal() { return journal_; }

 private:
  absl::Time ApplyRetention();
  v1::BrokerDescription DescribeTo(const rpc::Identity& caller) const;

  const Policy policy_;
  const StateFolder folder_;
  // This includes the secret that signs grants, so callers get it only through WithGrants.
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
  Tuner tuner_;
  JobWaiters waiters_{core_, journal_, policy_.limits};
  HolderLeases holders_;
  OutputBudget outputs_{space_, quotas_, retention_, folder_.path};
  JobService job_service_{{core_, journal_, kernels_, waiters_, holders_, *blobs_, blob_collector_,
                           quotas_, outputs_, fitter_, tuner_, policy_.limits}};
  BufferService buffer_service_{{core_, journal_, holders_, blob_collector_, quotas_}};
  ContextService context_service_{{core_, journal_, kernels_, policy_.limits}};
  BackupService backups_{{core_, journal_, *blobs_, blob_collector_}};
  RailService rail_service_{core_};
  Monitor monitor_{core_};
  UsageAccounts usage_{core_, quotas_};
  LostWorkers lost_workers_{core_};
  AuditLog audit_{core_};
  CallInterceptor interceptor_{core_, journal_, audit_, policy_.authority.get(), policy_.limits};
  TokenService token_service_;
};

}  // namespace encke::broker
