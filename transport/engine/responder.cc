#include "transport/engine/responder.h"

#include "base/ids.h"
#include "base/status.h"
#include "rpc/status.h"
#include "transport/traffic.h"

namespace encke::transport {
namespace {

// A caller that hangs up without a farewell has died, unless something between reset the link.
constexpr absl::Duration kTimeToReturn = absl::Seconds(2);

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

void Responder::Join(const Frame::Hello& hello, std::unique_ptr<Link> link, absl::Time now) {
  grace_ = link->transport() == v1::Traffic::SHM ? absl::ZeroDuration() : kTimeToReturn;
  v1::Traffic::Rail& rail = rails_[static_cast<int>(hello.path())];
  rail.set_transport(link->transport());
  rail.set_address(link->address());
  link->Send(Frame());
  session_.Join(hello.path(), hello.epoch(), std::move(link), now);
  if (idle()) last_progress_ = now;
}

absl::Time Responder::Turn(absl::Time now) {
  const uint64_t done_bytes = session_.done_bytes();
  if (std::exchange(store_worked_, false)) last_progress_ = now;
  const absl::Time next = session_.Turn(now, session_.moving());
  if (session_.done_bytes() != done_bytes) last_progress_ = now;
  if (const auto& outcome = session_.outcome()) {
    Conclude(*outcome, now);
  } else if (now >= Deadline() && !store_worked_) {
    over_ = idle() || session_.empty();
    const bool hung_up = session_.empty() && return_by_;
    Conclude(hung_up ? absl::UnavailableError("the peer closed the connection")
                     : NothingHasMoved(settings_.timeout),
             now);
  }
  session_.Flush();
  return store_worked_ ? now : std::min(next, Deadline());
}

absl::Time Responder::Deadline() const {
  const absl::Time timed_out = last_progress_ + settings_.timeout;
  return session_.empty() && return_by_ ? std::min(*return_by_, timed_out) : timed_out;
}

void Responder::Heard(const Frame& frame, absl::Time now) {
  const uint64_t current = session_.head().transfer();
  if (frame.transfer() == current && frame.has_verdict()) {
    if (const absl::Status failure = rpc::FromRefusal(frame.verdict().refusal()); !failure.ok()) {
      Conclude(failure, now);
    } else if (outgoing_) {
      Conclude(frame.verdict().checksum(), now);
    }
  }
  if (frame.farewell() || frame.transfer() > current) {
    Conclude(absl::CancelledError("the peer gave it up"), now);
  }
  over_ |= frame.farewell();
  if (over_ || frame.transfer() <= current) return;
  store_worked_ = true;
  const absl::Status begun = frame.has_request()
                                 ? Begin(frame.transfer(), frame.request(), now)
                                 : absl::UnavailableError("the node has given up on the transfer");
  if (idle()) GiveVerdict(frame.transfer(), VerdictOf(begun));
}

void Responder::Lost(size_t /*path*/, const absl::Status& why, absl::Time now) {
  return_by_ = absl::IsAborted(why) ? std::optional(now + grace_) : std::nullopt;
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
  // Only the reader of a whole buffer can find this out for itself.
  if (const std::string stored = outgoing->checksum();
      !stored.empty() && !request.checksum().empty() && stored != request.checksum()) {
    return absl::DataLossError("the node's copy was damaged before it was stored");
  }
  outgoing_ = std::move(outgoing);
  const bool whole = request.size_bytes() == contents.size_bytes;
  Accept(transfer, whole ? outgoing_->checksum() : "");
  session_.BeginSending(
      outgoing_->Part(request.offset(), request.size_bytes()),
      {.registrations = whole ? contents.registrations : nullptr, .fd = contents.fd});
  return absl::OkStatus();
}

void Responder::Accept(uint64_t transfer, const std::string& checksum) {
  Frame head;
  head.set_transfer(transfer);
  head.mutable_acceptance()->set_checksum(checksum);
  session_.Announce(std::move(head));
}

void Responder::Conclude(absl::StatusOr<std::string> outcome, absl::Time now) {
  if (idle()) return;
  const bool receiving = incoming_ != nullptr;
  session_.End(outcome.ok(), now);
  if (receiving && outcome.ok()) {
    // The caller waits longer once it knows that all has arrived.
    session_.Flush();
    incoming_->Note(TrafficOf(session_.tally(), [this](int path) { return rails_.at(path); }));
    if (const absl::Status status = incoming_->Commit(*outcome); !status.ok()) outcome = status;
  }
  // Before the verdict, so that a caller which hears of a failure can try again at once.
  incoming_.reset();
  outgoing_.reset();
  store_worked_ = true;
  if (!receiving && outcome.ok()) return;

  Frame::Verdict verdict = VerdictOf(outcome.status());
  if (outcome.ok()) {
    verdict.set_checksum(*outcome);
  } else {
    settings_.log(absl::StrCat("cannot ", receiving ? "receive" : "send", " buffer ", buffer_, ": ",
                               outcome.status().message()));
  }
  GiveVerdict(session_.head().transfer(), std::move(verdict));
}

void Responder::GiveVerdict(uint64_t transfer, Frame::Verdict verdict) {
  Frame head;
  head.set_transfer(transfer);
  *head.mutable_verdict() = std::move(verdict);
  session_.Announce(std::move(head));
}

}  // namespace encke::transport
