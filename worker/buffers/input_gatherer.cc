#include "worker/buffers/input_gatherer.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/status.h"
#include "proto/schema.h"
#include "trust/grants.h"

namespace encke::worker {
namespace {

using Origin = Input::Origin;
using ClaimResult = storage::BufferCache::Reservation::ClaimResult;

// How long an attempt waits for a client that is sending nothing.
constexpr absl::Duration kClientTimeout = absl::Seconds(30);
// A client is late after kMinClientTime plus the time that a gigabit link needs for the bytes.
constexpr absl::Duration kMinClientTime = absl::Milliseconds(50);
constexpr absl::Duration kMaxClientTime = absl::Seconds(2);
constexpr double kUsualClientBytesPerSecond = 100e6;
// A lower speed more likely means one suspended client than a slow link for all clients.
constexpr double kMinClientBytesPerSecond = 10e6;
// The task that fills a region has its own timeouts, which end sooner unless bytes are moving.
constexpr absl::Duration kFillerTimeout = absl::Hours(1);
// Lets the broker learn that a source has died, so that the next attempt fetches from elsewhere.
constexpr absl::Duration kSourceTimeout = absl::Seconds(3);
constexpr absl::Duration kSourcePause = absl::Milliseconds(500);

// How long until the client counts as late. Infinite if no input comes from a client.
absl::Duration TimeForClient(const std::vector<Input>& inputs) {
  if (std::ranges::count(inputs, Origin::kClient, &Input::origin) == 0)
    return absl::InfiniteDuration();
  double bytes = 0;
  for (const Input& input : inputs) {
    if (input.origin == Origin::kClient) bytes += static_cast<double>(input.array().size_bytes());
  }
  return std::min(kMinClientTime + absl::Seconds(bytes / kUsualClientBytesPerSecond),
                  kMaxClientTime);
}

}  // namespace

bool InputGatherer::TryReserve() {
  may_wait_ = std::ranges::count(inputs(), Origin::kClient, &Input::origin) > 0 ||
              absl::IsUnavailable(ReserveNow());
  return !may_wait_;
}

std::optional<v1::Failure> InputGatherer::Gather(Preload preload) {
  preload_ = std::move(preload);
  while (!inputs().empty()) {
    if (const absl::Status status = Reserve(); !status.ok()) {
      return FailureOf(status,
                       absl::IsUnavailable(status) ? v1::Failure::RECALLED : v1::Failure::LAUNCH);
    }
    if (std::optional<v1::Failure> failure = FillClaimed()) return failure;
    const absl::StatusOr<bool> whole = AwaitOthers();
    if (!whole.ok()) return FailureOf(whole.status(), v1::Failure::TRANSFER);
    if (*whole) break;
    reservations_.clear();
  }
  return std::nullopt;
}

void InputGatherer::TakeTransients() {
  for (size_t i = 0; i < reservations_.size(); ++i) {
    // If another task is still filling the region, that task withdraws it.
    if (inputs()[i].is_transient() && reservations_[i].Claim() != ClaimResult::kClaimedByOther)
      reservations_[i].Withdraw();
  }
}

absl::Status InputGatherer::ReserveNow() {
  std::vector<storage::BufferCache::RegionRequest> requests;
  for (const Input& input : inputs()) {
    requests.push_back(
        {input.cache_name, input.array().size_bytes(), input.origin == Origin::kZeros});
  }
  ENCKE_ASSIGN(reservations_, context_.cache.Reserve(list_.user, requests));
  reserved_at_ = Now();
  if (!client_late_at_) client_late_at_ = reserved_at_ + TimeForClient(inputs());
  return absl::OkStatus();
}

absl::Status InputGatherer::Reserve() {
  if (!reservations_.empty()) return absl::OkStatus();
  // Do not block the device's thread: the memory may belong to a job that waits for this device.
  if (!may_wait_) return ReserveNow();
  absl::Status status;
  const auto settled = [&] { return !absl::IsUnavailable(status = ReserveNow()); };
  ENCKE_TRY(Annotate(context_.notifier.Await(task_, settled, After(list_.memory_timeout)),
                     "waiting for other jobs' memory"));
  return status;
}

absl::Status InputGatherer::AwaitBytes(const std::function<bool()>& ready, absl::Time deadline) {
  if (list_.on_client_late && client_late_at_ && *client_late_at_ < deadline) {
    absl::Status status = context_.notifier.Await(task_, ready, *client_late_at_);
    if (!absl::IsDeadlineExceeded(status)) return status;
    client_late_at_ = absl::InfiniteFuture();
    list_.on_client_late();
  }
  return context_.notifier.Await(task_, ready, deadline);
}

std::optional<v1::Failure> InputGatherer::FillClaimed() {
  awaited_.clear();
  std::vector<size_t> from_client;
  for (size_t i = 0; i < inputs().size(); ++i) {
    const Input& input = inputs()[i];
    if (input.origin == Origin::kClient) {
      from_client.push_back(i);
    } else if (reservations_[i].Claim() != ClaimResult::kClaimed) {
      awaited_.push_back(i);
    } else if (const absl::Status status = Fill(input, *reservations_[i].region()); !status.ok()) {
      reservations_[i].Withdraw();
      // A retry may find another copy, but that does not help if no rail is usable.
      const bool other_copy_may_help =
          input.origin == Origin::kPool && !absl::IsFailedPrecondition(status);
      return schema::MakeFailure(
          other_copy_may_help ? v1::Failure::INPUT : v1::Failure::TRANSFER,
          absl::StrCat("cannot fetch `", input.label, "` ", status.message()));
    } else if (std::exchange(device_copy_, {}) == v1::Arrival::DIRECT) {
      // The region is empty, so no other task may take it for the buffer.
      reservations_[i].Withdraw();
    } else if (input.origin == Origin::kPool && !input.cache_name.empty()) {
      reservations_[i].Filled(input.array().checksum());
      // The name was dropped from the cache if this worker's own copy proved damaged or missing.
      context_.cache.Keep(input.cache_name, reservations_[i].region(), input.array().checksum());
      context_.copies.Publish(input.cache_name, list_.key);
    } else {
      reservations_[i].Filled("");
    }
  }
  std::erase_if(from_client, [&](size_t i) {
    if (reservations_[i].Claim() == ClaimResult::kClaimed) return false;
    awaited_.push_back(i);
    return true;
  });
  const absl::Status status = ReceiveFromClient(from_client);
  for (const size_t i : from_client) {
    context_.memory.Drop(inputs()[i].array().buffer());
    status.ok() ? reservations_[i].Filled("") : reservations_[i].Withdraw();
  }
  return FailureOf(status, v1::Failure::TRANSFER);
}

absl::StatusOr<bool> InputGatherer::AwaitOthers() {
  for (const size_t i : awaited_) {
    ClaimResult claim = ClaimResult::kClaimedByOther;
    const auto settled = [&] {
      return (claim = reservations_[i].Claim()) != ClaimResult::kClaimedByOther;
    };
    ENCKE_TRY(Annotate(AwaitBytes(settled, After(kFillerTimeout)), "waiting for `",
                       inputs()[i].label, "`"));
    if (claim != ClaimResult::kFilled) return false;
  }
  return true;
}

// An error's message begins with the source, as in "from the broker".
absl::Status InputGatherer::Fill(const Input& input, storage::Region& region) {
  if (input.origin == Origin::kPool) return FetchFromPool(input, region);
  if (input.origin == Origin::kMessage) CopyBytesTo(input.array().data(), region.bytes().data());
  if (input.origin != Origin::kBroker) return absl::OkStatus();
  const absl::Time start = Now();
  const auto get = [&](auto& store) { return TimedGet(store, schema::kOutside, input, region); };
  absl::StatusOr<v1::Traffic> traffic = context_.WithBrokerStore(task_, get);
  ENCKE_TRY(Annotate(traffic.status(), "from the broker"));
  NoteArrival(input, "the broker", *std::move(traffic), start);
  return absl::OkStatus();
}

absl::Status InputGatherer::FetchFromPool(const Input& input, storage::Region& region) {
  const std::string& name = input.array().buffer();
  if (input.cache_name.empty()) {
    const auto settled = [&] { return !context_.cache.IsBeingFilled(name); };
    ENCKE_TRY(Annotate(context_.notifier.Await(task_, settled, After(kFillerTimeout)), "in time"));
  }
  absl::Status status = context_.cache.CopyTo(name, region.bytes());
  if (status.ok()) return status;
  std::vector sources(input.locations.sources().begin(), input.locations.sources().end());
  const auto is_here = [&](const auto& source) { return source.worker() == context_.worker; };
  if (std::erase_if(sources, is_here) > 0 || !absl::IsNotFound(status)) {
    context_.copies.Retract(name, context_.worker);
  }
  status = Annotate(status, "from ", context_.worker);
  const absl::Time deadline = After(kSourceTimeout);
  while (!sources.empty()) {
    for (auto source = sources.begin(); source != sources.end();) {
      status = Annotate(FetchFrom(*source, input, region), "from ", source->worker());
      if (status.ok() || task_.recalled()) return status;
      const bool lost = absl::IsNotFound(status) || absl::IsDataLoss(status);
      if (lost) context_.copies.Retract(name, source->worker());
      source = transport::IsUnreachable(status) ? source + 1 : sources.erase(source);
    }
    if (sources.empty() || Now() > deadline) break;
    task_.Await([] { return false; }, After(kSourcePause)).IgnoreError();
  }
  return status;
}

absl::Status InputGatherer::FetchFrom(const v1::BufferLocations::Source& source, const Input& input,
                                      storage::Region& region) {
  transport::PeerOptions options = context_.CurrentPeerOptions();
  options.rdma_only = list_.rdma_only;
  transport::TransferClient transfers(context_.peers, options);
  transfers.OnProgress(list_.on_progress);
  const auto on_recall = task_.OnRecall([&] { transfers.Interrupt(); });
  const absl::Time start = Now();
  const auto get = [&](auto& peer) { return TimedGet(peer, source.worker(), input, region); };
  ENCKE_TRY(transfers.WithPeer(source.endpoint(), get));
  NoteArrival(input, source.worker(), transfers.TakeTraffic(), start);
  return absl::OkStatus();
}

// Times the transfer alone, since connecting is not part of the link's speed.
absl::Status InputGatherer::TimedGet(transport::Peer& peer, const std::string& from,
                                     const Input& input, storage::Region& region) {
  const auto get = [&](const transport::DeviceTarget& device) {
    const absl::Time start = Now();
    ENCKE_TRY(
        peer.Get(input.array().buffer(), region.registered(), input.array().checksum(), device));
    context_.copies.RecordFetch(from, region.bytes().size(), SecondsSince(start));
    return absl::OkStatus();
  };
  if (!preload_) return get({});
  ENCKE_ASSIGN(device_copy_, preload_(input, region, get));
  return absl::OkStatus();
}

absl::Status InputGatherer::ReceiveFromClient(const std::vector<size_t>& indices) {
  using Arrival = storage::MemoryStore::Arrival;
  const absl::Time start = Now();
  const auto name = [&](size_t i) -> const std::string& { return inputs()[i].array().buffer(); };
  std::vector<trust::GrantSpec> grants;
  for (const size_t i : indices) {
    context_.memory.Expect(name(i), reservations_[i].region());
    grants.push_back({.buffer = name(i), .put = true});
  }
  const auto count = [&](Arrival arrival) {
    return static_cast<size_t>(std::ranges::count_if(
        indices, [&](size_t i) { return context_.memory.ArrivalOf(name(i)) == arrival; }));
  };
  const auto progress = [&] {
    return std::pair(count(Arrival::kComplete), count(Arrival::kMoving));
  };
  // Ask the client again after a change of broker, or when a prefetch gives way to its attempt.
  const auto epoch = [&] {
    const auto task = context_.assignments.Find(list_.key);
    return std::pair(context_.session.broker().value_or(BrokerSession::Broker{}).join_count,
                     task ? task->id : 0);
  };
  std::pair<uint64_t, uint64_t> asked;
  for (auto before = progress(); before.first < indices.size(); before = progress()) {
    if (const auto now = epoch(); std::exchange(asked, now) != now) {
      v1::Transfer client_request = list_.client_request;
      *client_request.mutable_to() = trust::WithGrants(context_.endpoint, grants);
      if (now.first != 0) context_.WriteTransfer(list_.key, client_request);
    }
    absl::Status status =
        AwaitBytes([&] { return asked != epoch() || before != progress(); }, After(kClientTimeout));
    if (absl::IsCancelled(status)) return status;
    // A transfer that is in progress has the transport's own timeout.
    if (!status.ok() && before.second == 0) {
      return absl::UnavailableError("the client did not send the job's large inputs");
    }
  }
  uint64_t bytes = 0;
  for (const size_t i : indices) {
    NoteArrival(inputs()[i], "the client", context_.memory.TrafficOf(name(i)), start);
    bytes += inputs()[i].array().size_bytes();
  }
  context_.copies.RecordFetch(
      schema::kOutside, bytes,
      std::min(SecondsSince(start), static_cast<double>(bytes) / kMinClientBytesPerSecond));
  return absl::OkStatus();
}

void InputGatherer::NoteArrival(const Input& input, const std::string& from, v1::Traffic traffic,
                                absl::Time start) const {
  v1::Arrival arrival;
  arrival.set_argument(input.label);
  arrival.set_from(from);
  *arrival.mutable_traffic() = std::move(traffic);
  arrival.set_device_copy(device_copy_);
  arrival.set_seconds(SecondsSince(start));
  list_.on_arrival(std::move(arrival));
}

}  // namespace encke::worker
