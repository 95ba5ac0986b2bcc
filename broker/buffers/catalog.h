// Indexes the tuples that say which pool buffers exist, where they are and how fast they move. A
// buffer's key is USER/ID. Its name identifies its bytes, and changes if it is recomputed.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "encke/v1/context.pb.h"
#include "encke/v1/job.pb.h"
#include "predictors/device_spec.h"
#include "trust/grants.h"
#include "tuplespace/space.h"

namespace encke::broker {

class BufferCatalog {
 public:
  using Keys = std::set<std::string>;
  using Index = absl::node_hash_map<std::string, Keys>;

  explicit BufferCatalog(std::string store_secret = {}) : store_secret_(std::move(store_secret)) {}

  void Observe(const tuplespace::Change& change);
  // A consumer is the key of a request or a move that needs the buffer.
  void AddConsumer(const std::string& key, const std::string& consumer) {
    consumers_[key].insert(consumer);
  }
  void RemoveConsumer(const std::string& key, const std::string& consumer);
  // The consumers of the buffers that have been marked dirty since the last call.
  Keys TakeDirtyConsumers();
  // The buffers that may have stopped being needed since the last call.
  Keys TakeMaybeUnneeded() { return std::exchange(maybe_unneeded_, {}); }
  void MarkDirty(const std::string& key) { dirty_buffers_.insert(key); }
  // Remembers that a buffer was dropped because its holder stayed silent. Old entries are evicted.
  void NoteAbandoned(const std::string& key);
  bool WasAbandoned(const std::string& key) const { return abandoned_.contains(key); }

  // Null if there is none.
  const v1::Buffer* Find(const std::string& key) const;
  const std::map<std::string, v1::Buffer>& buffers() const { return buffers_; }
  // The buffer whose bytes have this name. Null if there is none.
  const v1::Buffer* FindByName(const std::string& name) const;
  const Keys& ConsumersOf(const v1::Buffer& buffer) const;
  bool IsNeeded(const v1::Buffer& buffer) const;
  v1::Buffer::State StateOf(const v1::Buffer& buffer) const;
  // True in a cluster, where the broker's store keeps every durable buffer. A single broker's store
  // has only the buffers that were restored from a backup or saved from a drain.
  bool mirrored() const { return mirrored_; }
  bool IsInStore(const v1::Buffer& buffer) const {
    return in_store_.contains(buffer.array().buffer());
  }
  bool NeedsStoring(const v1::Buffer& buffer) const;
  // Returns the buffer with `state` and `workers` filled in.
  v1::Buffer Describe(const v1::Buffer& buffer) const;

  const std::map<std::string, v1::Worker>& workers() const { return workers_; }
  const Keys& WorkersWith(const v1::Buffer& buffer) const;
  // The worker is leaving, or an operator has drained it.
  bool IsDraining(const tuplespace::Space& space, const std::string& worker) const;
  // Whether the worker has the buffer, and has it on disk if the buffer is durable.
  bool IsSafeOn(const v1::Buffer& buffer, const std::string& worker) const;
  const Keys& NamesOn(const std::string& worker) const;

  // The time to fetch the buffer over the fastest link. 0 if `worker` already has it.
  double FetchSeconds(const v1::Buffer& buffer, const std::string& worker) const;
  // The time to move bytes between the worker and a client or the broker's store.
  double OutsideSeconds(uint64_t bytes, const std::string& worker) const;
  // The sources from which `worker` should fetch the buffer, fastest first, each with a grant.
  v1::BufferLocations Locate(const v1::Buffer& buffer, const std::string& worker) const;
  // Gives an assignment to `worker` the grants that its work needs in the broker's store.
  void GrantStore(const v1::Request& request, const std::string& worker,
                  v1::JobAssignment& assignment) const;
  void GrantStore(v1::MoveAssignment& assignment) const;
  void GrantStore(const std::string& worker, v1::ReservationAssignment& assignment) const;

 private:
  void ObserveRetry(const tuplespace::Change& change);
  using Grants = google::protobuf::RepeatedPtrField<v1::Grant>;

  void ObserveBuffer(const tuplespace::Change& change);
  void ObserveCopy(const tuplespace::Change& change);
  double BytesPerSecond(const std::string& from, const std::string& to) const;
  void AddGrant(trust::GrantSpec spec, const std::string& worker, Grants& to) const;

  const std::string store_secret_;
  // By worker: the id of the token with which it joined.
  absl::flat_hash_map<std::string, std::string> tokens_;
  std::map<std::string, v1::Buffer> buffers_;
  absl::flat_hash_map<std::string, std::string> key_by_name_;
  Index consumers_;
  // By buffer: how many jobs that may be retried take it.
  absl::flat_hash_map<std::string, int> retries_by_input_;
  Index workers_by_name_;
  Index names_by_worker_;
  bool mirrored_ = false;
  absl::flat_hash_set<std::string> in_store_;
  // The keys of the `copy` tuples whose bytes are on disk.
  Keys on_disk_;
  std::map<std::string, v1::Worker> workers_;
  absl::flat_hash_map<std::string, double> link_speeds_;
  // Stands in for an unmeasured worker's speed. A nominal speed would attract jobs for no reason.
  double latest_outside_speed_ = predictors::kClientBytesPerSecond;
  Keys dirty_buffers_;
  Keys maybe_unneeded_;
  Keys abandoned_;
  std::deque<Keys::iterator> abandoned_in_order_;
};

std::string KeyOf(const v1::Buffer& buffer);

}  // namespace encke::broker
