#include "tuplespace/etcd/client.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/status.h"
#include "rpc/status.h"

namespace encke::etcd {
namespace {

// A partitioned member holds a call for seconds while the next would answer at once, so each try
// has a short timeout. It grows after each round in which a try timed out, in case etcd is just
// slow. The next call starts from the learned timeout, since it may have time for only one round.
constexpr absl::Duration kMinTryTimeout = absl::Milliseconds(700);
constexpr absl::Duration kMaxTryTimeout = absl::Seconds(3);
constexpr int kTryGrowth = 3;
constexpr absl::Duration kPauseAfterRound = absl::Milliseconds(100);

// The status to end the call with, or nothing if a retry may go better. It is never
// FAILED_PRECONDITION or DATA_LOSS, which would mean that the space is fenced or damaged.
std::optional<absl::Status> FinalStatus(const absl::Status& status) {
  const absl::string_view message = status.message();
  if (absl::StrContains(message, "database space exceeded")) {
    return absl::ResourceExhaustedError(
        "etcd is full; if that lasts, raise its --quota-backend-bytes or, if other applications "
        "use it too, turn on its --auto-compaction-retention and do as `encke cluster` says");
  }
  if (absl::StrContains(message, "request is too large")) {
    return absl::ResourceExhaustedError(
        "etcd refuses requests of 512 KiB; raise its "
        "--max-request-bytes to 1048576 or more");
  }
  if (absl::IsPermissionDenied(status) || absl::IsInvalidArgument(status) ||
      absl::IsUnauthenticated(status)) {
    return absl::PermissionDeniedError(absl::StrCat(
        "etcd refuses this broker (", message, "); give --etcd-cert a user with the root role"));
  }
  const bool answered = status.ok() || absl::IsNotFound(status) || absl::IsOutOfRange(status);
  return answered ? std::optional(status) : std::nullopt;
}

}  // namespace

std::string WhyUnanswered(const absl::Status& status) {
  const absl::string_view cause = rpc::CauseOf(status);
  // gRPC reports a failed TLS handshake in many ways, none of which names the handshake.
  const bool plain = absl::IsDeadlineExceeded(status) || absl::StrContains(cause, "refused") ||
                     absl::StrContains(status.message(), "etcdserver");
  return absl::StrCat(cause, plain ? "" : "; check the URL's scheme and the certificates");
}

Client::Client(std::vector<Member> members)
    : members_(std::move(members)), try_timeout_(kMinTryTimeout) {
  for (const Member& member : members_) channels_.emplace_back(member.address, member.channel);
}

absl::Status Client::CallMember(size_t index, const char* method, const Message& request,
                                Message& reply, absl::Duration timeout) {
  ENCKE_ASSIGN(const std::string bytes,
               channels_[index].Call(absl::StrCat("etcdserverpb.", method),
                                     request.SerializeAsString(), After(timeout)));
  return reply.ParseFromString(bytes) ? absl::OkStatus()
                                      : absl::UnavailableError("its reply is not etcd's");
}

absl::Status Client::Call(const char* method, const Message& request, Message& reply,
                          absl::Duration timeout) {
  const absl::Time deadline = After(timeout);
  absl::Duration limit = try_timeout_;
  bool timed_out = false;
  std::vector<std::string> failures(members_.size());
  for (size_t tries = 1; Now() < deadline; ++tries) {
    const absl::Time start = Now();
    const absl::Status status =
        CallMember(current_, method, request, reply, std::min(limit, deadline - start));
    if (interrupted_) return absl::CancelledError("the call to etcd was interrupted");
    if (const std::optional<absl::Status> result = FinalStatus(status)) {
      try_timeout_ = std::clamp(2 * (Now() - start), kMinTryTimeout, kMaxTryTimeout);
      return *result;
    }
    timed_out |= absl::IsDeadlineExceeded(status);
    if (Now() < deadline || failures[current_].empty()) {
      failures[current_] = absl::StrCat(members_[current_].url(), ": ", WhyUnanswered(status));
    }
    current_ = (current_ + 1) % members_.size();
    if (tries % members_.size() != 0) continue;
    if (std::exchange(timed_out, false)) limit *= kTryGrowth;
    try_timeout_ = std::min(limit, kMaxTryTimeout);
    PauseFor(kPauseAfterRound);
  }
  std::erase(failures, "");
  return absl::UnavailableError(
      absl::StrCat("etcd has no quorum or is out of reach (", absl::StrJoin(failures, ", "), ")"));
}

absl::StatusOr<api::TxnReply> Client::Transact(const api::Txn& txn, absl::Duration timeout) {
  api::TxnReply reply;
  ENCKE_TRY(Call("KV.Txn", txn, reply, timeout));
  if (reply.results_size() == (reply.succeeded() ? txn.then_size() : txn.otherwise_size())) {
    return reply;
  }
  return absl::UnavailableError("etcd's reply does not fit the request");
}

void Client::Interrupt() {
  interrupted_ = true;
  for (rpc::BlockingChannel& channel : channels_) channel.Interrupt();
}

}  // namespace encke::etcd
