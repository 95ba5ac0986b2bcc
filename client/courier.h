// Moves a job's buffers, over connections that are kept for the next job. Private to this folder.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "transport/peer.h"

namespace encke::client {

// The most recently used idle connections. Thread-safe.
class PeerCache {
 public:
  // Null if there is none.
  std::unique_ptr<transport::Peer> Take(const std::string& node);
  void Keep(const std::string& node, std::unique_ptr<transport::Peer> peer);

 private:
  std::mutex mutex_;
  std::list<std::pair<std::string, std::unique_ptr<transport::Peer>>> idle_;
};

// For one thread, but for Interrupt.
class Courier {
 public:
  Courier(PeerCache& cache, transport::PeerOptions options)
      : cache_(cache), options_(std::move(options)) {}

  // Calls `use` with a connection to the node.
  absl::Status Visit(const v1::Endpoint& node,
                     const std::function<absl::Status(transport::Peer&)>& use);

  // Makes the visit in progress, and every later one, fail.
  void Interrupt();
  bool interrupted() const;

 private:
  PeerCache& cache_;
  const transport::PeerOptions options_;
  mutable std::mutex mutex_;
  const transport::Peer* in_use_ = nullptr;
  bool interrupted_ = false;
};

// The node is out of reach, or stopped answering.
inline bool IsUnreachable(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace encke::client
