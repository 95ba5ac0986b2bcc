// The methods of a broker that does not lead. It answers from its replica the reads that it can,
// and relays every other call to the leader.
#pragma once

#include <string>
#include <vector>

#include "broker/access/open_calls.h"
#include "rpc/connection.h"
#include "trust/authority.h"
#include "tuplespace/etcd/replica.h"

namespace encke::broker {

inline constexpr std::array kServices = {"encke.v1.Broker", "encke.v1.TupleSpace"};

// The handlers of its calls must be destroyed before it is.
class Follower {
 public:
  // `authority` may be null.
  Follower(rpc::Loop& loop, etcd::Replica& replica, const rpc::Address& leader,
           const trust::Authority* authority, const Limits& limits);

  void AddMethods(rpc::Methods& methods);
  // Call this at the end of each turn. Returns when it must next run.
  absl::Time Turn();

 private:
  // Backpressure: `from` is not read until the backlog of `to` has shrunk.
  struct Stall {
    StreamPtr from;
    StreamPtr to;
    size_t bytes = 0;
  };

  void Forward(const StreamPtr& from, const StreamPtr& to, const std::string& message);
  // Passes on the caller's credentials, which the leader checks.
  StreamPtr CallLeader(const std::string& method, const StreamPtr& caller);
  rpc::Stream::Handlers Relay(const std::string& method, const StreamPtr& caller);
  // Adds a method that `answer` serves from the replica, or the leader if `answer` gives nothing.
  template <typename Request, typename Answer>
  void AddRead(rpc::Methods& methods, const std::string& method, Answer answer);

  etcd::Replica& replica_;
  const trust::Authority* authority_;
  OpenCalls calls_;
  std::vector<Stall> stalls_;
  rpc::Connection leader_;
};

}  // namespace encke::broker
