#include "broker/retention.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "broker/changes.h"
#include "encke/v1/job.pb.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// What a tuple costs in memory beside its content.
constexpr uint64_t kTupleOverheadBytes = 512;
// A kernel that was prepared stays this long for its first job, or the shorter time if space is
// short. A client that is later than that sends the source again.
constexpr absl::Duration kIdleKernelLife = absl::Hours(1);
constexpr absl::Duration kIdleKernelLifeWhenFull = absl::Seconds(5);

uint64_t RecordBytes(const v1::Tuple& tuple) {
  return tuple.body().value().size() + kTupleOverheadBytes;
}

const std::string& KernelsOf(const v1::Tuple& tuple) {
  if (tuple.type() == schema::kKernel) return tuple.key();
  return std::ranges::find(tuple.fields(), schema::kKernelField, &v1::Field::name)->value().text();
}

}  // namespace

void Retention::Observe(const tuplespace::Change& change, absl::Time now) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() == schema::kModel && Written(change)) {
    models_[tuple.id()] = tuple.key();
    model_bytes_ += RecordBytes(tuple);
  } else if (tuple.type() == schema::kModel && Left(change)) {
    models_.erase(tuple.id());
    model_bytes_ -= RecordBytes(tuple);
  }
  const bool result = tuple.type() == schema::kResult;
  if (result && Written(change)) Shelve(tuple);
  if (result && Left(change)) Unshelve(tuple.id());
  if (result || tuple.type() == schema::kRequest || tuple.type() == schema::kRecipe ||
      tuple.type() == schema::kKernel) {
    for (const absl::string_view hash : absl::StrSplit(KernelsOf(tuple), ' ')) {
      ObserveKernelUse(std::string(hash), change, now);
    }
  }
}

void Retention::Shelve(const v1::Tuple& result) {
  const auto job = schema::Body<v1::Job>(result);
  Finished finished{.key = result.key(),
                    .when = absl::FromUnixMicros(job.finished_unix_us()),
                    .record_bytes = RecordBytes(result)};
  while (const auto decision = space_.Find(
             schema::kDecision, schema::DecisionKey(result.key(), finished.decisions + 1))) {
    ++finished.decisions;
    finished.record_bytes += RecordBytes(*decision);
  }
  for (const v1::Output& output : job.outputs()) {
    if (job.staged() && output.array().has_buffer()) {
      finished.buffer_bytes += output.array().size_bytes();
    }
  }
  if (finished.buffer_bytes > 0) with_buffers_.insert(result.id());
  buffer_bytes_ += finished.buffer_bytes;
  const bool lasting = job.kept().empty() ? job.staged() : !job.kept_for_client();
  Shelf& shelf = lasting || finished.buffer_bytes > 0 ? kept_ : shelves_[0];
  shelf.record_bytes += finished.record_bytes;
  shelf.jobs.emplace(result.id(), std::move(finished));
}

void Retention::Unshelve(uint64_t id) {
  for (Shelf& shelf : shelves_) {
    const auto found = shelf.jobs.find(id);
    if (found == shelf.jobs.end()) continue;
    shelf.record_bytes -= found->second.record_bytes;
    buffer_bytes_ -= found->second.buffer_bytes;
    with_buffers_.erase(id);
    shelf.jobs.erase(found);
  }
}

void Retention::ObserveKernelUse(const std::string& hash, const tuplespace::Change& change,
                                 absl::Time now) {
  KernelUse& use = kernels_[hash];
  if (use.jobs == 0) idle_kernels_.erase({use.idle_since, hash});
  if (change.tuple->type() == schema::kKernel) {
    kernel_bytes_ -= use.bytes;
    use.bytes = Written(change) ? RecordBytes(*change.tuple) : 0;
    kernel_bytes_ += use.bytes;
  } else if (Written(change)) {
    ++use.jobs;
  } else if (Left(change)) {
    --use.jobs;
  }
  if (use.jobs > 0) return;
  use.idle_since = now;
  if (use.bytes > 0) {
    idle_kernels_.emplace(now, hash);
  } else {
    kernels_.erase(hash);
  }
}

// Finished jobs must leave room for new ones.
uint64_t Retention::RecordLimit() const {
  return std::min(limits_.record_bytes, space_.capacity_bytes() / 2);
}

bool Retention::OverRecordLimit() const {
  return shelves_[0].record_bytes + shelves_[1].record_bytes + kernel_bytes_ > RecordLimit();
}

absl::Time Retention::NextKernelExpiry() const {
  if (idle_kernels_.empty()) return absl::InfiniteFuture();
  return idle_kernels_.begin()->first +
         (OverRecordLimit() ? kIdleKernelLifeWhenFull : kIdleKernelLife);
}

const Retention::Finished* Retention::Victim(absl::Time now) const {
  for (const Shelf& shelf : shelves_) {
    if (!shelf.jobs.empty() && shelf.jobs.begin()->second.when + limits_.age <= now) {
      return &shelf.jobs.begin()->second;
    }
  }
  if (buffer_bytes_ > limits_.buffer_bytes && with_buffers_.size() > 1) {
    return &kept_.jobs.at(*with_buffers_.begin());
  }
  // Idle kernels go first, and soon. They must not cost the results their place meanwhile.
  const uint64_t kernels = idle_kernels_.empty() ? kernel_bytes_ : 0;
  if (shelves_[0].record_bytes + shelves_[1].record_bytes + kernels <= RecordLimit()) {
    return nullptr;
  }
  const Shelf& larger = *std::ranges::max_element(shelves_, {}, [](const Shelf& shelf) {
    return shelf.jobs.size() > 1 ? shelf.record_bytes : 0;
  });
  return larger.jobs.size() > 1 ? &larger.jobs.begin()->second : nullptr;
}

void Retention::ReleaseKept(const std::string& key, v1::Transaction& transaction) const {
  const tuplespace::TuplePtr result = space_.Find(schema::kResult, key);
  if (!schema::HasField(*result, schema::kKeepsField)) return;
  const auto job = schema::Body<v1::Job>(*result);
  for (const v1::Output& kept : job.kept()) {
    const std::string buffer_key =
        schema::JobKey(key.substr(0, key.find('/')), kept.array().pooled());
    const tuplespace::TuplePtr tuple = space_.Find(schema::kBuffer, buffer_key);
    if (!tuple) continue;
    auto buffer = schema::Body<v1::Buffer>(*tuple);
    if (buffer.job() != job.id() || !buffer.holder().empty()) continue;
    buffer.set_held(false);
    schema::AddPut(transaction, schema::kBuffer, buffer_key, buffer);
  }
}

std::optional<v1::Transaction> Retention::Step(absl::Time now) const {
  v1::Transaction transaction;
  if (NextKernelExpiry() <= now) {
    schema::AddRemove(transaction, schema::kKernel, idle_kernels_.begin()->second);
    return transaction;
  }
  if (model_bytes_ > kMaxModelBytes) {
    schema::AddRemove(transaction, schema::kModel, models_.begin()->second);
    return transaction;
  }
  const Finished* victim = Victim(now);
  if (victim == nullptr) return std::nullopt;
  schema::AddRemove(transaction, schema::kResult, victim->key);
  ReleaseKept(victim->key, transaction);
  for (uint32_t number = 1; number <= victim->decisions; ++number) {
    schema::AddRemove(transaction, schema::kDecision, schema::DecisionKey(victim->key, number));
  }
  return transaction;
}

absl::Time Retention::NextStep() const {
  absl::Time next = NextKernelExpiry();
  for (const Shelf& shelf : shelves_) {
    if (!shelf.jobs.empty()) next = std::min(next, shelf.jobs.begin()->second.when + limits_.age);
  }
  return next;
}

}  // namespace encke::broker
