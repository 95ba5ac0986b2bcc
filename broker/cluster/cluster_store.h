// The store that a cluster's broker serves to transfers. A put returns only once a second node has
// the buffer and its `mirror` tuple is durable. A get fetches the buffer if this disk lacks it.
#pragma once

#include <functional>

#include "broker/cluster/mirror_manager.h"

namespace encke::broker {

// UNAVAILABLE means that this broker does not lead, and ABORTED that the caller should try later.
class ClusterStore final : public transport::Store {
 public:
  ClusterStore(storage::DiskStore& disk, rpc::Loop& loop, bool no_rdma = false,
               bool trusts_fabric = false)
      : disk_(disk), loop_(loop), transfer_(disk, no_rdma, trusts_fabric) {}

  storage::DiskStore& disk() const { return disk_; }
  // For the loop's thread only. Null while this broker does not lead.
  void SetMirrors(MirrorManager* mirrors) { mirrors_ = mirrors; }
  MirrorManager* mirrors() const { return mirrors_; }
  // Ends the transfers to and from other nodes, for good.
  void Interrupt() { transfer_.Interrupt(); }

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override;
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& /*buffer*/) override {}

 private:
  class IncomingBuffer;

  // Runs ask(mirrors, answer) on the loop's thread, and blocks until it calls `answer`.
  template <typename T, typename Ask>
  absl::StatusOr<T> AskMirrors(const Ask& ask);
  absl::StatusOr<MirrorNodes> CandidatesFor(const std::string& buffer);
  // Copies the buffer to another node, then commits it locally, and then records both copies.
  absl::Status Replicate(const std::string& buffer, const BlobStore::Stored& stored,
                         const transport::Source& bytes,
                         const std::function<absl::Status()>& commit_locally);

  storage::DiskStore& disk_;
  rpc::Loop& loop_;
  MirrorManager* mirrors_ = nullptr;
  MirrorTransfer transfer_;
};

}  // namespace encke::broker
