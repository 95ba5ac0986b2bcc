#include "tests/transport/simulation.h"

#include <algorithm>
#include <list>

#include "absl/strings/match.h"
#include "base/status.h"
#include "tests/transport/noise.h"
#include "transport/engine/responder.h"

namespace encke::transport {
namespace {

constexpr uint64_t kLargestBytes = 24 * kSimulatedChunkBytes;
constexpr int kTransfersPerSeed = 5;
constexpr absl::Duration kSimulatedTimeout = absl::Seconds(30);

class Engine final : public Client {
 public:
  Engine(std::vector<Path> paths, Frame::Hello hello, const SessionSettings& settings)
      : requester_(std::move(paths), std::move(hello), settings) {}

  void Begin(TransferSpec spec, absl::Time now) override { requester_.Begin(std::move(spec), now); }
  absl::Time Step(absl::Time now) override { return requester_.Step(now); }
  std::optional<absl::Status> result() const override {
    const auto& result = requester_.result();
    return result ? std::optional(result->status()) : std::nullopt;
  }
  void Close(absl::Time now) override { requester_.Close(now); }
  v1::Traffic TakeTraffic() override { return requester_.TakeTraffic(); }

 private:
  Requester requester_;
};

// A buffer's name gives its bytes, of which none is zero.
std::string BytesOf(const std::string& buffer) {
  const uint64_t number = std::stoull(buffer);
  std::string bytes = Noise(number % (kLargestBytes + 1), number);
  std::ranges::replace(bytes, '\0', 'z');
  return bytes;
}

// Reuses memory at once. It is zero while it is free, so that any write to it then shows.
class Arena {
 public:
  std::span<char> Take(uint64_t size_bytes) {
    if (free_.empty()) free_.push_back(all_.emplace_back(kLargestBytes, '\0').data());
    Inspect();
    char* memory = free_.back();
    free_.pop_back();
    return {memory, size_bytes};
  }

  void GiveBack(std::span<char> memory) {
    std::ranges::fill(memory, '\0');
    free_.push_back(memory.data());
  }

  void Inspect() {
    for (const char* memory : free_) {
      if (std::count(memory, memory + kLargestBytes, '\0') == kLargestBytes) continue;
      verdict.Update(absl::DataLossError("memory was written after it was given back"));
    }
  }

  void Compare(std::span<const char> arrived, const std::string& expected) {
    if (std::ranges::equal(arrived, expected)) return;
    verdict.Update(absl::DataLossError("a buffer was called complete with the wrong bytes"));
  }

  absl::Status verdict;

 private:
  std::list<std::string> all_;
  std::vector<char*> free_;
};

class ArenaStore final : public Store {
 public:
  explicit ArenaStore(Arena& arena) : arena_(arena) {}

  absl::StatusOr<std::unique_ptr<Incoming>> BeginPut(const std::string& buffer,
                                                     uint64_t size_bytes) override {
    return std::make_unique<Allocation>(*this, buffer, size_bytes);
  }

  absl::StatusOr<std::unique_ptr<Outgoing>> BeginGet(const std::string& buffer) override {
    const std::string bytes = BytesOf(buffer);
    auto allocation = std::make_unique<Allocation>(*this, buffer, bytes.size());
    std::ranges::copy(bytes, allocation->memory.begin());
    return allocation;
  }

  void Release(const std::string& /*buffer*/) override {}

  std::map<std::string, int> commits;

 private:
  struct Allocation final : Incoming, Outgoing {
    Allocation(ArenaStore& owner, std::string name, uint64_t size_bytes)
        : store(owner), buffer(std::move(name)), memory(store.arena_.Take(size_bytes)) {}
    ~Allocation() override { store.arena_.GiveBack(memory); }

    Contents contents() const override { return {.size_bytes = memory.size(), .memory = memory}; }
    std::string checksum() const override { return ""; }
    absl::Status Commit(const std::string& /*checksum*/) override {
      store.arena_.Compare(memory, BytesOf(buffer));
      ++store.commits[buffer];
      return absl::OkStatus();
    }

    ArenaStore& store;
    const std::string buffer;
    const std::span<char> memory;
  };

  Arena& arena_;
};

class World {
 public:
  World(const Trial& trial, uint64_t seed, FaultCounts& counts)
      : trial_(trial), network_(seed, trial.faults, counts) {}

  absl::Status Run() {
    for (int transfer = 0; transfer < kTransfersPerSeed; ++transfer) {
      const absl::Status status = MoveOne();
      ENCKE_TRY(arena_.verdict);
      ENCKE_TRY(status);
      Idle(network_.Within(absl::Milliseconds(network_.Chance(0.3) ? 2000 : 10)));
    }
    network_.StopFaults();
    Idle(2 * kSimulatedTimeout);
    arena_.Inspect();
    ENCKE_TRY(arena_.verdict);
    return trial_.only_pulls ? absl::OkStatus() : CheckThatRailsRejoin();
  }

 private:
  absl::Status MoveOne() {
    const std::string buffer = std::to_string(network_.Below(1'000'000'000));
    std::string bytes = BytesOf(buffer);
    TransferSpec spec;
    spec.request.set_buffer(buffer);
    spec.request.set_verb(Frame::Request::GET);
    absl::Time cancel_at = absl::InfiniteFuture();
    if (!trial_.only_pulls) {
      spec.request.set_rdma_only(network_.Chance(0.2));
      if (network_.Chance(0.1)) cancel_at = network_.now() + network_.Within(absl::Seconds(1));
      if (network_.Chance(0.4)) {
        spec.request.set_verb(Frame::Request::PUT);
      } else if (network_.Chance(0.3)) {
        spec.request.set_verb(Frame::Request::READ);
        spec.request.set_offset(network_.Below(bytes.size() + 1));
        bytes = bytes.substr(spec.request.offset(), network_.Below(kLargestBytes));
      }
    }
    const bool may_fail = PlanOutages();
    const Frame::Request request = spec.request;
    const absl::Status status = Perform(std::move(spec), bytes, cancel_at);
    if (status.ok()) return CheckTraffic(request, bytes.size());
    if (absl::IsCancelled(status)) client_.reset();
    if (may_fail || absl::IsCancelled(status)) return absl::OkStatus();
    // A request is refused at once if every path that it could use is down.
    const bool refused = absl::StartsWith(status.message(), "cannot reach the node") ||
                         absl::StartsWith(status.message(), "RDMA is required");
    if (trial_.faults.outages && refused && client_->TakeTraffic().rails().empty()) {
      return absl::OkStatus();
    }
    return Annotate(status, "a transfer failed that could have ended");
  }

  // Returns whether an outage longer than the transfer's timeout is planned or under way.
  bool PlanOutages() {
    for (uint64_t count = network_.Below(4); count > 0; --count) {
      network_.After(network_.Within(absl::Milliseconds(300)), [this] {
        const size_t path = network_.Below(SimulatedNetwork::kPaths);
        const absl::Duration duration = network_.Within(absl::Seconds(3));
        network_.Cut(path, duration, /*noticed=*/network_.Chance(0.5));
      });
    }
    if (trial_.faults.outages && network_.Chance(0.02)) {
      network_.After(network_.Within(absl::Milliseconds(200)), [this] {
        for (size_t path = 0; path < SimulatedNetwork::kPaths; ++path) {
          network_.Cut(path, kSimulatedTimeout + absl::Seconds(1), network_.Chance(0.5));
        }
      });
      blackout_ends_ = network_.now() + kSimulatedTimeout + absl::Seconds(2);
    }
    return network_.now() < blackout_ends_;
  }

  absl::Status Perform(TransferSpec spec, const std::string& bytes, absl::Time cancel_at) {
    if (!client_) {
      Frame::Hello hello;
      hello.set_session(std::to_string(++sessions_));
      client_ = trial_.make_client(network_.paths(), hello, settings_);
    }
    const bool is_put = spec.request.verb() == Frame::Request::PUT;
    const std::span<char> memory = arena_.Take(bytes.size());
    if (is_put) std::ranges::copy(bytes, memory.begin());
    spec.request.set_size_bytes(bytes.size());
    spec.source = memory;
    spec.sink = memory;
    client_->TakeTraffic();
    client_->Begin(std::move(spec), network_.now());
    const absl::Time too_long = network_.now() + 10 * kSimulatedTimeout;
    std::optional<absl::Status> result;
    while (!result && network_.now() < too_long) {
      const absl::Time next = client_->Step(network_.now());
      if (network_.now() >= cancel_at) client_->Close(network_.now());
      result = client_->result();
      if (!result) network_.Step(std::min({next, StepNode(), cancel_at, too_long}));
    }
    if (!result) arena_.verdict.Update(absl::InternalError("a transfer never ended"));
    if (result && result->ok()) arena_.Compare(memory, bytes);
    if (network_.now() >= cancel_at) result = absl::CancelledError("");
    arena_.GiveBack(memory);
    return result.value_or(arena_.verdict);
  }

  absl::Status CheckTraffic(const Frame::Request& request, uint64_t size_bytes) {
    if (request.verb() == Frame::Request::PUT && store_.commits[request.buffer()] != 1) {
      return absl::InternalError("a buffer that was sent was not committed exactly once");
    }
    if (trial_.only_pulls) return absl::OkStatus();
    const v1::Traffic traffic = client_->TakeTraffic();
    uint64_t total_bytes = 0;
    for (const v1::Traffic::Rail& rail : traffic.rails()) {
      total_bytes += rail.bytes();
      if (request.rdma_only() && rail.transport() != v1::Traffic::RDMA) {
        return absl::InternalError("TCP carried a buffer for which RDMA was required");
      }
    }
    if (total_bytes != size_bytes) return absl::InternalError("the rails do not add up");
    const bool loses_chunks = trial_.faults.lost_frames > 0 || trial_.faults.damaged_chunks > 0;
    if (!loses_chunks &&
        traffic.resent_bytes() > traffic.failovers() * kSimulatedWindow * kSimulatedChunkBytes) {
      return absl::InternalError("more was sent again than the failed rails had in flight");
    }
    return absl::OkStatus();
  }

  absl::Status CheckThatRailsRejoin() {
    const std::string buffer = std::to_string(kLargestBytes);
    for (const absl::Time end = network_.now() + kSimulatedTimeout; network_.now() < end;) {
      TransferSpec spec;
      spec.request.set_verb(Frame::Request::GET);
      spec.request.set_buffer(buffer);
      ENCKE_TRY(Annotate(Perform(std::move(spec), BytesOf(buffer), absl::InfiniteFuture()),
                         "a transfer failed after all faults had ended"));
      const auto is_rdma = [](const auto& rail) { return rail.transport() == v1::Traffic::RDMA; };
      const v1::Traffic traffic = client_->TakeTraffic();
      if (std::ranges::count_if(traffic.rails(), is_rdma) == SimulatedNetwork::kRdmaPaths) {
        return arena_.verdict;
      }
    }
    return absl::InternalError("a repaired rail did not rejoin");
  }

  // As with a Peer, nothing drives the client between calls.
  void Idle(absl::Duration duration) {
    for (const absl::Time end = network_.now() + duration; network_.now() < end;) {
      network_.Step(std::min(StepNode(), end));
    }
  }

  // What a Server does, without its threads.
  absl::Time StepNode() {
    const absl::Time now = network_.now();
    for (std::unique_ptr<Link>& link : network_.TakeAccepted()) {
      pending_links_.push_back(std::move(link));
    }
    pending_links_.remove_if([&](std::unique_ptr<Link>& link) {
      const Link::Event event = link->Next();
      const auto* frame = std::get_if<Frame>(&event);
      if (frame == nullptr) return !link->health().ok();
      responders_.try_emplace(frame->hello().session(), store_, settings_, now)
          .first->second.AddLink(frame->hello(), std::move(link), now);
      return true;
    });
    absl::Time next = absl::InfiniteFuture();
    for (auto& [session, responder] : responders_) next = std::min(next, responder.Step(now));
    std::erase_if(responders_, [](const auto& entry) { return entry.second.finished(); });
    return next;
  }

  const Trial& trial_;
  const SessionSettings settings_{.timeout = kSimulatedTimeout,
                                  .log = [](const std::string&) {},
                                  .chunk_bytes = kSimulatedChunkBytes};
  Arena arena_;
  ArenaStore store_{arena_};
  SimulatedNetwork network_;
  std::list<std::unique_ptr<Link>> pending_links_;
  std::map<std::string, Responder> responders_;
  std::unique_ptr<Client> client_;
  int sessions_ = 0;
  absl::Time blackout_ends_ = absl::InfinitePast();
};

}  // namespace

std::unique_ptr<Client> MakeEngine(std::vector<Path> paths, Frame::Hello hello,
                                   const SessionSettings& settings) {
  return std::make_unique<Engine>(std::move(paths), std::move(hello), settings);
}

absl::Status Simulate(const Trial& trial, uint64_t seed, FaultCounts& counts) {
  return Annotate(World(trial, seed, counts).Run(), "seed ", seed);
}

}  // namespace encke::transport
