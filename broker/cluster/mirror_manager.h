// The leader's blob store in a cluster. Each buffer is on this broker's disk and on another node's,
// and a `mirror` tuple says where. Copies that are lost are replaced.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "broker/cluster/mirror_transfer.h"
#include "broker/scheduler/core.h"
#include "broker/store/blob_store.h"
#include "encke/v1/cluster.pb.h"
#include "rpc/background.h"
#include "tuplespace/journal.h"

namespace encke::broker {

using Brokers = std::vector<v1::ClusterState::Broker>;

// Sets how many buffers are mirrored, and how many of them are on fewer than two present nodes.
// `journal` is null in a follower, whose tuples all come from etcd.
void CountMirrors(const tuplespace::Space& space, const tuplespace::Journal* journal,
                  v1::ClusterState& state);

class MirrorManager final : public BlobStore {
 public:
  MirrorManager(storage::DiskStore& disk, rpc::Loop& loop, Core& core, tuplespace::Journal& journal,
                const v1::ClusterState::Broker& self, bool no_rdma);
  ~MirrorManager() override { transfer_.Interrupt(); }

  void SetBrokers(const Brokers& brokers);

  bool mirrored() const override { return true; }
  std::optional<Stored> Find(const std::string& buffer) const override;
  std::optional<Stored> FindDurable(const std::string& buffer) const override;
  std::vector<std::string> List() const override;
  void Remove(const std::string& buffer) override;
  absl::Time Turn(absl::Time now) override;

  // The other nodes that are present and have the buffer.
  MirrorNodes NodesWith(const std::string& buffer) const;
  // The nodes to try for a second copy, best first. ABORTED while the journal is failing.
  absl::StatusOr<MirrorNodes> CandidatesFor(const std::string& buffer) const;
  // Records that this broker and `node` have the buffer. Calls back once that is durable.
  void Record(const std::string& buffer, const Stored& stored, const std::string& node,
              std::function<void()> on_durable);

 private:
  // The nodes that have and that lack a buffer, after a check has tried to repair it.
  struct Findings {
    std::set<std::string> having;
    std::set<std::string> lacking;
    bool replicated = false;
  };

  std::optional<v1::Mirror> MirrorOf(const std::string& buffer) const;
  void SetNode(const std::string& name, const v1::Endpoint* endpoint);
  void QueueChecks();
  void Check(const std::string& buffer);
  // Probes the nodes, and replaces missing copies. It blocks, so it runs in the background.
  Findings Repair(const std::string& buffer, const Stored& stored, const MirrorNodes& nodes,
                  MirrorNodes candidates);
  void ApplyFindings(const std::string& buffer, const Findings& findings);
  void Release(const std::string& buffer, const MirrorNodes& nodes);

  Core& core_;
  tuplespace::Journal& journal_;
  const std::string self_;
  const v1::Endpoint own_endpoint_;
  // The other nodes that are present.
  std::map<std::string, MirrorNode> nodes_;

  // The next scan queues checks for the buffers of nodes that have come or gone, and for those that
  // could not be repaired. `changed_nodes_` is unset until the first scan, which queues them all.
  std::optional<std::set<std::string>> changed_nodes_;
  std::set<std::string> under_replicated_;
  absl::Time next_scan_;
  std::set<std::string> to_check_;
  size_t checking_ = 0;
  size_t releasing_ = 0;

  MirrorTransfer transfer_;
  rpc::Background background_;
};

}  // namespace encke::broker
