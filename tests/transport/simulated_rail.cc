#include "tests/transport/simulated_rail.h"

#include <algorithm>
#include <array>
#include <deque>

namespace encke::transport {
namespace {

constexpr size_t kPartBytes = 16;
constexpr absl::Duration kLongestDelay = absl::Milliseconds(20);
// Long enough for the transfer to end, and its memory to be used for another.
constexpr absl::Duration kLatestWrite = absl::Seconds(3);

}  // namespace

// A queued event. It is delivered once it is due and all parts of its chunk have been placed.
struct SimulatedNetwork::Delivery {
  absl::Time due;
  Link::Event event;
  std::shared_ptr<size_t> unplaced_parts = std::make_shared<size_t>(0);
  // On TCP, the chunk itself.
  std::string payload;
};

struct SimulatedNetwork::Wire {
  struct Side {
    // Null once it has been destroyed.
    End* end = nullptr;
    // An empty event is the other end's hang-up.
    std::deque<Delivery> arriving;
    std::deque<Delivery> reading;
    std::string slots = std::string(kSimulatedWindow * kSimulatedChunkBytes, '\0');
    // The remote key of the current transfer's memory.
    uint32_t key = 0;
  };

  size_t path = 0;
  // The caller's, and the node's.
  std::array<Side, 2> sides;
};

// As on the real rail, the caller pulls into its sink, and pushes into the node's slots.
class SimulatedNetwork::End final : public Link {
 public:
  End(SimulatedNetwork& network, std::shared_ptr<Wire> wire, bool is_node)
      : network_(network),
        wire_(std::move(wire)),
        is_node_(is_node),
        own_(wire_->sides[is_node ? 1 : 0]),
        other_(wire_->sides[is_node ? 0 : 1]) {
    own_.end = this;
  }

  ~End() override {
    own_.end = nullptr;
    ++own_.key;
    Enqueue(other_.arriving, {});
  }

  Transport transport() const override { return is_rdma() ? v1::Traffic::RDMA : v1::Traffic::TCP; }
  std::string address() const override { return std::to_string(wire_->path); }
  size_t window() const override { return kSimulatedWindow; }
  void Watch(Poller& /*poller*/) override {}
  bool Probe() override { return network_.IsUp(wire_->path) && other_.end != nullptr; }
  bool ready() const override { return health().ok(); }
  void FailPort() { Fail(absl::UnavailableError("its port is down")); }

  Event Next() override {
    if (received_) return *std::exchange(received_, std::nullopt);
    if (!health().ok() || !network_.IsUp(wire_->path)) return {};
    for (std::deque<Delivery>* queue : {&own_.reading, &own_.arriving}) {
      if (queue->empty()) continue;
      if (queue->front().due > network_.now() || *queue->front().unplaced_parts > 0) continue;
      Delivery delivery = std::move(queue->front());
      queue->pop_front();
      payload_ = std::move(delivery.payload);
      if (std::holds_alternative<std::monostate>(delivery.event)) Fail(absl::AbortedError("gone"));
      return std::move(delivery.event);
    }
    return {};
  }

  void Send(const Frame& frame) override { Transmit({.event = frame}); }
  void BeginTransfer(const TransferMemory& /*memory*/) override {}

  void EndTransfer() override {
    ++own_.key;
    received_.reset();
  }

  std::span<char> StagingBuffer(const Frame::Chunk& chunk) override { return SlotOf(own_, chunk); }

  absl::Status SendChunk(Frame frame, std::span<const char> bytes) override {
    Delivery notice;
    if (!is_rdma()) {
      notice.payload = InFlight(bytes);
    } else if (is_node_) {
      frame.mutable_chunk()->set_address(reinterpret_cast<uintptr_t>(bytes.data()));
      frame.mutable_chunk()->set_key(own_.key);
    } else {
      notice.unplaced_parts = WriteParts(InFlight(bytes), SlotOf(other_, frame.chunk()), other_);
    }
    notice.event = std::move(frame);
    Transmit(std::move(notice));
    return absl::OkStatus();
  }

  absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& destination) override {
    if (!is_rdma() || is_node_) {
      received_ = ReceivedChunk{chunk.ticket(), is_rdma() ? StagingBuffer(chunk) : payload_,
                                /*in_place=*/false};
    } else if (chunk.key() != other_.key) {
      Fail(absl::UnavailableError("remote access error"));
    } else {
      const std::span<char> into = std::get<std::span<char>>(destination);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): that is what a remote address is.
      const std::span from(reinterpret_cast<const char*>(chunk.address()), into.size());
      Enqueue(own_.reading, {.event = ReceivedChunk{chunk.ticket(), into, /*in_place=*/true},
                             .unplaced_parts = WriteParts(InFlight(from), into, own_)});
    }
    return absl::OkStatus();
  }

 private:
  bool is_rdma() const { return wire_->path < kRdmaPaths; }

  static std::span<char> SlotOf(Wire::Side& side, const Frame::Chunk& chunk) {
    return std::span(side.slots)
        .subspan(chunk.ticket() % kSimulatedWindow * kSimulatedChunkBytes, chunk.size_bytes());
  }

  void Enqueue(std::deque<Delivery>& queue, Delivery delivery) {
    const absl::Duration delay = network_.Within(kLongestDelay);
    delivery.due = network_.now() + delay;
    queue.push_back(std::move(delivery));
    network_.After(delay, [] {});
  }

  // A lost notice leaves its place in the queue, since what follows waits for its chunk.
  void Transmit(Delivery delivery) {
    const bool is_notice = std::get<Frame>(delivery.event).has_chunk();
    // Never lose a hello: that is a failure to connect, which the outages already cover.
    const bool is_hello = std::get<Frame>(delivery.event).transfer() == 0;
    if (!is_hello && network_.Chance(network_.faults_.lost_frames)) {
      network_.counts_.lost_notices += is_notice ? 1 : 0;
      if (*delivery.unplaced_parts == 0) return;
      delivery.event = Frame();
    } else if (network_.Chance(network_.faults_.duplicated_frames)) {
      network_.counts_.duplicated_notices += is_notice ? 1 : 0;
      // The copy may come after later frames.
      network_.After(network_.Within(10 * kLongestDelay),
                     [wire = wire_, &to = other_, delivery] { to.arriving.push_back(delivery); });
    }
    Enqueue(other_.arriving, std::move(delivery));
  }

  std::string InFlight(std::span<const char> bytes) {
    std::string copy(bytes.begin(), bytes.end());
    if (network_.Chance(network_.faults_.damaged_chunks)) {
      ++network_.counts_.damaged_chunks;
      copy[network_.Below(copy.size())] ^= static_cast<char>(1 << network_.Below(8));
    }
    return copy;
  }

  // Writes to `owner`'s memory part by part, and counts down the parts that have yet to land.
  std::shared_ptr<size_t> WriteParts(const std::string& bytes, std::span<char> into,
                                     Wire::Side& owner) {
    std::vector<absl::Duration> delays((bytes.size() + kPartBytes - 1) / kPartBytes);
    std::ranges::generate(delays, [this] { return network_.Within(kLongestDelay); });
    if (!network_.faults_.disorder) std::ranges::sort(delays);
    network_.counts_.disordered_chunks += std::ranges::is_sorted(delays) ? 0 : 1;
    auto unplaced = std::make_shared<size_t>(delays.size());
    size_t offset = 0;
    for (const absl::Duration delay : delays) {
      const auto land = [&network = network_, wire = wire_, &owner, unplaced, to = &into[offset],
                         data = bytes.substr(offset, kPartBytes)] {
        network.counts_.late_writes += owner.end == nullptr ? 1 : 0;
        if (owner.end != nullptr || network.faults_.unfenced) std::ranges::copy(data, to);
        --*unplaced;
      };
      offset += kPartBytes;
      network_.After(delay, [&network = network_, path = wire_->path, land] {
        if (network.IsUp(path)) return land();
        network.After(network.Within(kLatestWrite), land);
      });
    }
    return unplaced;
  }

  SimulatedNetwork& network_;
  const std::shared_ptr<Wire> wire_;
  const bool is_node_;
  Wire::Side& own_;
  Wire::Side& other_;
  std::string payload_;
  std::optional<ReceivedChunk> received_;
};

std::vector<Path> SimulatedNetwork::paths() {
  std::vector<Path> paths;
  paths.reserve(kPaths);
  for (size_t path = 0; path < kPaths; ++path) {
    paths.push_back({path < kRdmaPaths ? v1::Traffic::RDMA : v1::Traffic::TCP, std::to_string(path),
                     [this, path] { return Dial(path); }});
  }
  return paths;
}

std::unique_ptr<Link> SimulatedNetwork::Dial(size_t path) {
  const auto wire = std::make_shared<Wire>();
  wire->path = path;
  wires_.push_back(wire);
  accepted_.push_back(std::make_unique<End>(*this, wire, /*is_node=*/true));
  return std::make_unique<End>(*this, wire, /*is_node=*/false);
}

void SimulatedNetwork::Cut(size_t path, absl::Duration duration, bool noticed) {
  if (!faults_.outages) return;
  repaired_at_[path] = std::max(repaired_at_[path], now_ + duration);
  After(duration, [] {});
  const size_t side = Below(2);
  for (const std::weak_ptr<Wire>& each : wires_) {
    const std::shared_ptr<Wire> wire = each.lock();
    if (!noticed || !wire || wire->path != path) continue;
    if (End* end = wire->sides[side].end) end->FailPort();
  }
}

void SimulatedNetwork::After(absl::Duration delay, std::function<void()> event) {
  events_.emplace(now_ + delay, std::move(event));
}

void SimulatedNetwork::Step(absl::Time limit) {
  if (events_.empty() || events_.begin()->first > limit) {
    now_ = std::max(now_, limit);
    return;
  }
  const auto event = events_.extract(events_.begin());
  now_ = event.key();
  event.mapped()();
}

}  // namespace encke::transport
