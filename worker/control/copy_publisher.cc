#include "worker/control/copy_publisher.h"

#include "base/log.h"
#include "base/units.h"
#include "proto/schema.h"

namespace encke::worker {
namespace {

constexpr int kCopiesPerWrite = 512;
constexpr size_t kMaxLinks = 1024;
// The time of a smaller fetch says more about latency than about speed.
constexpr uint64_t kMinTimedBytes = 1 * kMiB;
constexpr double kNewestWeight = 0.3;

}  // namespace

CopyPublisher::CopyPublisher(std::string worker, BrokerSession& session,
                             storage::BufferCache& cache, const BufferOwners& owners)
    : worker_(std::move(worker)), session_(session), cache_(cache), owners_(owners) {
  for (const std::string& name : cache_.List()) made_for_[name];
  cache_.OnDamage([this](const std::string& name) { Retract(name, worker_); });
}

void CopyPublisher::Announce(uint64_t lease) {
  const std::lock_guard lock(mutex_);
  lease_ = lease;
  v1::Transaction batch;
  for (const auto& [name, made_for] : made_for_) {
    AddCopy(name, made_for, batch);
    if (batch.operations_size() == kCopiesPerWrite) session_.Write(std::exchange(batch, {}));
  }
  if (!batch.operations().empty()) session_.Write(std::move(batch));
  for (const auto& [from, speed] : bytes_per_second_) WriteLink(from);
}

void CopyPublisher::Pause() {
  const std::lock_guard lock(mutex_);
  lease_ = 0;
}

void CopyPublisher::AddCopy(const std::string& name, const std::string& made_for,
                            v1::Transaction& to) const {
  v1::Copy copy;
  copy.set_name(name);
  copy.set_worker(worker_);
  copy.set_made_for(made_for);
  copy.set_on_disk(cache_.IsOnDisk(name));
  copy.set_foreign(owners_.IsForeign(name));
  schema::AddPut(to, schema::kCopy, schema::CopyKey(name, worker_), copy).set_lease(lease_);
}

void CopyPublisher::Publish(const std::string& name, const std::string& made_for) {
  const std::lock_guard lock(mutex_);
  made_for_[name] = made_for;
  ++published_;
  if (lease_ == 0) return;
  v1::Transaction transaction;
  AddCopy(name, made_for, transaction);
  // The tuple usually shares a message with the task's report.
  session_.WriteSoon(std::move(transaction));
}

absl::Status CopyPublisher::PersistAndPublish(const std::string& name, const std::string& made_for,
                                              bool durable) {
  absl::Status status = durable ? cache_.Persist(name) : absl::OkStatus();
  Publish(name, made_for);
  return status;
}

void CopyPublisher::Retract(const std::string& name, const std::string& worker) {
  if (worker == worker_) Free(name);
  v1::Transaction transaction;
  schema::AddRemove(transaction, schema::kCopy, schema::CopyKey(name, worker));
  session_.Write(std::move(transaction));
}

void CopyPublisher::Discard(const v1::Tuple& tuple, const v1::DiscardAssignment& discard,
                            std::function<void(const std::vector<std::string>&)> on_freed) {
  std::vector<std::string> names(discard.names().begin(), discard.names().end());
  v1::Transaction transaction;
  schema::AddSettle(transaction, tuple.id(), tuple.taken_by());
  for (const std::string& name : names) {
    schema::AddRemove(transaction, schema::kCopy, schema::CopyKey(name, worker_));
  }
  session_.Transact(std::move(transaction), [this, names = std::move(names),
                                             on_freed = std::move(on_freed)](const auto& event) {
    if (!event.has_reply()) return;
    for (const std::string& name : names) Free(name);
    on_freed(names);
  });
}

void CopyPublisher::Free(const std::string& name) {
  cache_.Drop(name);
  const std::lock_guard lock(mutex_);
  made_for_.erase(name);
}

bool CopyPublisher::empty() const {
  const std::lock_guard lock(mutex_);
  return made_for_.empty();
}

void CopyPublisher::WriteToDisk(absl::FunctionRef<bool(const std::string&)> wanted) {
  for (const std::string& name : cache_.List()) {
    const absl::Status status = wanted(name) ? cache_.Persist(name) : absl::OkStatus();
    if (!status.ok() && !absl::IsNotFound(status)) {
      return Log("cannot put its buffers on disk: ", status.message());
    }
  }
}

void CopyPublisher::RecordFetch(const std::string& from, uint64_t size_bytes, double seconds) {
  if (size_bytes < kMinTimedBytes || seconds <= 0) return;
  const double speed = static_cast<double>(size_bytes) / seconds;
  const std::lock_guard lock(mutex_);
  if (bytes_per_second_.size() == kMaxLinks && !bytes_per_second_.contains(from)) return;
  double& mean = bytes_per_second_.try_emplace(from, speed).first->second;
  // A moving average of the time per byte, which reacts quickly when a link slows down.
  mean = 1 / (kNewestWeight / speed + (1 - kNewestWeight) / mean);
  WriteLink(from);
}

void CopyPublisher::WriteLink(const std::string& from) {
  if (lease_ == 0) return;
  v1::Link link;
  link.set_from(from);
  link.set_to(worker_);
  link.set_bytes_per_second(bytes_per_second_.at(from));
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kLink, schema::LinkKey(from, worker_), link)
      .set_lease(lease_);
  session_.WriteSoon(std::move(transaction));
}

}  // namespace encke::worker
