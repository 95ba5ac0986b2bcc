#include "broker/access/gate.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "broker/access/authentication.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr absl::Duration kBacklogCheckEvery = absl::Milliseconds(20);

}  // namespace

Gate::Gate(Core& core, Audit& audit, const trust::Authority* authority, const Limits& limits)
    : core_(core), audit_(audit), authority_(authority), limits_(limits) {
  core_.Subscribe([this](const tuplespace::Change& change) {
    if (change.tuple->type() == schema::kToken) next_token_check_ = absl::InfinitePast();
  });
}

void Gate::Cover(rpc::Methods& methods) {
  for (auto& entry : methods) {
    entry.second = [this, method = entry.first,
                    accept = std::move(entry.second)](const StreamPtr& stream) {
      const absl::StatusOr<rpc::Identity> caller = Admit(method, *stream, Now());
      if (!caller.ok()) {
        stream->Finish(caller.status());
        return rpc::Stream::Handlers();
      }
      rpc::Stream::Handlers handlers = accept(stream);
      if (authority_ != nullptr && caller->is_admin()) {
        RecordActions(method, *caller, stream, handlers);
      }
      Track(stream, handlers);
      return handlers;
    };
  }
}

absl::Status Gate::CheckMayActAs(const rpc::Identity& caller, const std::string& user) const {
  if (!caller.is_admin()) return absl::PermissionDeniedError("only an admin may act --as a user");
  ENCKE_TRY(CheckName("the user", user));
  if (authority_ == nullptr || user == schema::kDefaultUser ||
      !core_.space().Read(schema::Where(schema::kToken, schema::kUserField, user), 1).empty()) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("no user is named ", user, "; `encke token list` shows them"));
}

absl::StatusOr<rpc::Identity> Gate::Admit(const std::string& method, rpc::Stream& stream,
                                          absl::Time now) {
  ENCKE_ASSIGN(rpc::Identity caller, Authenticate(core_.space(), authority_, stream.origin, now));
  stream.identity = caller;
  if (const std::string& user = stream.origin.claim.as_user; !user.empty()) {
    ENCKE_TRY(CheckMayActAs(caller, user));
    stream.identity.user = user;
    if (user != schema::kDefaultUser) stream.identity.role = v1::Token::CLIENT;
  }
  ENCKE_TRY(CheckRole(stream.identity, method));
  if (stream.identity.is_client()) {
    const auto open = calls_.find(stream.identity.party());
    ENCKE_TRY(limits_.user_streams.Check("your open calls would come to",
                                         open == calls_.end() ? 1 : open->second.size() + 1,
                                         "let some end, or share one Run stream"));
  }
  return caller;
}

void Gate::RecordActions(const std::string& method, const rpc::Identity& admin,
                         const StreamPtr& stream, rpc::Stream::Handlers& handlers) {
  // Only the first message, since a stream of jobs may have millions.
  handlers.on_message = [=, this, heard = std::make_shared<bool>(false),
                         handle = std::move(handlers.on_message)](const std::string& request) {
    if (!std::exchange(*heard, true)) audit_.Note(admin, stream->origin, method, request);
    handle(request);
  };
}

void Gate::Track(const StreamPtr& stream, rpc::Stream::Handlers& handlers) {
  if (stream->identity.is_admin() && stream->identity.token.empty()) return;
  const uint64_t number = ++last_call_;
  const std::string party = stream->identity.party();
  calls_[party][number] = stream;
  CheckToken(*stream, Now());
  handlers.on_close = [this, party, number,
                       handle = std::move(handlers.on_close)](const absl::Status& status) {
    const auto calls = calls_.find(party);
    calls->second.erase(number);
    if (calls->second.empty()) calls_.erase(calls);
    if (handle) handle(status);
  };
}

void Gate::CheckToken(rpc::Stream& stream, absl::Time now) {
  const tuplespace::TuplePtr stored = core_.space().Find(schema::kToken, stream.identity.token);
  if (!stored) return;
  const auto token = schema::Body<v1::Token>(*stored);
  if (const absl::Status status = CheckStillGood(token, now); !status.ok()) {
    return stream.Abort(status);
  }
  next_token_check_ = std::min(next_token_check_, EndOf(token));
}

void Gate::DropSlowest(const Calls& calls) const {
  std::multimap<uint64_t, rpc::Stream*, std::greater<>> by_backlog;
  uint64_t total_bytes = 0;
  for (const auto& [number, stream] : calls) {
    const uint64_t bytes = stream->backlog_bytes() + stream->held_back_bytes;
    if (bytes > 0 && stream->identity.is_client())
      total_bytes += by_backlog.emplace(bytes, stream.get())->first;
  }
  for (const auto& [bytes, stream] : by_backlog) {
    const absl::Status status = limits_.user_unread_bytes.Check(
        "the answers that you have yet to read come to", total_bytes, "read faster");
    if (status.ok()) return;
    stream->Abort(status);
    total_bytes -= bytes;
  }
}

absl::Time Gate::Turn(absl::Time now) {
  if (now >= next_token_check_) {
    next_token_check_ = absl::InfiniteFuture();
    for (const auto& [party, calls] : calls_) {
      for (const auto& [number, stream] : calls) CheckToken(*stream, now);
    }
  }
  // Backlogs grow only in turns, so this needs none of its own.
  if (now >= next_backlog_check_) {
    next_backlog_check_ = now + kBacklogCheckEvery;
    for (const auto& [party, calls] : calls_) DropSlowest(calls);
  }
  return next_token_check_;
}

}  // namespace encke::broker
