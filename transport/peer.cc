#include "transport/peer.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "rpc/status.h"
#include "transport/rails.h"
#include "transport/sockets.h"

namespace encke::transport {
namespace {

// For each address, since the next one may be better.
constexpr absl::Duration kConnectPatience = absl::Seconds(5);

absl::Status Interrupted() { return absl::CancelledError("the transfer was interrupted"); }

}  // namespace

class Peer::Caller {
 public:
  Caller(v1::Endpoint endpoint, PeerOptions options)
      : endpoint_(std::move(endpoint)), options_(std::move(options)) {}

  absl::Status Connect() {
    if (options_.rdma_only) return absl::FailedPreconditionError("RDMA is not available");
    const absl::Duration patience = std::min(kConnectPatience, options_.patience);
    std::vector<std::string> failures;
    const auto greets = [&](const std::string& place, absl::StatusOr<Fd> socket, Rail rail) {
      const absl::Status status =
          socket.ok() ? Greet(*std::move(socket), rail, patience) : socket.status();
      if (!status.ok()) failures.push_back(absl::StrCat(place, ": ", status.message()));
      return status.ok();
    };
    if (!options_.tcp_only && !endpoint_.local_socket().empty() &&
        greets("its local socket", ConnectLocal(endpoint_.local_socket()), Rail::kSharedMemory)) {
      return absl::OkStatus();
    }
    for (const std::string& address : endpoint_.addresses()) {
      if (interrupted()) break;
      if (greets(address, ConnectTcp(address, options_.default_host, patience), Rail::kTcp)) {
        address_ = address;
        return absl::OkStatus();
      }
    }
    if (endpoint_.addresses().empty()) failures.emplace_back("it has no TCP address");
    Disconnect();
    return absl::UnavailableError(
        absl::StrCat("cannot reach the node (", Printable(absl::StrJoin(failures, "; ")), ")"));
  }

  absl::StatusOr<std::string> Put(const std::string& buffer, const Source& source) {
    ENCKE_ASSIGN(Answer answer, Ask(v1::DataRequest::PUT, buffer, SizeOf(source)));
    absl::StatusOr<std::string> checksum = Upload(source, answer);
    if (!checksum.ok()) Disconnect();
    if (checksum.ok()) Count(SizeOf(source));
    return checksum;
  }

  absl::Status Get(const std::string& buffer, const Sink& sink, const std::string& checksum,
                   std::optional<uint64_t> offset = std::nullopt) {
    ENCKE_ASSIGN(Answer answer, Ask(offset ? v1::DataRequest::READ : v1::DataRequest::GET, buffer,
                                    SizeOf(sink), offset.value_or(0)));
    if (offset) answer.reply.clear_checksum();
    absl::Status verdict = Download(sink, answer, checksum);
    if (verdict.ok()) Count(SizeOf(sink));
    // Verified bytes are good even if the node does not hear so.
    const bool connected = !link_->timed_out() && link_->Reply(verdict).ok();
    if (!verdict.ok() || !connected) Disconnect();
    return verdict;
  }

  absl::Status Release(const std::string& buffer) {
    return Ask(v1::DataRequest::RELEASE, buffer, 0).status();
  }

  void Interrupt() {
    const std::lock_guard lock(mutex_);
    interrupted_ = true;
    if (link_) link_->Interrupt();
  }

  // What the caller is told of `status`.
  absl::Status Report(const absl::Status& status, const char* verb, const std::string& buffer) {
    if (!status.ok() && interrupted()) return Interrupted();
    return Annotate(status, "cannot ", verb, " buffer ", Printable(buffer));
  }

  Rail rail() const { return rail_; }

  v1::Traffic TakeTraffic() { return std::exchange(traffic_, {}); }
  void OnProgress(Progress progress) { progress_ = std::move(progress); }

 private:
  struct Answer {
    v1::DataReply reply;
    std::vector<Fd> files;
    uint64_t offset = 0;
  };

  void Count(uint64_t bytes) {
    v1::Traffic::Rail& rail =
        traffic_.rails().empty() ? *traffic_.add_rails() : *traffic_.mutable_rails(0);
    rail.set_transport(rail_ == Rail::kTcp ? v1::Traffic::TCP : v1::Traffic::SHM);
    rail.set_address(address_);
    rail.set_bytes(rail.bytes() + bytes);
  }

  bool interrupted() {
    const std::lock_guard lock(mutex_);
    return interrupted_;
  }

  void Disconnect() {
    const std::lock_guard lock(mutex_);
    link_.reset();
  }

  absl::Status Greet(Fd socket, Rail rail, absl::Duration patience) {
    {
      const std::lock_guard lock(mutex_);
      if (interrupted_) return Interrupted();
      link_.emplace(std::move(socket), rail == Rail::kSharedMemory, options_.patience);
    }
    rail_ = rail;
    v1::DataRequest hello;
    hello.set_verb(v1::DataRequest::HELLO);
    hello.set_node(endpoint_.node());
    // A node that turns a connection away says why, and does not wait for the greeting.
    link_->Send(hello).IgnoreError();
    v1::DataReply reply;
    ENCKE_TRY(link_->ReceiveWithin(patience, reply));
    return rpc::FromRefusal(reply.refusal());
  }

  absl::StatusOr<Answer> Ask(v1::DataRequest::Verb verb, const std::string& buffer,
                             uint64_t size_bytes, uint64_t offset = 0) {
    ENCKE_TRY(CheckName("the name", buffer));
    v1::DataRequest request;
    request.set_verb(verb);
    request.set_node(endpoint_.node());
    request.set_buffer(buffer);
    request.set_size_bytes(size_bytes);
    request.set_offset(offset);
    Answer answer{.offset = offset};
    // A node closes a connection only between requests, so asking again repeats nothing.
    for (bool fresh = !link_;; fresh = true) {
      if (fresh) ENCKE_TRY(Connect());
      absl::Status status = link_->Send(request);
      if (status.ok()) status = link_->Receive(answer.reply, &answer.files);
      if (status.ok()) break;
      const bool silent = link_->timed_out();
      Disconnect();
      if (fresh || silent) return status;
    }
    ENCKE_TRY(rpc::FromRefusal(answer.reply.refusal()));
    return answer;
  }

  absl::StatusOr<std::unique_ptr<Carrier>> CarrierFor(Answer& answer) {
    if (!link_->is_local()) return TcpCarrier(*link_);
    if (answer.files.empty()) {
      return absl::ResourceExhaustedError(
          "the node's file did not arrive; this process may have too many open (ulimit -n)");
    }
    return FileBorrowerCarrier(*link_, std::move(answer.files.back()), answer.offset);
  }

  absl::StatusOr<std::string> Upload(const Source& source, Answer& answer) {
    ENCKE_ASSIGN(const auto carrier, CarrierFor(answer));
    absl::StatusOr<std::string> checksum = SendBuffer(source, *carrier, progress_);
    if (checksum.ok()) {
      ENCKE_TRY(link_->AwaitVerdict(SizeOf(source)));
      return checksum;
    }
    if (link_->timed_out()) return checksum;
    // Once the node has answered, it has let go of the buffer. If it hung up, it said why.
    link_->EndSending();
    const absl::Status verdict = link_->AwaitVerdict(0);
    if (absl::IsUnavailable(checksum.status())) ENCKE_TRY(verdict);
    return checksum;
  }

  absl::Status Download(const Sink& sink, Answer& answer, const std::string& wanted) {
    ENCKE_ASSIGN(const auto carrier, CarrierFor(answer));
    ENCKE_ASSIGN(const std::string checksum, ReceiveBuffer(sink, *carrier, progress_));
    if (!answer.reply.checksum().empty() && checksum != answer.reply.checksum()) {
      return absl::DataLossError("the node's copy has been damaged since it was stored");
    }
    if (!wanted.empty() && checksum != wanted) {
      return absl::DataLossError(
          absl::StrCat("its checksum is ", checksum, ", not ", Printable(wanted)));
    }
    return absl::OkStatus();
  }

  const v1::Endpoint endpoint_;
  const PeerOptions options_;
  Rail rail_ = Rail::kTcp;
  std::string address_;
  v1::Traffic traffic_;
  Progress progress_;

  // Against Interrupt. Only the calling thread changes the link, so it reads it without the lock.
  std::mutex mutex_;
  std::optional<Link> link_;
  bool interrupted_ = false;
};

absl::StatusOr<Peer> Peer::Connect(const v1::Endpoint& endpoint, const PeerOptions& options) {
  auto caller = std::make_unique<Caller>(endpoint, options);
  ENCKE_TRY(caller->Connect());
  return Peer(std::move(caller));
}

Peer::Peer(std::unique_ptr<Caller> caller) : caller_(std::move(caller)) {}
Peer::Peer(Peer&&) noexcept = default;
Peer& Peer::operator=(Peer&&) noexcept = default;
Peer::~Peer() = default;

absl::StatusOr<std::string> Peer::Put(const std::string& buffer, const Source& source) {
  absl::StatusOr<std::string> checksum = caller_->Put(buffer, source);
  ENCKE_TRY(caller_->Report(checksum.status(), "send", buffer));
  return checksum;
}

absl::Status Peer::Get(const std::string& buffer, const Sink& sink, const std::string& checksum) {
  return caller_->Report(caller_->Get(buffer, sink, checksum), "fetch", buffer);
}

absl::StatusOr<std::string> Peer::Put(const std::string& buffer, const Region& region) {
  return Put(buffer, Source(std::span<const char>(region.bytes())));
}

absl::Status Peer::Get(const std::string& buffer, Region& region, const std::string& checksum) {
  return Get(buffer, Sink(region.bytes()), checksum);
}

absl::Status Peer::Read(const std::string& buffer, uint64_t offset, const Sink& sink) {
  return caller_->Report(caller_->Get(buffer, sink, "", offset), "read", buffer);
}

v1::Traffic Peer::TakeTraffic() { return caller_->TakeTraffic(); }

void Peer::OnProgress(std::function<void(uint64_t bytes)> callback) {
  caller_->OnProgress(std::move(callback));
}

absl::Status Peer::Release(const std::string& buffer) {
  return caller_->Report(caller_->Release(buffer), "release", buffer);
}

void Peer::Interrupt() const { caller_->Interrupt(); }

Rail Peer::rail() const { return caller_->rail(); }

}  // namespace encke::transport
