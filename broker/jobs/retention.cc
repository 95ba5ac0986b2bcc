#include "broker/jobs/retention.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "broker/changes.h"
#include "broker/requests.h"
#include "encke/v1/context.pb.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// What a tuple costs in memory beside its content.
constexpr uint64_t kTupleOverheadBytes = 512;
// A kernel that was prepared stays this long for its first job, or the shorter time if space is
// short. A client that is later than that sends the source again.
constexpr absl::Duration kIdleKernelLife = absl::Hours(1);
constexpr absl::Duration kIdleKernelLifeWhenFull = absl::Seconds(5);
constexpr size_t kMaxEndedContexts = 1024;

uint64_t RecordBytes(const v1::Tuple& tuple) {
  return tuple.body().value().size() + kTupleOverheadBytes;
}

const std::string& KernelsOf(const v1::Tuple& tuple) {
  if (tuple.type() == schema::kKernel) return tuple.key();
  return std::ranges::find(tuple.fields(), schema::kKernelField, &v1::Field::name)->value().text();
}

}  // namespace

template <typename Change>
void Retention::Update(const std::string& key, Change change) {
  const auto found = finished_.find(key);
  if (found == finished_.end()) return;
  SetQueued(*found, false);
  change(found->second);
  SetQueued(*found, true);
}

void Retention::Observe(const tuplespace::Change& change, absl::Time now) {
  const v1::Tuple& tuple = *change.tuple;
  const absl::string_view type = tuple.type();
  const bool is_tuning = type == schema::kTuningModel;
  const bool is_model = is_tuning || type == schema::kModel;
  if (is_model && Written(change)) {
    models_[tuple.id()] = {is_tuning ? schema::kTuningModel : schema::kModel, tuple.key()};
    model_bytes_ += RecordBytes(tuple);
  } else if (is_model && Left(change)) {
    models_.erase(tuple.id());
    model_bytes_ -= RecordBytes(tuple);
  }
  if (type == schema::kBuffer) ObserveBuffer(change);
  if (type == schema::kContext) ObserveContext(change, now);
  if (type == schema::kReceipt && Written(change) && CompletionOf(tuple)) {
    Update(tuple.key(), [&](Finished& finished) {
      finished.fetched = true;
      finished.since = std::max(finished.since, *CompletionOf(tuple));
    });
  }
  const bool result = type == schema::kResult;
  if (result && Written(change)) AddResult(tuple, SharedBody<v1::Job>(change.tuple));
  if (result && Left(change)) RemoveResult(tuple.key());
  if (result || is_tuning || HoldsRequest(tuple) || type == schema::kKernel) {
    for (const absl::string_view hash : absl::StrSplit(KernelsOf(tuple), ' ')) {
      ObserveKernelUse(std::string(hash), change, now);
    }
  }
}

void Retention::AddResult(const v1::Tuple& result, const v1::Job& job) {
  Finished finished{.id = result.id(),
                    .since = absl::FromUnixMicros(job.finished_unix_us()),
                    .record_bytes = RecordBytes(result),
                    .outputs = OutputBytesOf(job),
                    .stays_until_fetched = StaysUntilFetched(job),
                    .keeps_buffers = kept_buffers_.contains(result.key())};
  for (uint32_t number = 1;; ++number) {
    const auto decision = space_.Find(schema::kDecision, schema::DecisionKey(result.key(), number));
    if (!decision) break;
    finished.record_bytes += RecordBytes(*decision);
  }
  finished.outlives_client =
      finished.outputs.large > 0 || (job.kept().empty() ? job.staged() : !job.kept_for_client());
  SetQueued(*finished_.emplace(result.key(), finished).first, true);
}

void Retention::RemoveResult(const std::string& key) {
  const auto found = finished_.find(key);
  SetQueued(*found, false);
  wanted_disk_bytes_ -= std::min(wanted_disk_bytes_, found->second.outputs.total());
  finished_.erase(found);
}

void Retention::ObserveBuffer(const tuplespace::Change& change) {
  if (!Written(change) && !Left(change)) return;
  const auto buffer = schema::Body<v1::Buffer>(*change.tuple);
  if (buffer.job().empty() || !buffer.made() || !buffer.held() || !buffer.holder().empty()) return;
  const std::string job = schema::JobKey(buffer.user(), buffer.job());
  const int count = kept_buffers_[job] += Written(change) ? 1 : -1;
  if (count == 0) kept_buffers_.erase(job);
  Update(job, [&](Finished& finished) { finished.keeps_buffers = count > 0; });
}

void Retention::ObserveContext(const tuplespace::Change& change, absl::Time now) {
  v1::Context context;
  if ((!Written(change) && !Left(change)) || !change.tuple->body().UnpackTo(&context)) return;
  for (const v1::ContextNeeds::KernelUse& use : context.request().needs().kernels()) {
    ObserveKernelUse(use.hash(), change, now);
  }
  if (context.closed_unix_us() == 0) return;
  const std::pair entry(absl::FromUnixMicros(context.closed_unix_us()), change.tuple->key());
  if (Written(change)) ended_contexts_.insert(entry);
  if (Left(change)) ended_contexts_.erase(entry);
}

absl::Time Retention::NextContextExpiry() const {
  if (ended_contexts_.empty()) return absl::InfiniteFuture();
  if (ended_contexts_.size() > kMaxEndedContexts) return absl::InfinitePast();
  return ended_contexts_.begin()->first + limits_.age;
}

void Retention::SetQueued(const Entry& entry, bool queued) {
  const Finished& job = entry.second;
  const auto set = [&](Queue& queue, uint64_t bytes) {
    const std::pair place(job.since, job.id);
    queue.bytes = queued ? queue.bytes + bytes : queue.bytes - bytes;
    if (queued) {
      queue.jobs.emplace(place, &entry);
    } else {
      queue.jobs.erase(place);
    }
  };
  if (job.keeps_buffers || (job.stays_until_fetched && !job.fetched)) return set(pinned_, 0);
  set(records_[job.outlives_client], job.record_bytes);
  if (job.outputs.large > 0) set(with_buffers_, job.outputs.large);
  if (job.fetched && job.outputs.total() > 0) set(fetched_, job.outputs.total());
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

// To leave room for new jobs, evictable records may use half of what other tuples leave free.
uint64_t Retention::RecordLimit() const {
  const uint64_t capacity = space_.capacity_bytes();
  const uint64_t rest = space_.bytes() - std::min(space_.bytes(), UnpinnedBytes() + kernel_bytes_);
  return std::min(limits_.record_bytes,
                  std::max(capacity / 16, (capacity - std::min(capacity, rest)) / 2));
}

absl::Time Retention::NextKernelExpiry() const {
  if (idle_kernels_.empty()) return absl::InfiniteFuture();
  const bool full = UnpinnedBytes() + kernel_bytes_ > RecordLimit();
  return idle_kernels_.begin()->first + (full ? kIdleKernelLifeWhenFull : kIdleKernelLife);
}

std::pair<absl::Time, const Retention::Entry*> Retention::NextExpiry() const {
  std::pair<absl::Time, const Entry*> next(absl::InfiniteFuture(), nullptr);
  for (const Queue* queue : {&records_[0], &records_[1], &pinned_}) {
    if (queue->jobs.empty()) continue;
    const absl::Time expiry =
        queue->oldest().second.since + (queue == &pinned_ ? limits_.pinned_age : limits_.age);
    if (expiry < next.first) next = {expiry, &queue->oldest()};
  }
  return next;
}

const Retention::Entry* Retention::Victim(absl::Time now) const {
  if (const auto [expiry, job] = NextExpiry(); expiry <= now) return job;
  if (wanted_disk_bytes_ > 0 && !fetched_.jobs.empty()) return &fetched_.oldest();
  if (with_buffers_.bytes > limits_.buffer_bytes && with_buffers_.jobs.size() > 1) {
    return &with_buffers_.oldest();
  }
  // Idle kernels will soon be removed, so no result is evicted for the kernels' bytes meanwhile.
  const uint64_t kernels = idle_kernels_.empty() ? kernel_bytes_ : 0;
  if (UnpinnedBytes() + kernels <= RecordLimit()) return nullptr;
  const Queue& larger = *std::ranges::max_element(
      records_, {}, [](const Queue& queue) { return queue.jobs.size() > 1 ? queue.bytes : 0; });
  return larger.jobs.size() > 1 ? &larger.oldest() : nullptr;
}

std::optional<v1::Transaction> Retention::Step(absl::Time now) const {
  v1::Transaction transaction;
  if (NextKernelExpiry() <= now) {
    schema::AddRemove(transaction, schema::kKernel, idle_kernels_.begin()->second);
    return transaction;
  }
  if (NextContextExpiry() <= now) {
    schema::AddRemove(transaction, schema::kContext, ended_contexts_.begin()->second);
    return transaction;
  }
  if (model_bytes_ > kMaxModelBytes) {
    const auto& [type, key] = models_.begin()->second;
    schema::AddRemove(transaction, type, key);
    return transaction;
  }
  const Entry* victim = Victim(now);
  return victim == nullptr ? std::nullopt : std::optional(ForgetTransaction(space_, victim->first));
}

absl::Time Retention::NextStep() const {
  return std::min({NextKernelExpiry(), NextContextExpiry(), NextExpiry().first});
}

}  // namespace encke::broker
