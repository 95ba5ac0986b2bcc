// Copies buffers between this broker's disk and other nodes' mirror stores.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "storage/disk_store.h"
#include "transport/transfer_client.h"

namespace encke::broker {

// How far a node is from this broker.
enum class Distance { kSameProcess, kSameHost, kOtherHost };

// A broker or a worker.
struct MirrorNode {
  // As in v1::Mirror.
  std::string name;
  v1::Endpoint endpoint;
  Distance distance = Distance::kSameProcess;
};
using MirrorNodes = std::vector<MirrorNode>;

// Its calls block, and are safe from any thread.
class MirrorTransfer {
 public:
  using Stored = storage::DiskStore::Stored;

  MirrorTransfer(storage::DiskStore& disk, bool no_rdma, bool trusts_fabric)
      : disk_(disk), no_rdma_(no_rdma), trusts_fabric_(trusts_fabric) {}

  // Returns the name of the first candidate that accepts the bytes. ABORTED if none does.
  absl::StatusOr<std::string> SendToAny(const std::string& buffer, const Stored& stored,
                                        const transport::Source& bytes,
                                        const MirrorNodes& candidates);
  // Copies the buffer to this broker's disk.
  absl::Status Fetch(const std::string& buffer, const Stored& stored, const MirrorNode& from);
  absl::Status Probe(const std::string& buffer, const MirrorNode& node);
  void Release(const std::string& buffer, const MirrorNode& node);
  // Opens this broker's copy. NOT_FOUND also if its file has gone, or has proved damaged.
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> Open(const std::string& buffer);

  // Ends the calls in progress, and all later ones.
  void Interrupt() { stop_.request_stop(); }

 private:
  absl::Status WithPeer(const MirrorNode& node,
                        const std::function<absl::Status(transport::Peer&)>& use);

  storage::DiskStore& disk_;
  const bool no_rdma_;
  const bool trusts_fabric_;
  transport::PeerCache peers_;
  std::stop_source stop_;
};

}  // namespace encke::broker
