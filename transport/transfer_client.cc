#include "transport/transfer_client.h"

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

absl::Status TransferClient::WithPeer(const v1::Endpoint& node,
                                      const std::function<absl::Status(Peer&)>& use) {
  const std::string key = absl::StrCat(node.node(), options_.rdma_only ? " by RDMA" : "",
                                       options_.trusts_fabric ? " trusted" : "");
  std::unique_ptr<Peer> peer = cache_.Take(key);
  if (peer == nullptr) {
    ENCKE_ASSIGN(Peer connected, Peer::Connect(node, options_, stop_.get_token()));
    peer = std::make_unique<Peer>(std::move(connected));
  }
  absl::Status status;
  {
    const std::stop_callback on_stop(stop_.get_token(), [&] { peer->Interrupt(); });
    if (interrupted()) return absl::CancelledError("the transfer was interrupted");
    peer->UseGrants(node);
    peer->OnProgress(on_progress_);
    status = use(*peer);
    peer->OnProgress(nullptr);
  }
  AddTraffic(peer->TakeTraffic(), traffic_);
  if (status.ok() && !interrupted()) cache_.Keep(key, std::move(peer));
  return status;
}

}  // namespace encke::transport
