#include "broker/access/call_interceptor.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "broker/access/authentication.h"
#include "broker/store/tuples.h"

namespace encke::broker {
namespace {

// A journal that is too far behind refuses everyone's writes.
constexpr uint64_t kWrittenBetweenWaitsBytes = tuplespace::Journal::kMaxBacklogBytes / 4;

}  // namespace

CallInterceptor::CallInterceptor(Core& core, tuplespace::Journal& journal, AuditLog& audit,
                                 const trust::Authority* authority, const Limits& limits)
    : core_(core),
      journal_(journal),
      audit_(audit),
      authority_(authority),
      calls_(limits, OpenCalls::Batches::kSplit) {
  core_.Subscribe([this](const tuplespace::Change& change) {
    if (change.tuple->type() == schema::kToken) next_token_check_ = absl::InfinitePast();
  });
}

void CallInterceptor::Wrap(rpc::Methods& methods) {
  for (auto& entry : methods) {
    const std::string& method = entry.first;
    const auto serve = [this, method, accept = std::move(entry.second)](const StreamPtr& stream) {
      rpc::Stream::Handlers handlers = accept(stream);
      const rpc::Identity& who = stream->identity;
      if (authority_ != nullptr && (who.is_admin() || !stream->origin.claim.as_user.empty())) {
        const auto admin = Authenticate(core_.space(), authority_, stream->origin, Now());
        AuditFirstRequest(method, admin.value_or(who), stream, handlers);
      }
      if (who.is_client()) ThrottleWrites(who.user, handlers);
      AbortIfTokenEnded(*stream, Now());
      return handlers;
    };
    entry.second = calls_.WithLimits(
        method, std::bind_front(&CallInterceptor::Authorize, this, method), serve);
  }
}

absl::Status CallInterceptor::CheckMayActAs(const rpc::Identity& caller,
                                            const std::string& user) const {
  if (!caller.is_admin()) return absl::PermissionDeniedError("only an admin may act --as a user");
  ENCKE_TRY(CheckName("the user", user));
  if (authority_ == nullptr || user == schema::kDefaultUser ||
      !core_.space().Read(schema::Where(schema::kToken, schema::kUserField, user), 1).empty()) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("no user is named ", user, "; `encke token list` shows them"));
}

absl::Status CallInterceptor::Authorize(const std::string& method, rpc::Stream& stream) {
  ENCKE_ASSIGN(const rpc::Identity caller,
               Authenticate(core_.space(), authority_, stream.origin, Now()));
  stream.identity = caller;
  if (const std::string& user = stream.origin.claim.as_user; !user.empty()) {
    ENCKE_TRY(CheckMayActAs(caller, user));
    stream.identity.user = user;
    if (user != schema::kDefaultUser) stream.identity.role = v1::Token::CLIENT;
  }
  return CheckRole(stream.identity, method);
}

void CallInterceptor::AuditFirstRequest(const std::string& method, const rpc::Identity& admin,
                                        const StreamPtr& stream, rpc::Stream::Handlers& handlers) {
  // Only the first message is audited, since a stream of jobs may have millions.
  handlers.on_message = [=, this, audited = std::make_shared<bool>(false),
                         handle = std::move(handlers.on_message)](const std::string& request) {
    if (!std::exchange(*audited, true))
      audit_.RecordRequest(admin, stream->origin, method, request);
    handle(request);
  };
}

void CallInterceptor::ThrottleWrites(const std::string& client, rpc::Stream::Handlers& handlers) {
  handlers.on_message = [this, client,
                         handle = std::move(handlers.on_message)](const std::string& request) {
    const uint64_t before = core_.space().dirty_bytes();
    handle(request);
    const uint64_t after = core_.space().dirty_bytes();
    if (after <= before) return;
    written_bytes_[client] += after - before;
    if (written_bytes_[client] < kWrittenBetweenWaitsBytes) return;
    written_bytes_.erase(client);
    calls_.scheduler().SetSuspended(client, true);
    const auto resume = [this, client](const auto&... /*why*/) {
      calls_.scheduler().SetSuspended(client, false);
    };
    journal_.WhenDurable(resume, resume);
  };
}

void CallInterceptor::AbortIfTokenEnded(rpc::Stream& stream, absl::Time now) {
  if (stream.identity.token.empty()) return;
  const auto token = FindBody<v1::Token>(core_.space(), schema::kToken, stream.identity.token);
  if (!token) return;
  if (const absl::Status valid = CheckTokenValid(*token, now); !valid.ok())
    return stream.Abort(valid);
  next_token_check_ = std::min(next_token_check_, ValidUntil(*token));
}

absl::Time CallInterceptor::Turn(absl::Time now) {
  if (now >= next_token_check_) {
    next_token_check_ = absl::InfiniteFuture();
    calls_.ForEach([&](rpc::Stream& stream) { AbortIfTokenEnded(stream, now); });
  }
  return next_token_check_;
}

}  // namespace encke::broker
