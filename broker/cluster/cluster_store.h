// What a cluster's broker serves on the data path. A Put returns only once a second node has the
// buffer and the space says so, and a Get fetches what only other nodes have.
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
  // On the loop's thread. Null while this broker does not lead.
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

  // Has `ask` run on the loop's thread, and waits for what it passes to its second argument.
  template <typename T, typename Ask>
  absl::StatusOr<T> AskMirrors(const Ask& ask);
  absl::StatusOr<MirrorNodes> CandidatesFor(const std::string& buffer);
  // `keep` puts it on this disk, once another node has it.
  absl::Status Replicate(const std::string& buffer, const BlobStore::Stored& stored,
                         const transport::Source& bytes,
                         const std::function<absl::Status()>& commit_locally);

  storage::DiskStore& disk_;
  rpc::Loop& loop_;
  MirrorManager* mirrors_ = nullptr;
  MirrorTransfer transfer_;
};

}  // namespace encke::broker
