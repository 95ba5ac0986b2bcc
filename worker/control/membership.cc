#include "worker/control/membership.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "encke/v1/broker.pb.h"
#include "proto/schema.h"
#include "rpc/status.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kMaxBackoff = absl::Seconds(1);
constexpr absl::Duration kMaxBackoffInCluster = absl::Milliseconds(250);
constexpr absl::Duration kJoinTimeout = absl::Seconds(20);
// A worker whose stream broke has this long to return before its jobs are moved.
constexpr absl::Duration kDisconnectGrace = absl::Seconds(2);
// Longer than the default lease, so that a dead worker with the same name has expired by then.
constexpr absl::Duration kNameTimeout = absl::Seconds(12);
// The broker decides how much each device holds. This only bounds the worker's memory.
constexpr uint32_t kCredits = 4096;

v1::SessionRequest RevokeRequest(uint64_t lease) {
  v1::SessionRequest request;
  request.mutable_lease()->set_lease(lease);
  request.mutable_lease()->set_revoke(true);
  return request;
}

}  // namespace

absl::StatusOr<std::string> LoadIdentity(const std::filesystem::path& state) {
  constexpr absl::string_view kFormat = "encke-worker 1 ";
  const std::filesystem::path file = state / "identity";
  if (std::error_code error; !std::filesystem::exists(file, error)) {
    ENCKE_TRY(WriteFileDurably(file, absl::StrCat(kFormat, RandomId(), "\n")));
  }
  ENCKE_ASSIGN(const std::string text, ReadFile(file, kKiB));
  absl::string_view identity = absl::StripAsciiWhitespace(text);
  if (absl::ConsumePrefix(&identity, kFormat) && CheckName("", identity).ok()) {
    return std::string(identity);
  }
  return absl::FailedPreconditionError(absl::StrCat(
      file.string(), " is damaged or from a newer release; remove it to join as a new worker"));
}

void Membership::Schedule(absl::Duration delay, std::function<void()> action) {
  scheduled_ = std::move(action);
  timer_.Set(After(delay));
}

void Membership::OpenSession(rpc::Connection& connection) {
  broker_.reached = reconnector_.address();
  parts_.session.Attach(
      connection.Open("encke.v1.TupleSpace.Session",
                      {.on_message = [this](const std::string& message) { Receive(message); },
                       .on_close = [this](const absl::Status& status) { Retry(status); }}));
  LookUpName();
}

BrokerSession::Callback Membership::OrRetry(BrokerSession::Callback step) {
  return [this, step = std::move(step)](const v1::SessionEvent& event) {
    if (leaving_) return;
    if (event.has_refusal()) return Retry(rpc::FromRefusal(event.refusal()));
    step(event);
  };
}

void Membership::LookUpName() {
  Schedule(kJoinTimeout, [this] { Retry(absl::DeadlineExceededError("it did not answer")); });
  v1::Transaction read;
  schema::AddRead(read, schema::kBroker, schema::kLeaderKey);
  schema::AddRead(read, schema::kWorker, options_.name).set_optional(true);
  const BrokerSession::Callback claim =
      OrRetry([this](const auto& event) { ClaimName(event.reply()); });
  parts_.session.Transact(std::move(read), [this, claim](const v1::SessionEvent& event) {
    // The broker refuses the read if a worker with another token has the name.
    if (leaving_ || !absl::IsAlreadyExists(rpc::FromRefusal(event.refusal()))) return claim(event);
    lease_ = 0;
    parts_.assignments.RecallAll();
    WaitForName();
  });
}

void Membership::ClaimName(const v1::TransactionReply& found) {
  if (found.results_size() != 2 || found.results(0).tuples().empty()) {
    return Retry(absl::InternalError("its answer makes no sense"));
  }
  const auto description = schema::Body<v1::BrokerDescription>(found.results(0).tuples(0));
  if (parts_.on_pool) {
    const auto& ids = description.pool_ids();
    const absl::Status recorded = parts_.on_pool({ids.begin(), ids.end()});
    if (!recorded.ok()) return parts_.on_fatal(recorded);
  }
  broker_.store = description.store();
  broker_.mirrored = description.mirrored();
  if (parts_.on_broker) {
    const absl::Status prepared = parts_.on_broker(broker_, *self_.mutable_endpoint());
    if (!prepared.ok()) return parts_.on_fatal(prepared);
  }
  const auto& workers = found.results(1).tuples();
  const bool ours =
      !workers.empty() && schema::Body<v1::Worker>(workers[0]).identity() == self_.identity();
  const bool resumed = ours && workers[0].lease() == lease_;
  if (!resumed) {
    lease_ = 0;
    parts_.assignments.RecallAll();
  }
  if (!workers.empty() && !ours) return WaitForName();
  name_taken_since_.reset();
  // The state folder is locked, so the process that had this lease is gone.
  if (ours && !resumed) parts_.session.Send(RevokeRequest(workers[0].lease()));
  parts_.session.Ask(LeaseRequest(), OrRetry([this, resumed](const auto& event) {
                       if (!resumed) lease_ = event.lease().lease();
                       Announce(resumed);
                     }));
}

void Membership::WaitForName() {
  if (!name_taken_since_) {
    Log("another worker is named ", options_.name, "; waiting to see whether it has died");
    name_taken_since_ = Now();
  }
  if (broker_.join_count == 0 && Now() - *name_taken_since_ > kNameTimeout) {
    return parts_.on_fatal(absl::AlreadyExistsError(absl::StrCat(
        "the pool has a worker named ", options_.name, " already; choose another --name")));
  }
  Schedule(absl::Milliseconds(250), [this] { LookUpName(); });
}

v1::SessionRequest Membership::LeaseRequest() const {
  v1::SessionRequest request;
  v1::LeaseRequest& lease = *request.mutable_lease();
  lease.set_lease(lease_);
  lease.set_ttl_seconds(absl::ToDoubleSeconds(options_.lease));
  lease.set_disconnect_grace_seconds(absl::ToDoubleSeconds(kDisconnectGrace));
  return request;
}

void Membership::Announce(bool resumed) {
  const auto take = [this](const v1::SessionEvent&) {
    // The take comes first, so that no assignment waits for it.
    v1::SessionRequest request;
    request.set_tag(BrokerSession::kTakeTag);
    *request.mutable_take()->mutable_template_() =
        schema::Where(schema::kAssignment, "worker", options_.name);
    request.mutable_take()->set_lease(lease_);
    request.mutable_take()->set_credits(kCredits);
    parts_.session.Send(std::move(request));
    parts_.announce(lease_);
  };
  if (resumed) return take({});
  v1::Transaction claim;
  schema::AddOut(claim, schema::kWorker, options_.name, self_).set_lease(lease_);
  parts_.session.Transact(std::move(claim), OrRetry(take));
}

void Membership::Receive(const std::string& message) {
  v1::SessionEvents batch;
  if (!batch.ParseFromString(message)) return Retry(absl::InternalError("it sent a bad message"));
  for (const v1::SessionEvent& event : batch.events()) {
    if (reconnector_.connection() == nullptr) return;
    Handle(event);
  }
}

void Membership::Handle(const v1::SessionEvent& event) {
  if (event.tag() > BrokerSession::kTakeTag && parts_.session.Answer(event)) return;
  if (leaving_) return;
  if (event.has_refusal()) {
    const absl::Status status = rpc::FromRefusal(event.refusal());
    // Writes about a job that has been recalled meanwhile are refused, which is expected.
    const bool stale = absl::IsFailedPrecondition(status) || absl::IsNotFound(status) ||
                       absl::IsPermissionDenied(status);
    if (event.tag() == BrokerSession::kTakeTag || !stale) Retry(status);
  } else if (event.has_reply()) {
    OnJoined();
  } else if (event.change().kind() != v1::Change::TAKEN) {
    parts_.assignments.Recall(event.change().tuple().id());
    parts_.on_recall();
  } else {
    Accept(event.change().tuple());
  }
}

void Membership::Accept(const v1::Tuple& tuple) {
  schema::Assignment assignment = schema::AssignmentIn(tuple);
  if (const auto* discard = std::get_if<v1::DiscardAssignment>(&assignment)) {
    parts_.on_discard(tuple, *discard);
  } else if (auto task = parts_.assignments.Receive(tuple, std::move(assignment))) {
    parts_.on_task(std::move(task));
  }
}

void Membership::OnJoined() {
  joined_ = true;
  logged_failure_ = false;
  reconnector_.brokers().NoteSuccess();
  ++broker_.join_count;
  parts_.session.SetBroker(broker_);
  parts_.assignments.Resume();
  Log("worker ", options_.name, " joined ", reconnector_.brokers().current().ToString());
  Renew();
  parts_.on_joined();
}

void Membership::Renew() {
  parts_.session.Send(LeaseRequest());
  Schedule(options_.lease / 3, [this] {
    // Not reset on joining, or the worker would hammer a broker that accepts and then drops it.
    reconnector_.ResetBackoff();
    Renew();
  });
}

void Membership::Retry(const absl::Status& why) {
  if (reconnector_.connection() == nullptr) return;
  reconnector_.Disconnect();
  parts_.assignments.Suspend();
  parts_.pause();
  parts_.session.Detach();
  const bool was_joined = std::exchange(joined_, false);
  if (leaving_) return;
  // If the worker had a lease, a denial only means that the lease ran out as it rejoined.
  if (absl::IsUnauthenticated(why) || (absl::IsPermissionDenied(why) && lease_ == 0)) {
    return parts_.on_fatal(Annotate(why, "the broker does not take this worker"));
  }
  if (!std::exchange(logged_failure_, true)) {
    Log(was_joined ? "lost the broker at " : "cannot join the broker at ",
        reconnector_.brokers().current().ToString(), " (", reconnector_.brokers().Explain(why),
        "); trying until it answers");
  }
  reconnector_.brokers().NoteFailure(why);
  timer_.Set(absl::InfiniteFuture());
  reconnector_.ConnectLater(broker_.mirrored ? kMaxBackoffInCluster : kMaxBackoff);
}

void Membership::AnnounceLeaving() {
  self_.set_leaving(true);
  if (!joined_) return;
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kWorker, options_.name, self_).set_lease(lease_);
  parts_.session.Write(std::move(transaction));
}

void Membership::Leave(std::function<void()> done) {
  if (std::exchange(leaving_, true)) return;
  if (!joined_) return done();
  Schedule(absl::Seconds(1), done);
  parts_.session.Ask(RevokeRequest(lease_), [done = std::move(done)](const auto&) { done(); });
}

}  // namespace encke::worker
