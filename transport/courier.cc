#include "transport/courier.h"

#include <algorithm>

#include "base/status.h"
#include "transport/traffic.h"

namespace encke::transport {

std::unique_ptr<Peer> PeerCache::Take(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(idle_, [&](const auto& entry) { return entry.first == key; });
  if (found == idle_.end()) return nullptr;
  std::unique_ptr<Peer> peer = std::move(found->second);
  idle_.erase(found);
  return peer;
}

void PeerCache::Keep(const std::string& key, std::unique_ptr<Peer> peer) {
  constexpr size_t kMaxIdlePeers = 16;
  const std::lock_guard lock(mutex_);
  idle_.emplace_front(key, std::move(peer));
  if (idle_.size() > kMaxIdlePeers) idle_.pop_back();
}

absl::Status Courier::Visit(const v1::Endpoint& node,
                            const std::function<absl::Status(Peer&)>& use) {
  const std::string key = node.node() + (options_.rdma_only ? " by RDMA" : "");
  std::unique_ptr<Peer> peer = cache_.Take(key);
  if (peer == nullptr) {
    ENCKE_ASSIGN(Peer connected, Peer::Connect(node, options_));
    peer = std::make_unique<Peer>(std::move(connected));
  }
  std::unique_lock lock(mutex_);
  if (interrupted_) return absl::CancelledError("the transfer was interrupted");
  in_use_ = peer.get();
  lock.unlock();
  peer->OnProgress(on_progress_);
  absl::Status status = use(*peer);
  peer->OnProgress(nullptr);
  AddTraffic(peer->TakeTraffic(), traffic_);
  lock.lock();
  in_use_ = nullptr;
  if (status.ok() && !interrupted_) cache_.Keep(key, std::move(peer));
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

}  // namespace encke::transport
