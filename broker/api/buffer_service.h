// The methods of encke.v1.Broker that put, copy, find, list and drop buffers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "broker/access/user_quotas.h"
#include "broker/api/holder_leases.h"
#include "broker/store/blob_collector.h"
#include "rpc/server.h"

namespace encke::broker {

class BufferService {
 public:
  struct Parts {
    Core& core;
    tuplespace::Journal& journal;
    HolderLeases& holders;
    BlobCollector& blob_collector;
    UserQuotas& quotas;
  };
  explicit BufferService(const Parts& parts);

  void AddMethods(rpc::Methods& methods);

 private:
  using Streams = std::vector<std::shared_ptr<rpc::Stream>>;

  // Returns the move's key.
  absl::StatusOr<std::string> BeginMove(const std::shared_ptr<rpc::Stream>& stream,
                                        const v1::Move& asked);
  void RemoveWaiter(const std::string& key, const std::shared_ptr<rpc::Stream>& stream);
  void Observe(const tuplespace::Change& change);
  void MarkObserved(const std::string& key);
  void Answer(const v1::Move& move, const Streams& streams);

  Parts parts_;
  // The calls that wait for each move.
  absl::flat_hash_map<std::string, Streams> waiting_;
};

}  // namespace encke::broker
