// Publishes which buffers the worker has (`copy` tuples) and how fast it fetches (`link` tuples).
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/buffer_owners.h"
#include "encke/v1/job.pb.h"
#include "storage/buffer_cache.h"
#include "worker/control/broker_session.h"

namespace encke::worker {

// Thread-safe.
class CopyPublisher {
 public:
  CopyPublisher(std::string worker, BrokerSession& session, storage::BufferCache& cache,
                const BufferOwners& owners);

  // Writes all the tuples under `lease`, and then each change until Pause.
  void Announce(uint64_t lease);
  void Pause();

  // Publishes a buffer that is in the cache. `made_for` is the key of the task that put it there.
  void Publish(const std::string& name, const std::string& made_for);
  // Like Publish, but first writes a durable buffer to disk. The buffer is published even if that
  // fails, so that the broker will have it discarded.
  absl::Status PersistAndPublish(const std::string& name, const std::string& made_for,
                                 bool durable);
  // Tells the pool that a worker, this one or another, does not have these bytes after all.
  void Retract(const std::string& name, const std::string& worker);
  // Carries out a discard assignment. Buffers are freed only after their `copy` tuples are gone.
  void Discard(const v1::Tuple& tuple, const v1::DiscardAssignment& discard,
               std::function<void(const std::vector<std::string>&)> on_freed);
  bool empty() const;
  // How often Publish has been called.
  uint64_t published() const { return published_; }
  // Blocks while it writes to disk each buffer that is only in memory and that `wanted` accepts.
  void WriteToDisk(absl::FunctionRef<bool(const std::string&)> wanted);

  void RecordFetch(const std::string& from, uint64_t size_bytes, double seconds);

 private:
  void AddCopy(const std::string& name, const std::string& made_for, v1::Transaction& to) const;
  void WriteLink(const std::string& from);
  void Free(const std::string& name);

  const std::string worker_;
  BrokerSession& session_;
  storage::BufferCache& cache_;
  const BufferOwners& owners_;
  mutable std::mutex mutex_;
  // 0 while paused.
  uint64_t lease_ = 0;
  std::atomic<uint64_t> published_ = 0;
  std::map<std::string, std::string> made_for_;
  std::map<std::string, double> bytes_per_second_;
};

}  // namespace encke::worker
