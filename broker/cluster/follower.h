// The methods of a broker that does not lead. It answers the reads that its replica can, and hands
// every other call on to the leader.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "broker/access/open_calls.h"
#include "rpc/connection.h"
#include "rpc/server.h"
#include "trust/authority.h"
#include "tuplespace/etcd/replica.h"

namespace encke::broker {

inline constexpr std::array kServices = {"encke.v1.Broker", "encke.v1.TupleSpace"};

// Used on the loop's thread. The handlers of its calls are destroyed before it is.
class Follower {
 public:
  // `authority` may be null.
  Follower(rpc::Loop& loop, etcd::Replica& replica, const rpc::Address& leader,
           const trust::Authority* authority, const Limits& limits);

  void AddMethods(rpc::Methods& methods);
  // Follows each burst of messages. Returns when it next wants to run.
  absl::Time Turn();

 private:
  // `from` is not read until `to` has sent its backlog.
  struct Stall {
    StreamPtr from;
    StreamPtr to;
    size_t bytes = 0;
  };

  void Forward(const StreamPtr& from, const StreamPtr& to, const std::string& message);
  // With the claim of the caller, which the leader checks.
  StreamPtr CallLeader(const std::string& method, const StreamPtr& caller);
  rpc::Acceptor Relaying(const std::string& method);
  // `answer` gives nothing where the leader may know better.
  template <typename Request, typename Answer>
  void AddRead(rpc::Methods& methods, const std::string& method, Answer answer);

  etcd::Replica& replica_;
  const trust::Authority* authority_;
  OpenCalls calls_;
  std::vector<Stall> stalls_;
  rpc::Connection leader_;
};

}  // namespace encke::broker
