#include "broker/cluster/mirror_transfer.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "storage/mirror_store.h"

namespace encke::broker {
namespace {

// Short enough that several nodes can be tried before the sender of the buffer times out.
constexpr absl::Duration kMirrorNodeTimeout = absl::Seconds(6);

}  // namespace

absl::Status MirrorTransfer::WithPeer(const MirrorNode& node,
                                      const std::function<absl::Status(transport::Peer&)>& use) {
  transport::TransferClient transfers(
      peers_,
      {.no_rdma = no_rdma_, .trusts_fabric = trusts_fabric_, .timeout = kMirrorNodeTimeout});
  const std::stop_callback on_stop(stop_.get_token(), [&] { transfers.Interrupt(); });
  return Annotate(transfers.WithPeer(node.endpoint, use), node.name);
}

absl::StatusOr<std::string> MirrorTransfer::SendToAny(const std::string& buffer,
                                                      const Stored& stored,
                                                      const transport::Source& bytes,
                                                      const MirrorNodes& candidates) {
  const auto put = [&](transport::Peer& peer) {
    const absl::StatusOr<std::string> checksum = peer.Put(storage::MirrorName(buffer), bytes);
    if (absl::IsAlreadyExists(checksum.status())) return absl::OkStatus();
    if (!checksum.ok() || *checksum == stored.checksum) return checksum.status();
    peer.Release(storage::MirrorName(buffer)).IgnoreError();
    return absl::DataLossError("this broker's copy is damaged");
  };
  std::vector<std::string> refusals;
  for (const MirrorNode& candidate : candidates) {
    const absl::Status status = WithPeer(candidate, put);
    if (status.ok()) return candidate.name;
    refusals.emplace_back(status.message());
  }
  return absl::AbortedError(
      absl::StrCat("a cluster keeps each large buffer on two nodes, and ",
                   refusals.empty() ? "this broker is alone; start another"
                                    : "no other takes it (" + absl::StrJoin(refusals, "; ") + ")"));
}

absl::Status MirrorTransfer::Fetch(const std::string& buffer, const Stored& stored,
                                   const MirrorNode& from) {
  const auto incoming = disk_.BeginPut(buffer, stored.size_bytes);
  absl::Status status = incoming.status();
  if (status.ok()) {
    const transport::FileRange file{(*incoming)->contents().fd, 0, stored.size_bytes};
    ENCKE_TRY(WithPeer(from, [&](transport::Peer& peer) {
      return peer.Get(storage::MirrorName(buffer), file, stored.checksum);
    }));
    status = (*incoming)->Commit(stored.checksum);
  }
  // ALREADY_EXISTS means that another thread has fetched it. Other errors here are local, and must
  // not be taken for errors of the node's copy.
  if (status.ok() || absl::IsAlreadyExists(status)) return absl::OkStatus();
  return absl::AbortedError(status.message());
}

absl::Status MirrorTransfer::Probe(const std::string& buffer, const MirrorNode& node) {
  return WithPeer(node, [&](transport::Peer& peer) {
    return peer.Read(storage::MirrorName(buffer), 0, std::span<char>());
  });
}

void MirrorTransfer::Release(const std::string& buffer, const MirrorNode& node) {
  // A node that misses this deletes its copy as an orphan, after an hour.
  WithPeer(node, [&](transport::Peer& peer) {
    return peer.Release(storage::MirrorName(buffer));
  }).IgnoreError();
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> MirrorTransfer::Open(
    const std::string& buffer) {
  const bool listed = disk_.Find(buffer).has_value();
  auto own = disk_.BeginGet(buffer);
  if (listed && absl::IsNotFound(own.status())) disk_.Remove(buffer);
  if (absl::IsDataLoss(own.status())) return absl::NotFoundError(own.status().message());
  return own;
}

}  // namespace encke::broker
