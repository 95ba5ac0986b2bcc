#include "broker/cluster/mirror_manager.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "broker/changes.h"
#include "broker/store/tuples.h"

namespace encke::broker {
namespace {

// Time for a node to restart, before its copies are made again elsewhere.
constexpr absl::Duration kRestartGrace = absl::Seconds(5);
constexpr size_t kMaxMirrorCandidates = 4;
constexpr size_t kMaxChecks = 2;
// Beyond this many pending releases, copies are left for their own nodes to sweep.
constexpr size_t kMaxReleases = 65536;

std::string BrokerNode(const std::string& address) { return "broker " + address; }
std::string WorkerNode(const std::string& name) { return "worker " + name; }

Distance DistanceBetween(const v1::Endpoint& a, const v1::Endpoint& b) {
  if (a.process() == b.process()) return Distance::kSameProcess;
  return a.host() == b.host() ? Distance::kSameHost : Distance::kOtherHost;
}

Distance Farthest(const MirrorNodes& nodes) {
  if (nodes.empty()) return Distance::kSameProcess;
  return std::ranges::max_element(nodes, {}, &MirrorNode::distance)->distance;
}

}  // namespace

void CountMirrors(const tuplespace::Space& space, const tuplespace::Journal* journal,
                  v1::ClusterState& state) {
  std::set<std::string> present;
  for (const auto& broker : state.brokers()) present.insert(BrokerNode(broker.address()));
  for (const auto& worker : AllOfType(space, schema::kWorker))
    present.insert(WorkerNode(worker->key()));
  for (const tuplespace::TuplePtr& tuple : AllOfType(space, schema::kMirror)) {
    const size_t copies =
        std::ranges::count_if(schema::Body<v1::Mirror>(*tuple).nodes(),
                              [&](const auto& node) { return present.contains(node); });
    state.set_mirrored_buffers(state.mirrored_buffers() + 1);
    // The next leader would not know of a copy whose record has yet to reach etcd.
    const bool recorded = journal == nullptr || journal->IsDurable(tuple->id());
    if (copies < 2 || !recorded) state.set_exposed_buffers(state.exposed_buffers() + 1);
  }
}

MirrorManager::MirrorManager(storage::DiskStore& disk, rpc::Loop& loop, Core& core,
                             tuplespace::Journal& journal, const v1::ClusterState::Broker& self,
                             bool no_rdma)
    : BlobStore(disk),
      core_(core),
      journal_(journal),
      self_(BrokerNode(self.address())),
      own_endpoint_(self.store()),
      next_scan_(After(kRestartGrace)),
      transfer_(disk, no_rdma, self.store().trusted_fabric()),
      background_(loop, kMaxChecks + 1) {
  core_.Replay(schema::kWorker, [this](const tuplespace::Change& change) {
    const auto worker = schema::Body<v1::Worker>(*change.tuple);
    const std::string name = WorkerNode(change.tuple->key());
    if (Written(change)) SetNode(name, &worker.endpoint());
    if (Gone(change)) SetNode(name, nullptr);
  });
}

void MirrorManager::SetBrokers(const Brokers& brokers) {
  std::set<std::string> gone;
  for (const auto& [name, node] : nodes_) {
    if (name.starts_with(BrokerNode(""))) gone.insert(name);
  }
  for (const v1::ClusterState::Broker& broker : brokers) {
    const std::string name = BrokerNode(broker.address());
    gone.erase(name);
    if (name != self_) SetNode(name, &broker.store());
  }
  for (const std::string& name : gone) SetNode(name, nullptr);
}

void MirrorManager::SetNode(const std::string& name, const v1::Endpoint* endpoint) {
  const auto known = nodes_.find(name);
  if (endpoint == nullptr) {
    nodes_.erase(name);
  } else if (known == nodes_.end() || known->second.endpoint.node() != endpoint->node()) {
    nodes_[name] = {name, *endpoint, DistanceBetween(own_endpoint_, *endpoint)};
  } else {
    return;
  }
  if (changed_nodes_) changed_nodes_->insert(name);
  next_scan_ = std::min(next_scan_, After(kRestartGrace));
}

std::optional<v1::Mirror> MirrorManager::MirrorOf(const std::string& buffer) const {
  return FindBody<v1::Mirror>(core_.space(), schema::kMirror, buffer);
}

std::optional<BlobStore::Stored> MirrorManager::Find(const std::string& buffer) const {
  const std::optional<v1::Mirror> mirror = MirrorOf(buffer);
  return mirror ? Stored{mirror->size_bytes(), mirror->checksum()} : disk_.Find(buffer);
}

std::optional<BlobStore::Stored> MirrorManager::FindDurable(const std::string& buffer) const {
  const bool replicated =
      disk_.Find(buffer) && Farthest(NodesWith(buffer)) != Distance::kSameProcess;
  return replicated ? Find(buffer) : std::nullopt;
}

std::vector<std::string> MirrorManager::List() const {
  std::vector<std::string> buffers = disk_.List();
  for (const tuplespace::TuplePtr& tuple : AllOfType(core_.space(), schema::kMirror)) {
    if (!disk_.Find(tuple->key())) buffers.push_back(tuple->key());
  }
  return buffers;
}

void MirrorManager::Remove(const std::string& buffer) {
  disk_.Remove(buffer);
  if (!MirrorOf(buffer)) return;
  Release(buffer, NodesWith(buffer));
  RemoveTuple(core_, schema::kMirror, buffer);
}

void MirrorManager::Release(const std::string& buffer, const MirrorNodes& nodes) {
  if (releasing_ >= kMaxReleases) return;
  ++releasing_;
  background_.Run([=, this] {
    for (const MirrorNode& node : nodes) transfer_.Release(buffer, node);
    return [this, buffer] {
      --releasing_;
      // The buffer may have been put again meanwhile, and its new copy just deleted.
      if (MirrorOf(buffer)) to_check_.insert(buffer);
    };
  });
}

MirrorNodes MirrorManager::NodesWith(const std::string& buffer) const {
  MirrorNodes nodes;
  const v1::Mirror mirror = MirrorOf(buffer).value_or(v1::Mirror());
  for (const std::string& name : mirror.nodes()) {
    if (const auto node = nodes_.find(name); node != nodes_.end()) nodes.push_back(node->second);
  }
  return nodes;
}

// Prefers other hosts, and then brokers, since the next leader then has nothing to fetch. Ties are
// broken by a hash, which spreads buffers evenly.
absl::StatusOr<MirrorNodes> MirrorManager::CandidatesFor(const std::string& buffer) const {
  if (!journal_.health().ok()) return absl::AbortedError(journal_.health().message());
  std::vector<std::tuple<Distance, bool, uint64_t, std::string>> ranks;
  for (const auto& [name, node] : nodes_) {
    if (node.distance == Distance::kSameProcess) continue;
    ranks.emplace_back(node.distance, name.starts_with(BrokerNode("")), Checksum(buffer + name),
                       name);
  }
  std::ranges::sort(ranks, std::greater());
  ranks.resize(std::min(ranks.size(), kMaxMirrorCandidates));
  MirrorNodes candidates;
  for (const auto& rank : ranks) candidates.push_back(nodes_.at(std::get<std::string>(rank)));
  return candidates;
}

void MirrorManager::Record(const std::string& buffer, const Stored& stored, const std::string& node,
                           std::function<void()> on_durable) {
  v1::Mirror mirror = MirrorOf(buffer).value_or(v1::Mirror());
  mirror.set_size_bytes(stored.size_bytes);
  mirror.set_checksum(stored.checksum);
  for (const std::string& name : {self_, node}) {
    if (std::ranges::count(mirror.nodes(), name) == 0) mirror.add_nodes(name);
  }
  PutTuple(core_, schema::kMirror, buffer, mirror);
  if (!nodes_.contains(node)) to_check_.insert(buffer);
  journal_.WhenDurable(std::move(on_durable));
}

absl::Time MirrorManager::Turn(absl::Time now) {
  if (next_scan_ <= now) QueueChecks();
  while (checking_ < kMaxChecks && !to_check_.empty()) {
    Check(to_check_.extract(to_check_.begin()).value());
  }
  return next_scan_;
}

void MirrorManager::QueueChecks() {
  next_scan_ = absl::InfiniteFuture();
  to_check_.merge(std::exchange(under_replicated_, {}));
  const auto changed = std::exchange(changed_nodes_, std::set<std::string>());
  if (changed && changed->empty()) return;
  const Distance best = Farthest(CandidatesFor("").value_or(MirrorNodes()));
  for (const tuplespace::TuplePtr& tuple : AllOfType(core_.space(), schema::kMirror)) {
    if (!changed || Farthest(NodesWith(tuple->key())) < best ||
        std::ranges::any_of(schema::Body<v1::Mirror>(*tuple).nodes(),
                            [&](const auto& node) { return changed->contains(node); })) {
      to_check_.insert(tuple->key());
    }
  }
}

void MirrorManager::Check(const std::string& buffer) {
  const std::optional<v1::Mirror> mirror = MirrorOf(buffer);
  if (!mirror) return;
  ++checking_;
  background_.Run([this, buffer, stored = Stored{mirror->size_bytes(), mirror->checksum()},
                   nodes = NodesWith(buffer),
                   candidates = CandidatesFor(buffer).value_or(MirrorNodes())] {
    return [this, buffer, findings = Repair(buffer, stored, nodes, candidates)] {
      --checking_;
      ApplyFindings(buffer, findings);
    };
  });
}

MirrorManager::Findings MirrorManager::Repair(const std::string& buffer, const Stored& stored,
                                              const MirrorNodes& nodes, MirrorNodes candidates) {
  Findings findings;
  Distance farthest = Distance::kSameProcess;
  auto own = transfer_.Open(buffer);
  const auto note_copy = [&](const MirrorNode& node) {
    findings.having.insert(node.name);
    farthest = std::max(farthest, node.distance);
    if (!own.ok()) own = transfer_.Open(buffer);
  };
  for (const MirrorNode& node : nodes) {
    const absl::Status status =
        own.ok() ? transfer_.Probe(buffer, node) : transfer_.Fetch(buffer, stored, node);
    if (status.ok()) {
      note_copy(node);
    } else if (absl::IsNotFound(status) || absl::IsDataLoss(status)) {
      findings.lacking.insert(node.name);
      transfer_.Release(buffer, node);
    }
  }
  // An earlier leader may have made a copy, and died before it was recorded.
  for (const MirrorNode& node : candidates) {
    if (own.ok() || std::ranges::count(nodes, node.name, &MirrorNode::name) > 0) continue;
    if (transfer_.Fetch(buffer, stored, node).ok()) note_copy(node);
  }
  findings.replicated = own.ok() && farthest != Distance::kSameProcess;
  std::erase_if(candidates,
                [&](const MirrorNode& candidate) { return candidate.distance <= farthest; });
  if (own.ok()) {
    const auto node = transfer_.SendToAny(buffer, stored, (*own)->Whole(), candidates);
    if (node.ok()) findings.having.insert(*node);
    findings.replicated |= node.ok();
    findings.having.insert(self_);
  }
  if (absl::IsNotFound(own.status())) findings.lacking.insert(self_);
  return findings;
}

void MirrorManager::ApplyFindings(const std::string& buffer, const Findings& findings) {
  std::optional<v1::Mirror> mirror = MirrorOf(buffer);
  // The buffer was removed meanwhile. Any copy that the check made is an orphan, and will be swept.
  if (!mirror) return;
  const std::set<std::string> before(mirror->nodes().begin(), mirror->nodes().end());
  std::set<std::string> after = findings.having;
  for (const std::string& node : before) {
    // An absent node stays listed while the buffer lacks copies, since it may return with one.
    if (!findings.lacking.contains(node) && (!findings.replicated || nodes_.contains(node)))
      after.insert(node);
  }
  if (after.empty()) Log("every copy of buffer ", buffer, " is lost");
  if (after != before) {
    mirror->mutable_nodes()->Assign(after.begin(), after.end());
    after.empty() ? RemoveTuple(core_, schema::kMirror, buffer)
                  : PutTuple(core_, schema::kMirror, buffer, *mirror);
  }
  if (findings.replicated) return;
  under_replicated_.insert(buffer);
  next_scan_ = std::min(next_scan_, After(kRestartGrace));
}

}  // namespace encke::broker
