#include "transport/engine/responder.h"

#include "base/ids.h"
#include "base/status.h"
#include "rpc/status.h"
#include "transport/traffic.h"

namespace encke::transport {
namespace {

// A caller that hangs up without a farewell has died, unless the network reset the link.
constexpr absl::Duration kReconnectGrace = absl::Seconds(2);

absl::Status CheckRange(const Frame::Request& request, uint64_t size_bytes) {
  if (request.verb() == Frame::Request::GET) {
    if (request.size_bytes() == size_bytes && request.offset() == 0) return absl::OkStatus();
    return Invalid("it has ", size_bytes, " bytes, not ", request.size_bytes());
  }
  if (request.offset() <= size_bytes && request.size_bytes() <= size_bytes - request.offset()) {
    return absl::OkStatus();
  }
  return absl::OutOfRangeError(absl::StrCat("it has ", size_bytes, " bytes, so there are no ",
                                            request.size_bytes(), " at offset ", request.offset()));
}

}  // namespace

void Responder::AddLink(const Frame::Hello& hello, std::unique_ptr<Link> link, absl::Time now) {
  reconnect_grace_ = link->transport() == v1::Traffic::SHM ? absl::ZeroDuration() : kReconnectGrace;
  v1::Traffic::Rail& rail = rails_[static_cast<int>(hello.path())];
  rail.set_transport(link->transport());
  rail.set_address(link->address());
  link->Send(Frame());
  session_.AddLink(hello.path(), hello.epoch(), std::move(link), now);
  if (idle()) last_progress_ = now;
}

absl::Time Responder::Step(absl::Time now) {
  const uint64_t done_bytes = session_.done_bytes();
  if (std::exchange(called_store_, false)) last_progress_ = now;
  const absl::Time next = session_.Step(now, session_.transferring());
  if (session_.done_bytes() != done_bytes) last_progress_ = now;
  if (const auto& outcome = session_.outcome()) {
    EndTransfer(*outcome, now);
  } else if (now >= Deadline() && !called_store_) {
    finished_ = idle() || session_.empty();
    const bool hung_up = session_.empty() && reconnect_by_;
    EndTransfer(hung_up ? absl::UnavailableError("the peer closed the connection")
                        : NoProgressError(settings_.timeout),
                now);
  }
  session_.Flush();
  return called_store_ ? now : std::min(next, Deadline());
}

absl::Time Responder::Deadline() const {
  const absl::Time timed_out = last_progress_ + settings_.timeout;
  return session_.empty() && reconnect_by_ ? std::min(*reconnect_by_, timed_out) : timed_out;
}

void Responder::OnFrame(const Frame& frame, absl::Time now) {
  const uint64_t current = session_.header().transfer();
  if (frame.transfer() == current && frame.has_verdict()) {
    if (const absl::Status failure = rpc::FromRefusal(frame.verdict().refusal()); !failure.ok()) {
      EndTransfer(failure, now);
    } else if (outgoing_) {
      EndTransfer(frame.verdict().checksum(), now);
    }
  }
  if (frame.farewell() || frame.transfer() > current) {
    EndTransfer(absl::CancelledError("the peer gave it up"), now);
  }
  finished_ |= frame.farewell();
  if (finished_ || frame.transfer() <= current) return;
  called_store_ = true;
  const absl::Status begun = frame.has_request()
                                 ? Begin(frame.transfer(), frame.request(), now)
                                 : absl::UnavailableError("the node has given up on the transfer");
  if (idle()) SendVerdict(frame.transfer(), VerdictOf(begun));
}

void Responder::OnLinkLost(size_t /*path*/, const absl::Status& why, absl::Time now) {
  reconnect_by_ = absl::IsAborted(why) ? std::optional(now + reconnect_grace_) : std::nullopt;
}

absl::Status Responder::Begin(uint64_t transfer, const Frame::Request& request, absl::Time now) {
  ENCKE_TRY(CheckName("the buffer", request.buffer()));
  if (authorizer_) ENCKE_TRY(authorizer_(request));
  buffer_ = request.buffer();
  switch (request.verb()) {
    case Frame::Request::PUT:
      return BeginPut(transfer, request, now);
    case Frame::Request::GET:
    case Frame::Request::READ:
      return BeginGet(transfer, request);
    case Frame::Request::RELEASE:
      store_.Release(buffer_);
      return absl::OkStatus();
    default:
      return absl::UnimplementedError("the node does not know that request");
  }
}

absl::Status Responder::BeginPut(uint64_t transfer, const Frame::Request& request, absl::Time now) {
  ENCKE_ASSIGN(incoming_, store_.BeginPut(buffer_, request.size_bytes()));
  const Contents contents = incoming_->contents();
  Accept(transfer, "");
  session_.BeginReceiving(ExtentOf<Sink>(contents), {.fd = contents.fd}, request.rdma_only(), now);
  return absl::OkStatus();
}

absl::Status Responder::BeginGet(uint64_t transfer, const Frame::Request& request) {
  ENCKE_ASSIGN(std::unique_ptr<Outgoing> outgoing, store_.BeginGet(buffer_));
  const Contents contents = outgoing->contents();
  ENCKE_TRY(CheckRange(request, contents.size_bytes));
  // A caller that reads only a range cannot compute the buffer's checksum, so compare it here.
  if (const std::string stored = outgoing->checksum();
      !stored.empty() && !request.checksum().empty() && stored != request.checksum()) {
    return absl::DataLossError("the node's copy was damaged before it was stored");
  }
  outgoing_ = std::move(outgoing);
  const bool whole = request.size_bytes() == contents.size_bytes;
  const std::string checksum = whole ? outgoing_->checksum() : "";
  Accept(transfer, checksum);
  session_.BeginSending(
      outgoing_->Part(request.offset(), request.size_bytes()),
      {.registrations = whole ? contents.registrations : nullptr, .fd = contents.fd},
      BlockChecksumCache::Find(checksum));
  return absl::OkStatus();
}

void Responder::Accept(uint64_t transfer, const std::string& checksum) {
  Frame header;
  header.set_transfer(transfer);
  header.mutable_acceptance()->set_checksum(checksum);
  session_.SetHeader(std::move(header));
}

void Responder::EndTransfer(absl::StatusOr<std::string> outcome, absl::Time now) {
  if (idle()) return;
  const bool receiving = incoming_ != nullptr;
  session_.End(outcome.ok(), now);
  if (receiving && outcome.ok()) {
    // Report that every chunk has arrived, so that the caller allows extra time for the commit.
    session_.Flush();
    incoming_->RecordTraffic(
        TrafficOf(session_.stats(), [this](int path) { return rails_.at(path); }));
    if (const absl::Status status = incoming_->Commit(*outcome); !status.ok()) outcome = status;
  }
  // Release the buffer before the verdict, so that a caller can retry a failure at once.
  incoming_.reset();
  outgoing_.reset();
  called_store_ = true;
  if (!receiving && outcome.ok()) return;

  Frame::Verdict verdict = VerdictOf(outcome.status());
  if (outcome.ok()) {
    verdict.set_checksum(*outcome);
  } else {
    settings_.log(absl::StrCat("cannot ", receiving ? "receive" : "send", " buffer ", buffer_, ": ",
                               outcome.status().message()));
  }
  SendVerdict(session_.header().transfer(), std::move(verdict));
}

void Responder::SendVerdict(uint64_t transfer, Frame::Verdict verdict) {
  Frame header;
  header.set_transfer(transfer);
  *header.mutable_verdict() = std::move(verdict);
  session_.SetHeader(std::move(header));
}

}  // namespace encke::transport
