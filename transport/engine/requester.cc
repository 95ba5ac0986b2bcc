#include "transport/engine/requester.h"

#include "base/status.h"
#include "base/text.h"
#include "rpc/status.h"
#include "transport/traffic.h"

namespace encke::transport {
namespace {

// How long a transfer waits for RDMA to come up before it begins on TCP.
constexpr absl::Duration kWaitForRdma = absl::Seconds(2);
constexpr absl::Duration kWaitForWithdrawal = absl::Seconds(2);
// A shorter part is read sooner than RDMA is set up.
constexpr uint64_t kMinRdmaReadBytes = 1 * kMiB;
// A disk is given one more period of patience to sync each such amount.
constexpr uint64_t kSyncedBytesPerTimeout = 256 * kMiB;

bool WantsRdma(const Frame::Request& request) {
  switch (request.verb()) {
    case Frame::Request::PUT:
    case Frame::Request::GET:
      return true;
    case Frame::Request::READ:
      return request.rdma_only() || request.size_bytes() >= kMinRdmaReadBytes;
    default:
      return request.rdma_only();
  }
}

}  // namespace

void Requester::Begin(Call call, absl::Time now) {
  call_ = std::move(call);
  stage_ = Stage::kConnecting;
  last_progress_ = now;
  result_.reset();
  dialer_.BeginCall(WantsRdma(call_.request), now);
}

void Requester::Watch(Poller& poller) {
  session_.Watch(poller);
  dialer_.Watch(poller);
}

absl::Time Requester::Turn(absl::Time now) {
  const uint64_t before_bytes = done_bytes();
  absl::Time next = session_.Turn(now, /*active=*/stage_ != Stage::kConnecting);
  if (done_bytes() != before_bytes) last_progress_ = now;
  if (const auto& outcome = session_.outcome()) Conclude(*outcome, now);
  if (!result_) {
    // Until the links have run dry, some may have been closed since the last call.
    const bool settled = next > now;
    next = std::min(next, dialer_.Turn(now));
    if (stage_ == Stage::kConnecting && settled && IsConnected(now)) {
      Ask(now);
    } else if (const absl::Status hope = CheckHope(now); !hope.ok()) {
      Finish(hope, now);
    }
  }
  session_.Flush();
  if (stage_ == Stage::kConnecting && now < last_progress_ + kWaitForRdma) {
    next = std::min(next, last_progress_ + kWaitForRdma);
  }
  return std::min(next, Deadline());
}

bool Requester::IsConnected(absl::Time now) const {
  if (session_.Has(v1::Traffic::RDMA)) return true;
  if (session_.empty() || call_.request.rdma_only()) return false;
  return !dialer_.ExpectsRdma() || now >= last_progress_ + std::min(kWaitForRdma, timeout_ / 2);
}

void Requester::Ask(absl::Time now) {
  if (call_.request.verb() == Frame::Request::VERB_UNSPECIFIED) return Finish("", now);
  stage_ = Stage::kAsking;
  last_progress_ = now;
  ++transfers_;
  Frame head;
  *head.mutable_request() = call_.request;
  Announce(std::move(head));
}

void Requester::Heard(const Frame& frame, absl::Time now) {
  if (result_ || stage_ == Stage::kConnecting || frame.transfer() != transfers_) return;
  if (!frame.has_verdict()) {
    if (stage_ == Stage::kAsking && frame.has_acceptance()) Move(frame.acceptance(), now);
    return;
  }
  absl::Status status = stage_ == Stage::kWithdrawing ? failure_ : absl::OkStatus();
  status.Update(rpc::FromRefusal(frame.verdict().refusal()));
  if (!is_put() && call_.request.verb() != Frame::Request::RELEASE) {
    status.Update(absl::DataLossError("the node ended the transfer too soon"));
  }
  if (!status.ok()) return Finish(status, now);
  Finish(frame.verdict().checksum(), now);
}

void Requester::Lost(size_t path, const absl::Status& why, absl::Time now) {
  dialer_.Lost(path, why, !result_ && stage_ != Stage::kConnecting, now);
}

void Requester::Move(const Frame::Acceptance& acceptance, absl::Time now) {
  stage_ = Stage::kMoving;
  last_progress_ = now;
  stored_checksum_ = acceptance.checksum();
  Announce({});
  const TransferMemory memory{.registrations = call_.registrations,
                              .file_offset = call_.request.offset()};
  if (is_put()) {
    session_.BeginSending(call_.source, memory);
  } else {
    session_.BeginReceiving(call_.sink, memory, call_.request.rdma_only(), now);
  }
}

// For a transfer that this end brings to its end.
void Requester::Conclude(absl::StatusOr<std::string> outcome, absl::Time now) {
  if (outcome.ok()) {
    if (const absl::Status status = CheckChecksum(*outcome); !status.ok()) outcome = status;
  }
  if (!is_put()) return Finish(std::move(outcome), now);
  // Once the node has answered, it has let go of the buffer, and the caller may try again.
  stage_ = Stage::kWithdrawing;
  last_progress_ = now;
  failure_ = outcome.status();
  session_.End(/*succeeded=*/false, now);
  Frame head;
  *head.mutable_verdict() = VerdictOf(failure_);
  Announce(std::move(head));
}

absl::Status Requester::CheckChecksum(const std::string& checksum) const {
  if (!stored_checksum_.empty() && checksum != stored_checksum_) {
    return absl::DataLossError("the node's copy has been damaged since it was stored");
  }
  if (call_.checksum.empty() || checksum == call_.checksum) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("its checksum is ", checksum, ", not ", Printable(call_.checksum)));
}

absl::Status Requester::CheckHope(absl::Time now) const {
  if (stage_ == Stage::kWithdrawing) return now < Deadline() ? absl::OkStatus() : failure_;
  const bool lacks_rdma =
      call_.request.rdma_only() && !session_.Has(v1::Traffic::RDMA) && !session_.silent();
  if (lacks_rdma &&
      (now >= Deadline() || (stage_ == Stage::kConnecting && dialer_.AllFailed(true)))) {
    return absl::FailedPreconditionError(absl::StrCat("RDMA is required, and no rail has it (",
                                                      dialer_.Failures(true),
                                                      "); repair one, or allow other rails"));
  }
  if (session_.silent() && stage_ == Stage::kMoving && dialer_.NodeIsGone()) {
    return absl::UnavailableError(
        absl::StrCat("the node has gone (", dialer_.Failures(false), ")"));
  }
  if (session_.empty() && stage_ != Stage::kMoving && dialer_.AllFailed(false)) {
    return absl::UnavailableError(
        absl::StrCat("cannot reach the node (", dialer_.Failures(false), ")"));
  }
  if (now < Deadline()) return absl::OkStatus();
  const std::string failures = dialer_.Failures(false);
  if (failures.empty()) return NothingHasMoved(timeout_);
  return absl::UnavailableError(
      absl::StrCat(NothingHasMoved(timeout_).message(), " (", failures, ")"));
}

absl::Time Requester::Deadline() const {
  if (stage_ == Stage::kWithdrawing) return last_progress_ + kWaitForWithdrawal;
  const uint64_t size_bytes = call_.request.size_bytes();
  const bool syncing = is_put() && done_bytes() == size_bytes;
  return last_progress_ + timeout_ * (1 + (syncing ? size_bytes / kSyncedBytesPerTimeout : 0));
}

void Requester::Finish(absl::StatusOr<std::string> result, absl::Time now) {
  const absl::Status status = result.status();
  result_ = std::move(result);
  if (stage_ == Stage::kConnecting) return;
  session_.End(status.ok(), now);
  RecordTraffic();
  Frame head;
  *head.mutable_verdict() = VerdictOf(status);
  Announce(std::move(head));
}

void Requester::RecordTraffic() {
  const auto rail_of = [this](size_t path) {
    v1::Traffic::Rail rail;
    // The tally of a Put is the node's, which could name any path.
    if (path >= dialer_.size()) return rail;
    rail.set_transport(dialer_.path(path).transport);
    rail.set_address(dialer_.path(path).address);
    return rail;
  };
  AddTraffic(TrafficOf(session_.tally(), rail_of), traffic_);
}

void Requester::Leave(absl::Time now) {
  if (!result_) Finish(absl::CancelledError("the transfer was interrupted"), now);
  Frame head = session_.head();
  head.set_farewell(true);
  Announce(std::move(head));
  session_.Flush();
}

void Requester::Announce(Frame head) {
  head.set_transfer(transfers_);
  session_.Announce(std::move(head));
}

}  // namespace encke::transport
