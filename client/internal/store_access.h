// Tracks where the broker's store is, and makes the transfer clients that reach it and the workers.
#pragma once

#include "client/client.h"
#include "client/internal/broker_connection.h"
#include "transport/transfer_client.h"

namespace encke::client {

// Thread-safe. No other lock of the client's is taken while this one's is held.
class StoreAccess {
 public:
  StoreAccess(Options options, BrokerConnection& connection)
      : options_(std::move(options)), connection_(connection) {}

  // Interrupts any WithStore that is using another store. Returns whether the store has moved.
  bool OnConnected(const v1::BrokerDescription& broker, const rpc::Address& reached);

  // The prefix of the names of this user's buffers. The first connection sets it for good.
  const std::string& buffer_prefix() const { return buffer_prefix_; }
  // The last known location of the store.
  v1::Endpoint endpoint() const;
  void set_endpoint(const v1::Endpoint& store);
  // Asks the broker where its store is now.
  absl::StatusOr<v1::Endpoint> Find();
  // Fails if this client's options rule out every path to the store.
  absl::Status CheckReachable(const v1::Endpoint& store) const;

  transport::PeerOptions MakePeerOptions(bool rdma_only = false) const;
  transport::TransferClient MakeTransferClient(bool rdma_only = false);
  // Calls `use` with the store. If another broker takes over meanwhile, the old store may have
  // hung, so the transfer is interrupted and `use` is called again with the new store.
  using UseStore = std::function<absl::Status(transport::TransferClient&, const v1::Endpoint&)>;
  absl::Status WithStore(const UseStore& use, bool rdma_only = false);

 private:
  const Options options_;
  BrokerConnection& connection_;
  transport::PeerCache peers_;
  std::string buffer_prefix_;

  mutable std::mutex mutex_;
  v1::Endpoint store_;
  std::optional<rpc::Address> broker_;
  // The transfer client of each WithStore in progress, by the node of its store.
  std::multimap<std::string, transport::TransferClient*> in_progress_;
};

// Succeeds also if the store has a buffer of that name already.
absl::Status PutIfAbsent(transport::TransferClient& client, const v1::Endpoint& store,
                         const std::string& buffer, const transport::Source& bytes);

}  // namespace encke::client
