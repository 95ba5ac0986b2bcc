#include "client/courier.h"

#include <algorithm>

#include "base/status.h"

namespace encke::client {

std::unique_ptr<transport::Peer> PeerCache::Take(const std::string& node) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(idle_, [&](const auto& entry) { return entry.first == node; });
  if (found == idle_.end()) return nullptr;
  std::unique_ptr<transport::Peer> peer = std::move(found->second);
  idle_.erase(found);
  return peer;
}

void PeerCache::Keep(const std::string& node, std::unique_ptr<transport::Peer> peer) {
  constexpr size_t kMaxIdlePeers = 16;
  const std::lock_guard lock(mutex_);
  idle_.emplace_front(node, std::move(peer));
  if (idle_.size() > kMaxIdlePeers) idle_.pop_back();
}

absl::Status Courier::Visit(const v1::Endpoint& node,
                            const std::function<absl::Status(transport::Peer&)>& use) {
  std::unique_ptr<transport::Peer> peer = cache_.Take(node.node());
  if (peer == nullptr) {
    ENCKE_ASSIGN(transport::Peer connected, transport::Peer::Connect(node, options_));
    peer = std::make_unique<transport::Peer>(std::move(connected));
  }
  std::unique_lock lock(mutex_);
  if (interrupted_) return absl::CancelledError("the transfer was interrupted");
  in_use_ = peer.get();
  lock.unlock();
  absl::Status status = use(*peer);
  lock.lock();
  in_use_ = nullptr;
  if (status.ok() && !interrupted_) cache_.Keep(node.node(), std::move(peer));
  return status;
}

void Courier::Interrupt() {
  const std::lock_guard lock(mutex_);
  interrupted_ = true;
  if (in_use_ != nullptr) in_use_->Interrupt();
}

bool Courier::interrupted() const {
  const std::lock_guard lock(mutex_);
  return interrupted_;
}

}  // namespace encke::client
