#include "broker/access/usage.h"

#include <algorithm>

#include "base/status.h"
#include "broker/changes.h"
#include "proto/schema.h"
#include "tuplespace/validation.h"

namespace encke::broker {
namespace {

// Whose the tuple is, and what it counts for. An empty user is nobody.
std::pair<std::string, Usage::Amounts> ChargeFor(const v1::Tuple& tuple) {
  const std::string& type = tuple.type();
  if (!tuple.owner().empty()) return {tuple.owner(), {.space_bytes = tuplespace::Footprint(tuple)}};
  if (type == schema::kKernel) {
    return {schema::TextField(tuple, schema::kUserField),
            {.space_bytes = tuplespace::Footprint(tuple)}};
  }
  if (type == schema::kRequest) {
    return {schema::UserOf(tuple.key()), {.jobs = 1, .space_bytes = tuplespace::Footprint(tuple)}};
  }
  if (type == schema::kBuffer) {
    const auto buffer = schema::Body<v1::Buffer>(tuple);
    const bool counts = buffer.held() && (buffer.made() || !buffer.has_failure());
    return {buffer.user(),
            {.space_bytes = tuplespace::Footprint(tuple),
             .buffer_bytes = counts ? buffer.array().size_bytes() : 0}};
  }
  if (type != schema::kMove) return {};
  const auto move = schema::Body<v1::Move>(tuple);
  return {move.user(), {.buffer_bytes = move.done() ? 0 : move.array().size_bytes()}};
}

}  // namespace

Usage::Usage(Core& core, const Limits& limits)
    : space_(core.space()), limits_(limits), counted_(space_.change_count()) {
  space_.Replay([this](const tuplespace::Change& change) { Count(change); });
  core.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
}

void Usage::Observe(const tuplespace::Change& change) {
  if (change.sequence < counted_) return;
  counted_ = change.sequence + 1;
  Count(change);
}

void Usage::Count(const tuplespace::Change& change) {
  if (!Written(change) && !Left(change)) return;
  const auto [user, charge] = ChargeFor(*change.tuple);
  if (user.empty()) return;
  Amounts& total = by_user_[user];
  for (const auto part : {&Amounts::jobs, &Amounts::space_bytes, &Amounts::buffer_bytes}) {
    total.*part = Written(change) ? total.*part + charge.*part : total.*part - charge.*part;
  }
}

absl::Status Usage::CheckRoom(const rpc::Identity& who, const Amounts& more) {
  if (!who.is_client()) return absl::OkStatus();
  const std::vector<tuplespace::Change>& pending = space_.pending_changes();
  const size_t unseen = std::min(pending.size(), space_.change_count() - counted_);
  for (size_t i = pending.size() - unseen; i < pending.size(); ++i) Observe(pending[i]);

  const Amounts& has = by_user_[who.user];
  const auto check = [&](auto part, const Limit& limit, const char* what, const char* remedy) {
    if (more.*part == 0) return absl::OkStatus();
    return limit.Check(what, has.*part + std::min<uint64_t>(more.*part, INT64_MAX), remedy);
  };
  ENCKE_TRY(check(&Amounts::jobs, limits_.user_jobs, "your unfinished jobs would come to",
                  "let some finish, or cancel some"));
  ENCKE_TRY(check(&Amounts::buffer_bytes, limits_.user_buffer_bytes,
                  "your buffers in the pool would come to", "drop some"));
  return check(&Amounts::space_bytes, limits_.user_space_bytes,
               "your waiting jobs, kernels and tuples would come to",
               "let jobs finish, or take tuples out");
}

}  // namespace encke::broker
