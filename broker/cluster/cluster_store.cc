#include "broker/cluster/cluster_store.h"

#include <chrono>
#include <future>

#include "base/ids.h"
#include "base/status.h"
#include "storage/mirror_store.h"

namespace encke::broker {
namespace {

constexpr std::chrono::seconds kLoopTimeout(15);

}  // namespace

class ClusterStore::IncomingBuffer final : public transport::Incoming {
 public:
  IncomingBuffer(ClusterStore& store, std::string buffer, std::unique_ptr<Incoming> file)
      : store_(store), buffer_(std::move(buffer)), file_(std::move(file)) {}

  transport::Contents contents() const override { return file_->contents(); }

  absl::Status Commit(const std::string& checksum) override {
    return store_.Replicate(buffer_, {contents().size_bytes, checksum},
                            transport::ExtentOf<transport::Source>(contents()),
                            [&] { return file_->Commit(checksum); });
  }

 private:
  ClusterStore& store_;
  const std::string buffer_;
  const std::unique_ptr<Incoming> file_;
};

template <typename T, typename Ask>
absl::StatusOr<T> ClusterStore::AskMirrors(const Ask& ask) {
  auto promise = std::make_shared<std::promise<absl::StatusOr<T>>>();
  std::future<absl::StatusOr<T>> future = promise->get_future();
  loop_.Post([this, ask, promise = std::move(promise)] {
    if (mirrors_ == nullptr) return;
    ask(*mirrors_, [promise](absl::StatusOr<T> answer) { promise->set_value(std::move(answer)); });
  });
  if (future.wait_for(kLoopTimeout) != std::future_status::ready) {
    return absl::AbortedError("the broker cannot save its state just now");
  }
  try {
    return future.get();
  } catch (const std::future_error&) {
    return absl::UnavailableError("this broker does not lead");
  }
}

absl::StatusOr<MirrorNodes> ClusterStore::CandidatesFor(const std::string& buffer) {
  return AskMirrors<MirrorNodes>([buffer](MirrorManager& mirrors, const auto& answer) {
    answer(mirrors.CandidatesFor(buffer));
  });
}

absl::Status ClusterStore::Replicate(const std::string& buffer, const BlobStore::Stored& stored,
                                     const transport::Source& bytes,
                                     const std::function<absl::Status()>& commit_locally) {
  ENCKE_ASSIGN(const MirrorNodes candidates, CandidatesFor(buffer));
  ENCKE_ASSIGN(const std::string node, transfer_.SendToAny(buffer, stored, bytes, candidates));
  absl::Status committed = commit_locally();
  if (!absl::IsAlreadyExists(committed)) ENCKE_TRY(committed);
  const auto record = [=](MirrorManager& mirrors, const auto& answer) {
    mirrors.Record(buffer, stored, node, [answer] { answer(true); });
  };
  ENCKE_TRY(AskMirrors<bool>(record).status());
  return committed;
}

absl::StatusOr<std::unique_ptr<transport::Incoming>> ClusterStore::BeginPut(
    const std::string& buffer, uint64_t size_bytes) {
  ENCKE_TRY(CheckName("the name of its mirror", storage::MirrorName(buffer)));
  if (const auto own = transfer_.Open(buffer); own.ok()) {
    // The caller takes ALREADY_EXISTS to mean that its buffer is safe.
    return Replicate(buffer, {(*own)->contents().size_bytes, (*own)->checksum()}, (*own)->Whole(),
                     [] { return absl::AlreadyExistsError("the store has it already"); });
  }
  ENCKE_TRY(CandidatesFor(buffer).status());
  ENCKE_ASSIGN(std::unique_ptr<transport::Incoming> file, disk_.BeginPut(buffer, size_bytes));
  return std::make_unique<IncomingBuffer>(*this, buffer, std::move(file));
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> ClusterStore::BeginGet(
    const std::string& buffer) {
  auto own = transfer_.Open(buffer);
  if (!absl::IsNotFound(own.status())) return own;
  using Lookup = std::pair<std::optional<BlobStore::Stored>, MirrorNodes>;
  ENCKE_ASSIGN(const Lookup found,
               AskMirrors<Lookup>([buffer](MirrorManager& mirrors, const auto& answer) {
                 answer(Lookup(mirrors.Find(buffer), mirrors.NodesWith(buffer)));
               }));
  if (!found.first) return own;
  absl::Status failure = absl::UnavailableError("they are all away");
  size_t damaged = 0;
  for (const MirrorNode& node : found.second) {
    failure = transfer_.Fetch(buffer, *found.first, node);
    if (failure.ok()) return disk_.BeginGet(buffer);
    if (absl::IsDataLoss(failure)) ++damaged;
  }
  const std::string why = absl::StrCat("this broker has no copy (", own.status().message(),
                                       "), and no other node gives one: ", failure.message());
  // Waiting would mend nothing if every copy is damaged.
  return damaged > 0 && damaged == found.second.size() ? absl::DataLossError(why)
                                                       : absl::AbortedError(why);
}

}  // namespace encke::broker
