// Runs transfers over pooled connections, and lets another thread interrupt them.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "transport/peer.h"

namespace encke::transport {

// The most recently used idle connections. Thread-safe.
class PeerCache {
 public:
  // Removes and returns an idle connection, or null if there is none.
  std::unique_ptr<Peer> Take(const std::string& key);
  void Keep(const std::string& key, std::unique_ptr<Peer> peer);

 private:
  std::mutex mutex_;
  std::list<std::pair<std::string, std::unique_ptr<Peer>>> idle_;
};

// For one thread at a time, except for Interrupt.
class TransferClient {
 public:
  TransferClient(PeerCache& cache, PeerOptions options)
      : cache_(cache), options_(std::move(options)) {}

  // Calls `use` with a connection to the node.
  absl::Status WithPeer(const v1::Endpoint& node, const std::function<absl::Status(Peer&)>& use);

  // These two work like Peer's, across all calls of WithPeer.
  void OnProgress(std::function<void(uint64_t bytes)> callback) {
    on_progress_ = std::move(callback);
  }
  v1::Traffic TakeTraffic() { return std::exchange(traffic_, {}); }

  // Makes the current call of WithPeer, and every later one, fail.
  void Interrupt() { stop_.request_stop(); }
  bool interrupted() const { return stop_.stop_requested(); }

 private:
  PeerCache& cache_;
  const PeerOptions options_;
  std::function<void(uint64_t bytes)> on_progress_;
  v1::Traffic traffic_;
  std::stop_source stop_;
};

// Whether the node could not be reached, or stopped answering.
inline bool IsUnreachable(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

// Whether a cluster's store refused for now, because it lacks a second node or room in etcd.
inline bool IsPostponed(const absl::Status& status) { return absl::IsAborted(status); }

}  // namespace encke::transport
