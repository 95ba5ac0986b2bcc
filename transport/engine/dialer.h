// Opens a link on each of a caller's paths to a node, and reopens failed links with backoff.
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

// One route from this host to a node: a rail and a pair of addresses.
struct Path {
  Transport transport;
  // The node's address, without a port.
  std::string address;
  // Starts to connect without blocking. The link becomes ready once it is connected.
  std::function<absl::StatusOr<std::unique_ptr<Link>>()> dial;
  // Empty if the routing table chooses the local address.
  std::string local_address;
};

class Dialer {
 public:
  // `hello` names the node and the session. `session` outlives the dialer.
  Dialer(std::vector<Path> paths, Frame::Hello hello, MultipathSession& session,
         SessionSettings settings);

  const Path& path(size_t index) const { return paths_[index]; }
  size_t size() const { return paths_.size(); }

  // Forgets earlier requests' failures. RDMA is slow to set up, so some requests do not dial it.
  void BeginRequest(bool with_rdma, absl::Time now);
  // Schedules a redial. A link that was lost between transfers is redialed without backoff.
  void OnLinkLost(size_t path, const absl::Status& why, bool in_transfer, absl::Time now);
  void Watch(Poller& poller);
  // Hands the links that the node has accepted to the session. Returns when to call again.
  absl::Time Step(absl::Time now);

  // Whether an RDMA path is still connecting, with no failure on record.
  bool ExpectsRdma() const;
  // Whether every path (or every RDMA path) has failed during the current request.
  bool AllFailed(bool rdma_only) const;
  // Whether a path that used to work now finds that the node is no longer at its address.
  bool NodeIsGone() const;
  // Describes the last failure of every path (or every RDMA path), for an error message.
  std::string Failures(bool rdma_only) const;

 private:
  static constexpr absl::Duration kLongestDelay = absl::Seconds(1);

  struct State {
    void BackOff(absl::Time now) {
      due = now + backoff.current();
      backoff.Next();
    }

    std::unique_ptr<Link> dialing;
    bool sent_hello = false;
    uint64_t epoch = 0;
    // While dialing, when the attempt times out. Otherwise, when the next attempt starts.
    absl::Time due = absl::InfinitePast();
    Backoff backoff{absl::Milliseconds(50), kLongestDelay};
    int timeouts_in_a_row = 0;
    // The path failed, as opposed to being closed by either end. Its recovery will be logged.
    bool broken = false;
    std::optional<absl::Time> last_connected;
    absl::Status failure;
    bool failed_in_request = false;
  };

  // Returns when the relays are wanted, if no direct path has come up by then.
  absl::Time UpdateRelaysWanted(absl::Time now);
  bool IsWanted(size_t index) const;
  absl::Duration TimeoutFor(size_t index) const;
  absl::Status Advance(size_t index, absl::Time now);
  void FailAttempt(size_t index, const absl::Status& why, absl::Time now);

  const std::vector<Path> paths_;
  const Frame::Hello hello_;
  MultipathSession& session_;
  const SessionSettings settings_;
  std::vector<State> states_;
  bool with_rdma_ = false;
  // Since when no direct path has worked.
  std::optional<absl::Time> stranded_since_;
  bool relays_wanted_ = false;
};

}  // namespace encke::transport
