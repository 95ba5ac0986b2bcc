#include "broker/leader/leader.h"

#include <algorithm>

#include "base/clock.h"
#include "broker/access/tuple_acl.h"
#include "broker/api/job_queries.h"
#include "broker/api/methods.h"
#include "broker/store/tuples.h"

namespace encke::broker {
namespace {

// Retention yields to other work after this many steps.
constexpr int kMaxForgottenPerTurn = 1024;

}  // namespace

Leader::Leader(const Parts& parts, const Settings& settings)
    : policy_(settings.policy),
      folder_(settings.folder),
      store_endpoint_(parts.endpoint),
      now_(Now()),
      space_(parts.space),
      journal_(space_, parts.store, parts.loop,
               [this](const absl::Status& why) { fatal_error_ = why; }),
      tuple_service_(space_, journal_, TupleAcl(space_, quotas_, policy_.limits),
                     {.configured = policy_.limits}),
      retention_(space_, settings.retention),
      blobs_(parts.make_blob_store(core_, journal_)),
      kernels_(core_, parts.loop, *blobs_, quotas_, policy_.limits, settings.read_kernel),
      fitter_(parts.loop, core_.models()),
      tuner_(core_, parts.loop, kernels_),
      holders_(core_, settings.retention.silent_client, policy_.limits.user_holders),
      token_service_({core_, journal_, audit_, policy_.authority.get(), settings.authorizer}) {
  if (settings.defer_fits) core_.models().DeferLongFits();
  core_.Subscribe([this](const auto& change) { tuple_service_.Observe(change); });
  core_.Replay([this](const auto& change) {
    retention_.Observe(change, now_);
    blob_collector_.Observe(change);
  });
  v1::BrokerDescription description;
  description.set_version(ENCKE_VERSION);
  description.set_term(space_.term());
  *description.mutable_store() = trust::WithGrants(store_endpoint_);
  description.set_mirrored(blobs_->mirrored());
  for (const std::string& id : PoolIds(space_)) description.add_pool_ids(id);
  if (description.pool_ids().empty()) description.add_pool_ids(settings.make_pool_id());
  PutTuple(core_, schema::kBroker, schema::kLeaderKey, description);
  folder_.JoinPool(space_);
  token_service_.StoreFirstAdmin();
  core_.Settle(Now());
}

v1::BrokerDescription Leader::DescribeTo(const rpc::Identity& caller) const {
  auto description =
      schema::Body<v1::BrokerDescription>(*space_.Find(schema::kBroker, schema::kLeaderKey));
  description.set_buffer_prefix(trust::BufferPrefix(caller.user));
  description.mutable_caller()->set_id(caller.token);
  description.mutable_caller()->set_role(caller.role);
  description.mutable_caller()->set_name(caller.user);
  // An admin's grant covers every user's buffers, which a backup needs.
  *description.mutable_store() = trust::WithGrants(
      store_endpoint_, {{.buffer = caller.is_admin() ? "" : description.buffer_prefix(),
                         .prefix = true,
                         .get = true,
                         .put = true,
                         .token = caller.token,
                         .metered = caller.is_client()}});
  return description;
}

void Leader::AddMethods(rpc::Methods& methods) {
  tuple_service_.AddMethods(methods);
  job_service_.AddMethods(methods);
  buffer_service_.AddMethods(methods);
  context_service_.AddMethods(methods);
  backups_.AddMethods(methods);
  rail_service_.AddMethods(methods);
  token_service_.AddMethods(methods);
  methods[Method("Describe")] =
      Unary<v1::DescribeRequest>([this](const StreamPtr& stream, const auto&) {
        Reply<v1::BrokerDescription>(*stream, DescribeTo(stream->identity));
      });
  methods[Method("Overview")] =
      Unary<v1::OverviewRequest>([this](const StreamPtr& stream, const auto&) {
        v1::PoolOverview overview = monitor_.OverviewFor(stream->identity, Now());
        *overview.mutable_users() = usage_.ReportTerm(stream->identity).users();
        *overview.mutable_lost_workers() = lost_workers_.List(Now());
        Reply<v1::PoolOverview>(*stream, overview);
      });
  methods[Method("Usage")] = Unary<v1::UsageRequest>([this](const StreamPtr& stream,
                                                            const auto& request) {
    core_.Settle(Now());
    Reply<v1::UsageReport>(
        *stream, usage_.Report(stream->identity, absl::FromUnixMicros(request.since_unix_us())));
  });
  methods[Method("ListDevices")] =
      Unary<v1::ListDevicesRequest>([this](const StreamPtr& stream, const auto& request) {
        absl::StatusOr<v1::DeviceList> list = SelectDevices(core_, request);
        if (list.ok()) {
          *list->mutable_lost() = lost_workers_.List(Now());
          list->set_worker_is_starting(HasWorkerWithoutDevice(core_));
        }
        Reply<v1::DeviceList>(*stream, list);
      });
  interceptor_.Wrap(methods);
}

absl::Time Leader::Turn() {
  const absl::Time next_for_requests = interceptor_.ServeQueuedRequests();
  now_ = Now();
  space_.ExpireLeases(now_);
  core_.Settle(now_);
  outputs_.Turn(now_);
  absl::Time next = ApplyRetention();
  absl::Time next_for_fits;
  absl::Time next_for_rails;
  absl::Time next_for_contexts;
  absl::Time next_for_tuples;
  absl::Time next_for_usage;
  do {
    core_.Settle(now_);
    tuner_.Turn();
    next_for_fits = fitter_.Turn(now_);
    next_for_rails = rail_service_.Turn(now_);
    next_for_contexts = context_service_.Turn(now_);
    next_for_tuples = tuple_service_.Advance(now_);
    next_for_usage = usage_.Turn(now_);
  } while (!core_.settled() || tuner_.has_work());
  next = std::min({next, next_for_requests, next_for_fits, next_for_rails, next_for_contexts,
                   next_for_tuples, next_for_usage, waiters_.Turn(now_), holders_.Turn(now_),
                   blob_collector_.Turn(now_), blobs_->Turn(now_), backups_.Turn(now_),
                   core_.scheduler().NextStep(), space_.NextExpiry(), interceptor_.Turn(now_)});
  return std::min(next, journal_.Pump(now_));
}

absl::Time Leader::ApplyRetention() {
  for (int count = 0; count < kMaxForgottenPerTurn; ++count) {
    std::optional<v1::Transaction> transaction = retention_.Step(now_);
    if (!transaction) return retention_.NextStep();
    core_.Commit(*std::move(transaction));
    core_.Settle(now_);
  }
  return now_;
}

}  // namespace encke::broker
