#include "broker/cluster/mirror_manager.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "broker/changes.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// Time for a node to restart, before its copies are made again elsewhere.
constexpr absl::Duration kReturnGrace = absl::Seconds(5);
constexpr size_t kMaxHoldersAsked = 4;
constexpr size_t kMaxChecks = 2;
// Past this, copies are left for their nodes to sweep.
constexpr size_t kMaxReleases = 65536;

std::string BrokerNode(const std::string& address) { return "broker " + address; }
std::string WorkerNode(const std::string& name) { return "worker " + name; }

std::vector<tuplespace::TuplePtr> AllOfType(const tuplespace::Space& space, const char* type) {
  v1::Template pattern;
  pattern.set_type(type);
  return space.Read(pattern, SIZE_MAX);
}

Distance DistanceBetween(const v1::Endpoint& a, const v1::Endpoint& b) {
  if (a.process() == b.process()) return Distance::kSameProcess;
  return a.host() == b.host() ? Distance::kSameHost : Distance::kOtherHost;
}

Distance Farthest(const MirrorNodes& holders) {
  if (holders.empty()) return Distance::kSameProcess;
  return std::ranges::max_element(holders, {}, &MirrorNode::distance)->distance;
}

template <typename Predicate>
size_t CountNodes(const v1::Mirror& mirror, Predicate predicate) {
  return std::count_if(mirror.nodes().begin(), mirror.nodes().end(), predicate);
}

}  // namespace

void CountMirrors(const tuplespace::Space& space, v1::ClusterState& state) {
  std::set<std::string> present;
  for (const auto& broker : state.brokers()) present.insert(BrokerNode(broker.address()));
  for (const auto& worker : AllOfType(space, schema::kWorker))
    present.insert(WorkerNode(worker->key()));
  for (const tuplespace::TuplePtr& tuple : AllOfType(space, schema::kMirror)) {
    const size_t copies = CountNodes(schema::Body<v1::Mirror>(*tuple),
                                     [&](const auto& node) { return present.contains(node); });
    state.set_mirrored_buffers(state.mirrored_buffers() + 1);
    if (copies < 2) state.set_exposed_buffers(state.exposed_buffers() + 1);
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
      next_doubt_(After(kReturnGrace)),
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
  next_doubt_ = std::min(next_doubt_, After(kReturnGrace));
}

std::optional<v1::Mirror> MirrorManager::MirrorOf(const std::string& buffer) const {
  const tuplespace::TuplePtr tuple = core_.space().Find(schema::kMirror, buffer);
  return tuple ? std::optional(schema::Body<v1::Mirror>(*tuple)) : std::nullopt;
}

std::optional<BlobStore::Stored> MirrorManager::Find(const std::string& buffer) const {
  const std::optional<v1::Mirror> mirror = MirrorOf(buffer);
  return mirror ? Stored{mirror->size_bytes(), mirror->checksum()} : disk_.Find(buffer);
}

std::optional<BlobStore::Stored> MirrorManager::FindSafe(const std::string& buffer) const {
  const bool safe = disk_.Find(buffer) && Farthest(NodesWith(buffer)) != Distance::kSameProcess;
  return safe ? Find(buffer) : std::nullopt;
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
  Write(buffer, {});
}

void MirrorManager::Release(const std::string& buffer, const MirrorNodes& holders) {
  if (releasing_ >= kMaxReleases) return;
  ++releasing_;
  background_.Run([=, this] {
    for (const MirrorNode& holder : holders) transfer_.Release(buffer, holder);
    return [this, buffer] {
      --releasing_;
      // It may have been put again meanwhile.
      if (MirrorOf(buffer)) doubtful_.insert(buffer);
    };
  });
}

MirrorNodes MirrorManager::NodesWith(const std::string& buffer) const {
  MirrorNodes holders;
  const v1::Mirror mirror = MirrorOf(buffer).value_or(v1::Mirror());
  for (const std::string& name : mirror.nodes()) {
    if (const auto node = nodes_.find(name); node != nodes_.end()) {
      holders.push_back(node->second);
    }
  }
  return holders;
}

// Other hosts first, and then brokers, since the next leader then needs to fetch nothing. Those
// that are alike take even shares.
absl::StatusOr<MirrorNodes> MirrorManager::CandidatesFor(const std::string& buffer) const {
  if (!journal_.health().ok()) return absl::AbortedError(journal_.health().message());
  std::vector<std::tuple<Distance, bool, uint64_t, std::string>> ranks;
  for (const auto& [name, node] : nodes_) {
    if (node.distance == Distance::kSameProcess) continue;
    ranks.emplace_back(node.distance, name.starts_with(BrokerNode("")), Checksum(buffer + name),
                       name);
  }
  std::ranges::sort(ranks, std::greater());
  ranks.resize(std::min(ranks.size(), kMaxHoldersAsked));
  MirrorNodes candidates;
  for (const auto& rank : ranks) candidates.push_back(nodes_.at(std::get<std::string>(rank)));
  return candidates;
}

// With no nodes, it removes the tuple.
void MirrorManager::Write(const std::string& buffer, const v1::Mirror& mirror) {
  v1::Transaction transaction;
  if (mirror.nodes().empty()) {
    schema::AddRemove(transaction, schema::kMirror, buffer);
  } else {
    schema::AddPut(transaction, schema::kMirror, buffer, mirror);
  }
  core_.Commit(std::move(transaction));
}

void MirrorManager::Record(const std::string& buffer, const Stored& stored, const std::string& node,
                           std::function<void()> on_durable) {
  v1::Mirror mirror = MirrorOf(buffer).value_or(v1::Mirror());
  mirror.set_size_bytes(stored.size_bytes);
  mirror.set_checksum(stored.checksum);
  for (const std::string& name : {self_, node}) {
    if (CountNodes(mirror, [&](const auto& listed) { return listed == name; }) == 0) {
      mirror.add_nodes(name);
    }
  }
  Write(buffer, mirror);
  if (!nodes_.contains(node)) doubtful_.insert(buffer);
  journal_.WhenDurable(std::move(on_durable));
}

absl::Time MirrorManager::Turn(absl::Time now) {
  if (next_doubt_ <= now) Doubt();
  while (checking_ < kMaxChecks && !doubtful_.empty()) {
    Check(doubtful_.extract(doubtful_.begin()).value());
  }
  return next_doubt_;
}

void MirrorManager::Doubt() {
  next_doubt_ = absl::InfiniteFuture();
  doubtful_.merge(std::exchange(exposed_, {}));
  const auto changed = std::exchange(changed_nodes_, std::set<std::string>());
  if (changed && changed->empty()) return;
  const Distance best = Farthest(CandidatesFor("").value_or(MirrorNodes()));
  for (const tuplespace::TuplePtr& tuple : AllOfType(core_.space(), schema::kMirror)) {
    if (!changed || Farthest(NodesWith(tuple->key())) < best ||
        CountNodes(schema::Body<v1::Mirror>(*tuple),
                   [&](const auto& node) { return changed->contains(node); }) > 0) {
      doubtful_.insert(tuple->key());
    }
  }
}

void MirrorManager::Check(const std::string& buffer) {
  const std::optional<v1::Mirror> mirror = MirrorOf(buffer);
  if (!mirror) return;
  ++checking_;
  background_.Run([this, buffer, stored = Stored{mirror->size_bytes(), mirror->checksum()},
                   holders = NodesWith(buffer),
                   candidates = CandidatesFor(buffer).value_or(MirrorNodes())] {
    return [this, buffer, findings = Repair(buffer, stored, holders, candidates)] {
      --checking_;
      Conclude(buffer, findings);
    };
  });
}

MirrorManager::Findings MirrorManager::Repair(const std::string& buffer, const Stored& stored,
                                              const MirrorNodes& holders, MirrorNodes candidates) {
  Findings findings;
  Distance farthest = Distance::kSameProcess;
  auto own = transfer_.Open(buffer);
  for (const MirrorNode& holder : holders) {
    const absl::Status status =
        own.ok() ? transfer_.Probe(buffer, holder) : transfer_.Fetch(buffer, stored, holder);
    if (status.ok()) {
      findings.having.insert(holder.name);
      farthest = std::max(farthest, holder.distance);
      if (!own.ok()) own = transfer_.Open(buffer);
    } else if (absl::IsNotFound(status) || absl::IsDataLoss(status)) {
      findings.lacking.insert(holder.name);
      transfer_.Release(buffer, holder);
    }
  }
  findings.safe = own.ok() && farthest != Distance::kSameProcess;
  std::erase_if(candidates,
                [&](const MirrorNode& candidate) { return candidate.distance <= farthest; });
  if (own.ok()) {
    const auto node = transfer_.Spread(buffer, stored, (*own)->Whole(), candidates);
    if (node.ok()) findings.having.insert(*node);
    findings.safe |= node.ok();
  }
  if (own.ok()) findings.having.insert(self_);
  if (absl::IsNotFound(own.status())) findings.lacking.insert(self_);
  return findings;
}

void MirrorManager::Conclude(const std::string& buffer, const Findings& findings) {
  std::optional<v1::Mirror> mirror = MirrorOf(buffer);
  // It was removed meanwhile. Any copy that the check has made is an orphan, and will be swept.
  if (!mirror) return;
  const std::set<std::string> before(mirror->nodes().begin(), mirror->nodes().end());
  std::set<std::string> after = findings.having;
  for (const std::string& node : before) {
    // One that is away may yet return with it.
    if (!findings.lacking.contains(node) && (!findings.safe || nodes_.contains(node)))
      after.insert(node);
  }
  if (after.empty()) Log("every copy of buffer ", buffer, " is lost");
  if (after != before) {
    mirror->mutable_nodes()->Assign(after.begin(), after.end());
    Write(buffer, *mirror);
  }
  if (findings.safe) return;
  exposed_.insert(buffer);
  next_doubt_ = std::min(next_doubt_, After(kReturnGrace));
}

}  // namespace encke::broker
