// The kernels that the broker has read, and the threads that run the reader on new ones.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "base/quota.h"
#include "broker/access/user_quotas.h"
#include "broker/store/blob_store.h"
#include "encke/v1/broker.pb.h"
#include "rpc/background.h"

namespace encke::broker {

// The signature of kernels::Read, for which the simulation has a substitute.
using KernelReader = std::function<absl::StatusOr<v1::Reading>(const v1::KernelSource&)>;

class KernelLibrary {
 public:
  using Callback = std::function<void(const absl::StatusOr<v1::PreparedKernel>&)>;

  // If `read` is null, the real reader is used.
  KernelLibrary(Core& core, rpc::Loop& loop, const BlobStore& store, UserQuotas& quotas,
                const Limits& limits, KernelReader read);

  // Calls back at once if the source is known or invalid, and otherwise once it has been read.
  // Until then `callback_bytes`, the memory that the callback holds, counts against the sender.
  void Prepare(const rpc::Identity& who, v1::KernelSource source, uint64_t callback_bytes,
               Callback callback);
  // The result lacks the program's text. Null if there is no such kernel.
  const v1::Reading* Find(const std::string& hash) const;

 private:
  struct PendingRead {
    std::string hash;
    v1::KernelSource source;
    rpc::Identity sender;
  };
  struct Waiting {
    Callback callback;
    Quota::Charge count;
    Quota::Charge bytes;
  };
  // One user's new kernels. Users share no reads, so one's queue or limit never holds up another.
  struct Queue {
    std::deque<PendingRead> unstarted;
    unsigned started = 0;
    // By hash.
    absl::flat_hash_map<std::string, std::vector<Waiting>> waiting;
  };

  void Observe(const tuplespace::Change& change);
  // Like Find, but null if an older revision of the reader made the reading.
  const v1::Reading* FindCurrent(const std::string& hash) const;
  void StartReads(Queue& queue);
  void FinishRead(PendingRead pending, absl::StatusOr<v1::Reading> reading);
  absl::StatusOr<v1::PreparedKernel> StoreKernel(PendingRead pending,
                                                 absl::StatusOr<v1::Reading> reading);

  Core& core_;
  const BlobStore& store_;
  UserQuotas& quotas_;
  const Limits& limits_;
  const KernelReader read_;
  absl::node_hash_map<std::string, v1::Reading> readings_;
  // By user.
  absl::node_hash_map<std::string, Queue> queues_;
  Quota waiting_count_;
  Quota waiting_bytes_;
  // There is one more thread than this, so that one user's slow sources leave one for the others.
  const unsigned readers_per_user_;
  rpc::Background readers_;
};

}  // namespace encke::broker
