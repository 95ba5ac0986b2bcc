#include "client/internal/store_access.h"

#include "transport/paths.h"

namespace encke::client {

bool StoreAccess::OnConnected(const v1::BrokerDescription& broker, const rpc::Address& reached) {
  const std::lock_guard lock(mutex_);
  if (!broker_) buffer_prefix_ = broker.buffer_prefix();
  const bool moved = std::exchange(store_, broker.store()).node() != broker.store().node();
  broker_ = reached;
  for (const auto& [node, client] : in_progress_) {
    if (node != store_.node()) client->Interrupt();
  }
  return moved;
}

v1::Endpoint StoreAccess::endpoint() const {
  const std::lock_guard lock(mutex_);
  return store_;
}

void StoreAccess::set_endpoint(const v1::Endpoint& store) {
  const std::lock_guard lock(mutex_);
  store_ = store;
}

absl::StatusOr<v1::Endpoint> StoreAccess::Find() {
  ENCKE_ASSIGN(const auto broker,
               connection_.Invoke<v1::BrokerDescription>({"Describe"}, v1::DescribeRequest()));
  ENCKE_TRY(CheckReachable(broker.store()));
  return broker.store();
}

absl::Status StoreAccess::CheckReachable(const v1::Endpoint& store) const {
  if (!options_.tcp_only || !store.addresses().empty()) return absl::OkStatus();
  return Invalid("this broker serves buffers on no TCP port; leave out --tcp-only");
}

transport::PeerOptions StoreAccess::MakePeerOptions(bool rdma_only) const {
  const std::lock_guard lock(mutex_);
  return transport::WithBroker(
      {.tcp_only = options_.tcp_only, .rdma_only = rdma_only, .no_rdma = options_.no_rdma},
      broker_.value_or(rpc::Address()), store_);
}

transport::TransferClient StoreAccess::MakeTransferClient(bool rdma_only) {
  return {peers_, MakePeerOptions(rdma_only)};
}

absl::Status StoreAccess::WithStore(const UseStore& use, bool rdma_only) {
  constexpr int kMaxRetries = 4;
  ENCKE_ASSIGN(v1::Endpoint store, Find());
  for (int retries = 0;; ++retries) {
    transport::TransferClient client = MakeTransferClient(rdma_only);
    std::unique_lock lock(mutex_);
    const auto entry = in_progress_.emplace(store.node(), &client);
    lock.unlock();
    absl::Status status = use(client, store);
    lock.lock();
    in_progress_.erase(entry);
    const bool replaced = client.interrupted() && store_.node() != store.node();
    lock.unlock();
    if (status.ok() || (!replaced && !transport::IsUnreachable(status)) || retries == kMaxRetries) {
      return status;
    }
    const std::string failed = store.node();
    ENCKE_ASSIGN(store, Find());
    if (!replaced && store.node() == failed) return status;
  }
}

absl::Status PutIfAbsent(transport::TransferClient& client, const v1::Endpoint& store,
                         const std::string& buffer, const transport::Source& bytes) {
  return client.WithPeer(store, [&](transport::Peer& peer) {
    const absl::Status status = peer.Put(buffer, bytes).status();
    return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
  });
}

}  // namespace encke::client
