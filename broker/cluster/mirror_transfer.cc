#include "broker/cluster/mirror_transfer.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "storage/mirror_store.h"

namespace encke::broker {
namespace {

// So that several nodes can be tried within the patience of whoever is putting the buffer.
constexpr absl::Duration kHolderPatience = absl::Seconds(6);

}  // namespace

absl::Status Porter::Visit(const Holder& holder,
                           const std::function<absl::Status(transport::Peer&)>& use) {
  transport::Courier courier(
      peers_, {.no_rdma = no_rdma_, .trusts_fabric = trusts_fabric_, .patience = kHolderPatience});
  const std::stop_callback on_stop(stop_.get_token(), [&] { courier.Interrupt(); });
  return Annotate(courier.Visit(holder.endpoint, use), holder.name);
}

absl::StatusOr<std::string> Porter::Spread(const std::string& buffer, const Stored& stored,
                                           const transport::Source& bytes,
                                           const Holders& candidates) {
  const auto put = [&](transport::Peer& vault) {
    const absl::StatusOr<std::string> checksum = vault.Put(transport::VaultName(buffer), bytes);
    if (absl::IsAlreadyExists(checksum.status())) return absl::OkStatus();
    if (!checksum.ok() || *checksum == stored.checksum) return checksum.status();
    vault.Release(transport::VaultName(buffer)).IgnoreError();
    return absl::DataLossError("this broker's copy is damaged");
  };
  std::vector<std::string> refusals;
  for (const Holder& candidate : candidates) {
    const absl::Status status = Visit(candidate, put);
    if (status.ok()) return candidate.name;
    refusals.emplace_back(status.message());
  }
  return absl::AbortedError(
      absl::StrCat("a cluster keeps each large buffer on two nodes, and ",
                   refusals.empty() ? "this broker is alone; start another"
                                    : "no other takes it (" + absl::StrJoin(refusals, "; ") + ")"));
}

absl::Status Porter::Fetch(const std::string& buffer, const Stored& stored, const Holder& from) {
  const auto incoming = disk_.BeginPut(buffer, stored.size_bytes);
  absl::Status status = incoming.status();
  if (status.ok()) {
    const transport::FileRange file{(*incoming)->contents().fd, 0, stored.size_bytes};
    ENCKE_TRY(Visit(from, [&](transport::Peer& vault) {
      return vault.Get(transport::VaultName(buffer), file, stored.checksum);
    }));
    status = (*incoming)->Commit(stored.checksum);
  }
  // Another thread has fetched it. Any other failure here says nothing of the holder's copy.
  if (status.ok() || absl::IsAlreadyExists(status)) return absl::OkStatus();
  return absl::AbortedError(status.message());
}

absl::Status Porter::Probe(const std::string& buffer, const Holder& holder) {
  return Visit(holder, [&](transport::Peer& vault) {
    return vault.Read(transport::VaultName(buffer), 0, std::span<char>());
  });
}

void Porter::Release(const std::string& buffer, const Holder& holder) {
  // A node that is away finds out by itself, within an hour.
  Visit(holder, [&](transport::Peer& vault) {
    return vault.Release(transport::VaultName(buffer));
  }).IgnoreError();
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> Porter::Open(const std::string& buffer) {
  const bool listed = disk_.Find(buffer).has_value();
  auto own = disk_.BeginGet(buffer);
  if (listed && absl::IsNotFound(own.status())) disk_.Remove(buffer);
  if (absl::IsDataLoss(own.status())) return absl::NotFoundError(own.status().message());
  return own;
}

}  // namespace encke::broker
