#include "tests/transport/null_rail.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/clock.h"
#include "base/status.h"
#include "transport/engine/responder.h"
#include "transport/rails/rdma/queue_pair.h"
#include "transport/rails/sockets.h"

namespace encke::transport {

constexpr size_t kNullWindow = QueuePair::kMaxWindow;
const SessionSettings kNullSettings{.timeout = absl::Minutes(1), .log = [](const std::string&) {}};

// Frames in one direction.
struct FrameRing {
  struct Message {
    int size_bytes;
    std::array<char, 1024> bytes;
  };

  std::array<Message, 32> messages;
  std::atomic<uint64_t> written;
  std::atomic<uint64_t> read;
};

struct SharedState {
  // By the end that reads it: the caller, then the node.
  std::array<FrameRing, 2> rings;
  // As a completion queue is armed: the end wants one wake-up.
  std::array<std::atomic<bool>, 2> armed;
  std::atomic<bool> hung_up;
  std::array<char, kNullWindow * kBlockBytes> slots;
};

namespace {

class OneBuffer final : public Store {
 public:
  OneBuffer(std::span<char> bytes, std::string checksum) : reader_(bytes, std::move(checksum)) {}

  absl::StatusOr<std::unique_ptr<Incoming>> BeginPut(const std::string& /*buffer*/,
                                                     uint64_t /*size_bytes*/) override {
    return absl::UnimplementedError("this store is only read");
  }
  absl::StatusOr<std::unique_ptr<Outgoing>> BeginGet(const std::string& /*buffer*/) override {
    return std::make_unique<Reader>(reader_);
  }
  void Release(const std::string& /*buffer*/) override {}

 private:
  struct Reader : Outgoing {
    Reader(std::span<char> its_bytes, std::string its_checksum)
        : bytes(its_bytes), stored(std::move(its_checksum)) {}
    Contents contents() const override { return {.size_bytes = bytes.size(), .memory = bytes}; }
    std::string checksum() const override { return stored; }

    std::span<char> bytes;
    std::string stored;
  };

  const Reader reader_;
};

}  // namespace

CipherPair MakeCipherPair() {
  const TlsContextPtr for_node = TlsContext::ForNode().value();
  std::array<int, 2> sockets{};
  socketpair(AF_UNIX, SOCK_STREAM | kSocketFlags, 0, sockets.data());
  const Fd near(sockets[0]);
  const Fd far(sockets[1]);
  TlsStream caller(TlsContext::ForCaller(for_node->certificate_hash()).value(), near.get());
  TlsStream node(for_node, far.get());
  for (int round = 0; round < 2; ++round) {
    caller.Handshake().IgnoreError();
    node.Handshake().IgnoreError();
  }
  return {LinkCipher::Create(caller).value(), LinkCipher::Create(node).value()};
}

struct NullRails::Wire {
  SharedState& shared() const { return *reinterpret_cast<SharedState*>(memory.bytes().data()); }

  size_t rail = 0;
  CipherPair ciphers;
  Mapping memory = Mapping::Create(CreateMemoryFile("null-rail", sizeof(SharedState))->get(),
                                   sizeof(SharedState))
                       .value();
  std::array<EventFd, 2> wake = {EventFd::Create().value(), EventFd::Create().value()};
  bool dialed = false;
};

class NullRails::End final : public Link {
 public:
  End(Wire& wire, const Options& options, bool is_node)
      : wire_(wire),
        options_(options),
        own_(is_node ? 1 : 0),
        in_(wire.shared().rings[own_]),
        out_(wire.shared().rings[1 - own_]),
        cipher_((is_node ? wire.ciphers.node : wire.ciphers.caller).get()) {}

  ~End() override {
    wire_.shared().hung_up = true;
    WakeOther();
  }

  Transport transport() const override { return v1::Traffic::RDMA; }
  std::string address() const override { return std::to_string(wire_.rail); }
  size_t window() const override { return kNullWindow; }
  bool concurrent() const override { return true; }
  bool Probe() override { return true; }
  bool ready() const override { return out_.written - out_.read < out_.messages.size(); }

  void Watch(Poller& poller) override { wire_.wake[own_].Watch(poller); }

  Event Next() override {
    if (received_) return *std::exchange(received_, std::nullopt);
    if (wire_.wake[own_].Consume()) wire_.shared().armed[own_] = true;
    if (wire_.shared().hung_up && in_.read == in_.written) Fail(absl::AbortedError("gone"));
    if (!health().ok() || in_.read == in_.written) return {};
    const FrameRing::Message& message = in_.messages[in_.read % in_.messages.size()];
    Frame frame;
    frame.ParseFromArray(message.bytes.data(), message.size_bytes);
    if (in_.written - in_.read++ >= in_.messages.size() / 2) WakeOther();
    return frame;
  }

  void Send(const Frame& frame) override {
    FrameRing::Message& message = out_.messages[out_.written % out_.messages.size()];
    frame.SerializeToArray(message.bytes.data(), static_cast<int>(message.bytes.size()));
    message.size_bytes = frame.GetCachedSize();
    ++out_.written;
    WakeOther();
  }

  void BeginTransfer(const TransferMemory& /*memory*/) override {}
  void EndTransfer() override { received_.reset(); }

  std::span<char> StagingBuffer(const Frame::Chunk& chunk) override {
    return std::span(wire_.shared().slots)
        .subspan(chunk.ticket() % kNullWindow * kBlockBytes, chunk.size_bytes());
  }

  bool MovesInPlace(uint64_t /*offset*/) const override { return cipher_ == nullptr; }

  absl::StatusOr<std::span<const char>> StageChunk(Frame::Chunk& chunk,
                                                   std::span<const char> bytes) override {
    if (cipher_ == nullptr) return bytes;
    ENCKE_TRY(cipher_->EncryptChunk(bytes, StagingBuffer(chunk), chunk));
    return StagingBuffer(chunk);
  }

  absl::Status SendChunk(Frame frame, std::span<const char> bytes) override {
    frame.mutable_chunk()->set_address(reinterpret_cast<uintptr_t>(bytes.data()));
    Send(frame);
    return absl::OkStatus();
  }

  absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& destination) override {
    const std::span bytes =
        cipher_ != nullptr ? StagingBuffer(chunk) : std::get<std::span<char>>(destination);
    if (cipher_ == nullptr && options_.copies) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): that is what a remote address is.
      std::memcpy(bytes.data(), reinterpret_cast<const char*>(chunk.address()), bytes.size());
    }
    if (options_.on_arrival && !options_.on_arrival(wire_.rail, bytes)) {
      Fail(absl::UnavailableError("its port is down"));
      return absl::OkStatus();
    }
    received_ = ReceivedChunk{chunk.ticket(), bytes, /*in_place=*/cipher_ == nullptr};
    if (cipher_ != nullptr) {
      received_->decrypt = std::bind_front(&LinkCipher::DecryptChunk, cipher_, chunk, bytes);
    }
    return absl::OkStatus();
  }

 private:
  void WakeOther() {
    if (wire_.shared().armed[1 - own_].exchange(false)) wire_.wake[1 - own_].Signal();
  }

  Wire& wire_;
  const Options& options_;
  const size_t own_;
  FrameRing& in_;
  FrameRing& out_;
  LinkCipher* const cipher_;
  std::optional<ReceivedChunk> received_;
};

NullRails::NullRails(Options options) : options_(std::move(options)) {
  for (size_t rail = 0; rail < options_.rails; ++rail) {
    Wire& wire = *wires_.emplace_back(std::make_unique<Wire>());
    wire.rail = rail;
    if (options_.encrypted) wire.ciphers = MakeCipherPair();
    for (std::atomic<bool>& armed : wire.shared().armed) armed = true;
  }
}

NullRails::~NullRails() = default;

void NullRails::Serve(std::span<char> buffer, const std::string& checksum) {
  OneBuffer store(buffer, checksum);
  Responder responder(store, kNullSettings, Now());
  for (const auto& wire : wires_) {
    Frame::Hello hello;
    hello.set_path(wire->rail);
    hello.set_epoch(1);
    responder.AddLink(hello, std::make_unique<End>(*wire, options_, /*is_node=*/true), Now());
  }
  Poller poller;
  for (absl::Time next = responder.Step(Now()); !responder.finished();
       next = responder.Step(Now())) {
    responder.Watch(poller);
    poller.Wait(next);
  }
}

absl::Status NullRails::Pull(std::span<char> sink, int times, const DeviceTarget& device) {
  std::vector<Path> paths;
  paths.reserve(wires_.size());
  for (const auto& wire : wires_) {
    const auto dial = [this, &wire]() -> absl::StatusOr<std::unique_ptr<Link>> {
      if (std::exchange(wire->dialed, true)) return absl::UnavailableError("it stays down");
      return std::make_unique<End>(*wire, options_, /*is_node=*/false);
    };
    paths.push_back({v1::Traffic::RDMA, std::to_string(wire->rail), dial});
  }
  Requester requester(std::move(paths), {}, kNullSettings);
  TransferSpec spec{.sink = sink, .device = device};
  spec.request.set_verb(Frame::Request::GET);
  spec.request.set_buffer("buffer");
  spec.request.set_size_bytes(sink.size());
  Poller poller;
  absl::Status status;
  for (int pull = 0; pull < times && status.ok(); ++pull) {
    requester.Begin(spec, Now());
    for (absl::Time next = Now(); !requester.result(); next = requester.Step(Now())) {
      requester.Watch(poller);
      poller.Wait(next);
    }
    status = requester.result().value_or("").status();
  }
  traffic_ = requester.TakeTraffic();
  requester.Close(Now());
  return status;
}

}  // namespace encke::transport
