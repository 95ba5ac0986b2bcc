#include "worker/buffers/input_gatherer.h"

#include <algorithm>

#include "base/status.h"
#include "proto/failure.h"
#include "proto/schema.h"
#include "trust/grants.h"
#include "worker/buffers/broker_calls.h"

namespace encke::worker {
namespace {

using Origin = Input::Origin;
using ClaimResult = storage::BufferCache::Reservation::ClaimResult;

// How long an attempt waits for a client that is sending nothing.
constexpr absl::Duration kClientTimeout = absl::Seconds(30);
// A client is late once it has had the least time, and what a gigabit link needs for the bytes.
constexpr absl::Duration kLeastClientTime = absl::Milliseconds(50);
constexpr absl::Duration kMostClientTime = absl::Seconds(2);
constexpr double kUsualClientBytesPerSecond = 100e6;
// A slower transfer is more likely to show a suspended client than the link that all clients use.
constexpr double kLeastClientBytesPerSecond = 10e6;
// Whoever fills a place has deadlines of its own, which end sooner unless bytes are moving.
constexpr absl::Duration kFillerTimeout = absl::Hours(1);
// Time for the broker to learn that a worker has died, so that the next attempt looks elsewhere.
constexpr absl::Duration kSourceTimeout = absl::Seconds(3);
constexpr absl::Duration kSourcePause = absl::Milliseconds(500);

bool IsMissingOrDamaged(const absl::Status& status) {
  return absl::IsNotFound(status) || absl::IsDataLoss(status);
}

// Infinite if no client sends any of them.
absl::Duration TimeForClient(const std::vector<Input>& loads) {
  double bytes = 0;
  bool any = false;
  for (const Input& load : loads) {
    if (load.origin != Origin::kClient) continue;
    any = true;
    bytes += static_cast<double>(load.array().size_bytes());
  }
  if (!any) return absl::InfiniteDuration();
  return std::min(kLeastClientTime + absl::Seconds(bytes / kUsualClientBytesPerSecond),
                  kMostClientTime);
}

}  // namespace

bool InputGatherer::TryReserve() {
  may_wait_for_memory_ = std::ranges::count(loads(), Origin::kClient, &Input::origin) > 0 ||
                         absl::IsUnavailable(ReserveNow());
  return !may_wait_for_memory_;
}

std::optional<v1::Failure> InputGatherer::Gather() {
  while (!loads().empty()) {
    if (const absl::Status status = Reserve(); !status.ok()) {
      const auto kind = absl::IsUnavailable(status) ? v1::Failure::RECALLED : v1::Failure::LAUNCH;
      return schema::MakeFailure(kind, std::string(status.message()));
    }
    if (std::optional<v1::Failure> failure = FillOwn()) return failure;
    const absl::StatusOr<bool> whole = AwaitOthers();
    if (!whole.ok()) {
      return schema::MakeFailure(v1::Failure::TRANSFER, std::string(whole.status().message()));
    }
    if (*whole) break;
    places_.clear();
  }
  return std::nullopt;
}

void InputGatherer::TakeTransients() {
  for (size_t i = 0; i < places_.size(); ++i) {
    // One that another task is still filling is that task's to withdraw.
    if (loads()[i].is_transient() && places_[i].Claim() != ClaimResult::kClaimedByOther)
      places_[i].Withdraw();
  }
}

absl::Status InputGatherer::ReserveNow() {
  std::vector<storage::BufferCache::RegionRequest> wants;
  for (const Input& load : loads()) {
    wants.push_back({load.cache_name, load.array().size_bytes(), load.origin == Origin::kZeros});
  }
  ENCKE_ASSIGN(places_, path_.cache.Reserve(manifest_.user, wants));
  reserved_at_ = Now();
  if (!client_late_at_) client_late_at_ = reserved_at_ + TimeForClient(loads());
  return absl::OkStatus();
}

absl::Status InputGatherer::Reserve() {
  if (!places_.empty()) return absl::OkStatus();
  // The memory may have gone to a job that waits for the same device.
  if (!may_wait_for_memory_) return ReserveNow();
  absl::Status status;
  const auto settled = [&] { return !absl::IsUnavailable(status = ReserveNow()); };
  ENCKE_TRY(Annotate(path_.notifier.Await(task_, settled, After(manifest_.memory_timeout)),
                     "waiting for other jobs' memory"));
  return status;
}

absl::Status InputGatherer::AwaitBytes(const std::function<bool()>& ready, absl::Time deadline) {
  if (manifest_.on_client_late && client_late_at_ && *client_late_at_ < deadline) {
    absl::Status status = path_.notifier.Await(task_, ready, *client_late_at_);
    if (!absl::IsDeadlineExceeded(status)) return status;
    client_late_at_ = absl::InfiniteFuture();
    manifest_.on_client_late();
  }
  return path_.notifier.Await(task_, ready, deadline);
}

std::optional<v1::Failure> InputGatherer::FillOwn() {
  awaited_.clear();
  std::vector<size_t> from_client;
  for (size_t i = 0; i < loads().size(); ++i) {
    const Input& load = loads()[i];
    if (load.origin == Origin::kClient) {
      from_client.push_back(i);
    } else if (places_[i].Claim() != ClaimResult::kClaimed) {
      awaited_.push_back(i);
    } else if (const absl::Status status = Fill(load, *places_[i].region()); !status.ok()) {
      places_[i].Withdraw();
      // Another attempt may find another copy, but no other rail.
      const bool input = load.origin == Origin::kPool && !absl::IsFailedPrecondition(status);
      return schema::MakeFailure(
          input ? v1::Failure::INPUT : v1::Failure::TRANSFER,
          absl::StrCat("cannot fetch `", load.label, "` ", status.message()));
    } else if (load.origin == Origin::kPool && !load.cache_name.empty()) {
      places_[i].Filled(load.array().checksum());
      // The name has left the shelf if this worker's own copy proved damaged or missing.
      path_.cache.Keep(load.cache_name, places_[i].region(), load.array().checksum());
      path_.copies.Publish(load.cache_name, manifest_.key);
    } else {
      places_[i].Filled("");
    }
  }
  std::erase_if(from_client, [&](size_t i) {
    if (places_[i].Claim() == ClaimResult::kClaimed) return false;
    awaited_.push_back(i);
    return true;
  });
  const absl::Status status = ReceiveFromClient(from_client);
  for (const size_t i : from_client) {
    path_.memory.Drop(loads()[i].array().buffer());
    status.ok() ? places_[i].Filled("") : places_[i].Withdraw();
  }
  if (status.ok()) return std::nullopt;
  return schema::MakeFailure(v1::Failure::TRANSFER, std::string(status.message()));
}

absl::StatusOr<bool> InputGatherer::AwaitOthers() {
  for (const size_t i : awaited_) {
    ClaimResult turn = ClaimResult::kClaimedByOther;
    const auto settled = [&] {
      return (turn = places_[i].Claim()) != ClaimResult::kClaimedByOther;
    };
    ENCKE_TRY(Annotate(AwaitBytes(settled, After(kFillerTimeout)), "waiting for `",
                       loads()[i].label, "`"));
    if (turn != ClaimResult::kFilled) return false;
  }
  return true;
}

// An error says from where.
absl::Status InputGatherer::Fill(const Input& load, storage::Region& region) {
  if (load.origin == Origin::kPool) return FetchFromPool(load, region);
  if (load.origin == Origin::kMessage)
    std::ranges::copy(load.array().data(), region.bytes().begin());
  if (load.origin != Origin::kBroker) return absl::OkStatus();
  const absl::Time start = Now();
  absl::StatusOr<v1::Traffic> traffic = WithBrokerStore(path_, task_, [&](transport::Peer& store) {
    return TimedGet(store, schema::kOutside, load, region);
  });
  ENCKE_TRY(Annotate(traffic.status(), "from the broker"));
  NoteArrival(load, "the broker", *std::move(traffic), start);
  return absl::OkStatus();
}

absl::Status InputGatherer::FetchFromPool(const Input& load, storage::Region& region) {
  const std::string& name = load.array().buffer();
  if (load.cache_name.empty()) {
    const auto settled = [&] { return !path_.cache.IsBeingFilled(name); };
    ENCKE_TRY(Annotate(path_.notifier.Await(task_, settled, After(kFillerTimeout)), "in time"));
  }
  absl::Status status = path_.cache.CopyTo(name, region.bytes());
  if (status.ok()) return status;
  std::vector sources(load.locations.sources().begin(), load.locations.sources().end());
  const auto is_here = [&](const auto& source) { return source.worker() == path_.worker; };
  if (std::erase_if(sources, is_here) > 0 || !absl::IsNotFound(status)) {
    path_.copies.Retract(name, path_.worker);
  }
  status = Annotate(status, "from ", path_.worker);
  const absl::Time deadline = After(kSourceTimeout);
  while (!sources.empty()) {
    for (auto source = sources.begin(); source != sources.end();) {
      status = Annotate(FetchFrom(*source, load, region), "from ", source->worker());
      if (status.ok() || task_.recalled()) return status;
      if (IsMissingOrDamaged(status)) path_.copies.Retract(name, source->worker());
      source = transport::IsUnreachable(status) ? source + 1 : sources.erase(source);
    }
    if (sources.empty() || Now() > deadline) break;
    task_.Await([] { return false; }, After(kSourcePause)).IgnoreError();
  }
  return status;
}

absl::Status InputGatherer::FetchFrom(const v1::BufferLocations::Source& source, const Input& load,
                                      storage::Region& region) {
  transport::PeerOptions options = path_.peer_options;
  options.trusts_fabric = path_.session.trusts_fabric();
  options.rdma_only = manifest_.rdma_only;
  if (const auto broker = path_.session.broker()) options.default_host = broker->host;
  transport::TransferClient transfers(path_.peers, options);
  transfers.OnProgress(manifest_.on_progress);
  const auto on_recall = task_.OnRecall([&] { transfers.Interrupt(); });
  const absl::Time start = Now();
  const auto get = [&](transport::Peer& peer) {
    return TimedGet(peer, source.worker(), load, region);
  };
  ENCKE_TRY(transfers.WithPeer(source.endpoint(), get));
  NoteArrival(load, source.worker(), transfers.TakeTraffic(), start);
  return absl::OkStatus();
}

// Connecting is not part of the link's speed.
absl::Status InputGatherer::TimedGet(transport::Peer& peer, const std::string& from,
                                     const Input& load, storage::Region& region) const {
  const absl::Time start = Now();
  ENCKE_TRY(peer.Get(load.array().buffer(), region.registered(), load.array().checksum()));
  path_.copies.RecordFetch(from, region.bytes().size(), SecondsSince(start));
  return absl::OkStatus();
}

absl::Status InputGatherer::ReceiveFromClient(const std::vector<size_t>& loads) {
  using Arrival = storage::MemoryStore::Arrival;
  const absl::Time start = Now();
  const auto name = [&](size_t i) -> const std::string& {
    return manifest_.loads[i].array().buffer();
  };
  std::vector<trust::GrantSpec> grants;
  for (const size_t i : loads) {
    path_.memory.Expect(name(i), places_[i].region());
    grants.push_back({.buffer = name(i), .put = true});
  }
  const auto count = [&](Arrival arrival) {
    return static_cast<size_t>(std::ranges::count_if(
        loads, [&](size_t i) { return path_.memory.ArrivalOf(name(i)) == arrival; }));
  };
  const auto progress = [&] {
    return std::pair(count(Arrival::kComplete), count(Arrival::kMoving));
  };
  // A new broker may not have heard the question, nor one that has just ended the prefetch.
  const auto occasion = [&] {
    const auto task = path_.assignments.Find(manifest_.key);
    return std::pair(path_.session.broker().value_or(BrokerSession::Broker{}).visit,
                     task ? task->id : 0);
  };
  std::pair<uint64_t, uint64_t> asked;
  for (auto before = progress(); before.first < loads.size(); before = progress()) {
    if (const auto now = occasion(); std::exchange(asked, now) != now) {
      v1::Transfer question = manifest_.question;
      *question.mutable_to() = trust::WithGrants(path_.endpoint, grants);
      if (now.first != 0) WriteTransfer(path_, manifest_.key, question);
    }
    absl::Status status = AwaitBytes([&] { return asked != occasion() || before != progress(); },
                                     After(kClientTimeout));
    if (absl::IsCancelled(status)) return status;
    // A buffer on the move has the transport's own deadline.
    if (!status.ok() && before.second == 0) {
      return absl::UnavailableError("the client did not send the job's large inputs");
    }
  }
  uint64_t bytes = 0;
  for (const size_t i : loads) {
    NoteArrival(manifest_.loads[i], "the client", path_.memory.TrafficOf(name(i)), start);
    bytes += manifest_.loads[i].array().size_bytes();
  }
  path_.copies.RecordFetch(
      schema::kOutside, bytes,
      std::min(SecondsSince(start), static_cast<double>(bytes) / kLeastClientBytesPerSecond));
  return absl::OkStatus();
}

void InputGatherer::NoteArrival(const Input& load, const std::string& from, v1::Traffic traffic,
                                absl::Time start) const {
  v1::Arrival arrival;
  arrival.set_argument(load.label);
  arrival.set_from(from);
  *arrival.mutable_traffic() = std::move(traffic);
  arrival.set_seconds(SecondsSince(start));
  manifest_.on_arrival(std::move(arrival));
}

}  // namespace encke::worker
