#include "broker/access/user_quotas.h"

#include <algorithm>

#include "base/saturating.h"
#include "base/status.h"
#include "broker/changes.h"
#include "broker/jobs/results.h"
#include "proto/schema.h"
#include "tuplespace/validation.h"

namespace encke::broker {
namespace {

// The user who is charged for the tuple, and the charge. The user is empty if nobody is charged.
std::pair<std::string, UserQuotas::Amounts> ChargeFor(const tuplespace::TuplePtr& charged) {
  const v1::Tuple& tuple = *charged;
  const absl::string_view type = tuple.type();
  if (!tuple.owner().empty()) return {tuple.owner(), {.space_bytes = tuplespace::Footprint(tuple)}};
  if (type == schema::kKernel) {
    return {schema::TextField(tuple, schema::kUserField),
            {.space_bytes = tuplespace::Footprint(tuple)}};
  }
  if (type == schema::kRequest) {
    UserQuotas::Amounts charge{.jobs = 1, .space_bytes = tuplespace::Footprint(tuple)};
    if (schema::HasField(tuple, schema::kStagedField)) {
      const auto& request = SharedBody<v1::Request>(charged);
      const OutputBytes outputs = OutputBytesOf(request.call());
      charge.output_bytes = request.detached() ? outputs.total() : 0;
      charge.due_small_bytes = outputs.small;
      charge.due_large_bytes = outputs.large;
    }
    return {schema::UserOf(tuple.key()), charge};
  }
  if (type == schema::kBuffer) {
    const auto buffer = schema::Body<v1::Buffer>(tuple);
    const bool counts = buffer.held() && (buffer.made() || !buffer.has_failure());
    return {buffer.user(),
            {.space_bytes = tuplespace::Footprint(tuple),
             .buffer_bytes = counts ? buffer.array().size_bytes() : 0}};
  }
  if (type == schema::kRecipe) {
    return {schema::UserOf(tuple.key()), {.other_space_bytes = tuplespace::Footprint(tuple)}};
  }
  if (type == schema::kRetry) {
    return {schema::UserOf(tuple.key()), {.space_bytes = tuplespace::Footprint(tuple)}};
  }
  if (type != schema::kMove) return {};
  const auto move = schema::Body<v1::Move>(tuple);
  return {move.user(),
          {.space_bytes = tuplespace::Footprint(tuple),
           .buffer_bytes = move.done() ? 0 : move.array().size_bytes()}};
}

}  // namespace

UserQuotas::UserQuotas(Core& core, const Limits& limits)
    : space_(core.space()), limits_(limits), next_sequence_(space_.change_count()) {
  space_.Replay([this](const tuplespace::Change& change) { Count(change); });
  core.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
}

void UserQuotas::Observe(const tuplespace::Change& change) {
  if (change.sequence < next_sequence_) return;
  next_sequence_ = change.sequence + 1;
  Count(change);
}

void UserQuotas::Count(const tuplespace::Change& change) {
  if (!Written(change) && !Left(change)) return;
  const absl::string_view type = change.tuple->type();
  if (type == schema::kResult || type == schema::kReceipt) return CountResult(change);
  const auto [user, charge] = ChargeFor(change.tuple);
  if (!user.empty()) Charge(user, charge, Written(change));
}

void UserQuotas::CountResult(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const bool result = tuple.type() == schema::kResult;
  if (result && Written(change) && schema::HasField(tuple, schema::kStagedField)) {
    const auto& job = SharedBody<v1::Job>(change.tuple);
    if (!StaysUntilFetched(job)) return;
    const OutputBytes outputs = OutputBytesOf(job);
    const Amounts charge{
        .space_bytes = tuplespace::Footprint(tuple) - outputs.small,
        .output_bytes = outputs.total(),
        .other_space_bytes = space_.spilled_counts_toward_capacity() ? outputs.small : 0};
    Charge(schema::UserOf(tuple.key()), unfetched_[tuple.key()] = charge, true);
  } else if (result ? Left(change) : Written(change) && CompletionOf(tuple)) {
    const auto charged = unfetched_.extract(tuple.key());
    if (!charged.empty()) Charge(schema::UserOf(tuple.key()), charged.mapped(), false);
  }
}

void UserQuotas::Charge(const std::string& user, const Amounts& amounts, bool add) {
  for (Amounts* total : {&by_user_[user], &total_}) {
    for (const auto part :
         {&Amounts::jobs, &Amounts::space_bytes, &Amounts::buffer_bytes, &Amounts::output_bytes,
          &Amounts::due_small_bytes, &Amounts::due_large_bytes, &Amounts::other_space_bytes}) {
      total->*part = add ? total->*part + amounts.*part : total->*part - amounts.*part;
    }
  }
}

void UserQuotas::CatchUp() {
  const std::vector<tuplespace::Change>& pending = space_.pending_changes();
  const size_t unseen = std::min(pending.size(), space_.change_count() - next_sequence_);
  for (size_t i = pending.size() - unseen; i < pending.size(); ++i) Observe(pending[i]);
}

const UserQuotas::Amounts& UserQuotas::Total() {
  CatchUp();
  return total_;
}

const absl::flat_hash_map<std::string, UserQuotas::Amounts>& UserQuotas::ByUser() {
  CatchUp();
  return by_user_;
}

UserQuotas::Amounts UserQuotas::CostOf(const v1::Request& request) {
  Amounts cost{.jobs = 1, .space_bytes = request.ByteSizeLong()};
  if (request.detached()) {
    const OutputBytes outputs = OutputBytesOf(request.call());
    cost.output_bytes = outputs.total();
    cost.due_small_bytes = outputs.small;
  }
  for (const v1::Product& product : request.products()) {
    // Each size is capped so that the sum cannot overflow.
    cost.buffer_bytes += std::min<uint64_t>(
        request.call().bindings(product.position()).buffer().size_bytes(), INT64_MAX / 256);
  }
  return cost;
}

absl::Status UserQuotas::CheckQuota(const rpc::Identity& who, const Amounts& more) {
  if (!who.is_client()) return absl::OkStatus();
  CatchUp();
  const Amounts& used = by_user_[who.user];
  const auto check = [&](auto part, const Limit& limit, const char* what, const char* remedy) {
    if (more.*part == 0) return absl::OkStatus();
    return limit.Check(what, SaturatingAdd(used.*part, more.*part), remedy);
  };
  ENCKE_TRY(check(&Amounts::jobs, limits_.user_jobs, "your unfinished jobs would come to",
                  "let some finish, or cancel some"));
  ENCKE_TRY(check(&Amounts::buffer_bytes, limits_.user_buffer_bytes,
                  "your buffers in the pool would come to", "drop some"));
  ENCKE_TRY(check(&Amounts::output_bytes, limits_.user_buffer_bytes,
                  "the unfetched outputs of your detached jobs would come to",
                  "fetch some with `encke wait --out`, or free them with `encke forget`"));
  ENCKE_TRY(
      check(&Amounts::space_bytes, limits_.user_space_bytes,
            "your waiting jobs, unfetched results, kernels and tuples would come to",
            "let jobs finish, fetch results or free them with `encke forget`, or take tuples out"));
  return more.space_bytes == 0 ? absl::OkStatus() : CheckShareOfSpace(used, more);
}

// A space may be smaller than a user's limits, as a cluster's is.
absl::Status UserQuotas::CheckShareOfSpace(const Amounts& used, const Amounts& more) const {
  const auto due = [this](const Amounts& of) {
    return space_.spilled_counts_toward_capacity() ? of.due_small_bytes : 0;
  };
  const uint64_t own_bytes = used.space_bytes + used.other_space_bytes + due(used);
  const uint64_t capacity = space_.capacity_bytes();
  const uint64_t free_bytes = capacity - std::min(capacity, space_.bytes() + due(total_));
  const uint64_t share_bytes = (own_bytes + free_bytes) / 4 * 3;
  if (own_bytes + more.space_bytes + due(more) <= share_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "you would pass your share of the space, ", FormatBytes(share_bytes),
      ", which is three quarters of what is free or yours; let jobs finish, fetch results or free "
      "them with `encke forget`, drop buffers, or take tuples out"));
}

}  // namespace encke::broker
