// Opens a caller's links, and opens them again when they fail.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "transport/engine/multipath_session.h"

namespace encke::transport {

// One way to a node.
struct Path {
  Transport transport;
  // The node's, without a port.
  std::string address;
  // The link becomes ready once it is connected.
  std::function<absl::StatusOr<std::unique_ptr<Link>>()> dial;
  // This host's, unless the routing table chooses.
  std::string local_address;
};

class Dialer {
 public:
  // `hello` names the node and the session. `session` outlives the dialer.
  Dialer(std::vector<Path> paths, Frame::Hello hello, MultipathSession& session,
         SessionSettings settings);

  const Path& path(size_t index) const { return paths_[index]; }
  size_t size() const { return paths_.size(); }

  // Forgets the failures of earlier calls. RDMA is slow to set up, so some calls do without.
  void BeginCall(bool with_rdma, absl::Time now);
  // Paths that were lost between transfers are tried again as if for the first time.
  void Lost(size_t path, const absl::Status& why, bool in_transfer, absl::Time now);
  void Watch(Poller& poller);
  // Hands links that the node has welcomed to the session. Returns as MultipathSession::Turn does.
  absl::Time Turn(absl::Time now);

  // Whether an RDMA path that is not known to be bad is on its way up.
  bool ExpectsRdma() const;
  // Whether each path, or each RDMA path, has failed in this call.
  bool AllFailed(bool rdma_only) const;
  // Whether a path that used to work has found that the node is no longer there.
  bool NodeIsGone() const;
  // The last failure of each path, or each RDMA path.
  std::string Failures(bool rdma_only) const;

 private:
  static constexpr absl::Duration kLongestDelay = absl::Seconds(1);

  struct State {
    void BackOff(absl::Time now) {
      due = now + backoff.current();
      backoff.Next();
    }

    std::unique_ptr<Link> dialing;
    bool greeted = false;
    uint64_t epoch = 0;
    // When to give up dialing, or else when to begin.
    absl::Time due = absl::InfinitePast();
    Backoff backoff{absl::Milliseconds(50), kLongestDelay};
    // The attempts that have run out of time since the last link.
    int timeouts = 0;
    // The path has broken, as opposed to being closed by either end.
    bool missed = false;
    std::optional<absl::Time> last_joined;
    absl::Status failure;
    bool failed_in_call = false;
  };

  bool IsWanted(size_t index) const;
  absl::Duration TimeoutFor(size_t index) const;
  absl::Status Advance(size_t index, absl::Time now);
  void Failed(size_t index, const absl::Status& why, absl::Time now);

  const std::vector<Path> paths_;
  const Frame::Hello hello_;
  MultipathSession& session_;
  const SessionSettings settings_;
  std::vector<State> states_;
  bool with_rdma_ = false;
};

}  // namespace encke::transport
