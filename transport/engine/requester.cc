#include "transport/engine/requester.h"

#include "base/status.h"
#include "base/text.h"
#include "rpc/status.h"
#include "transport/traffic.h"

namespace encke::transport {
namespace {

// How long a transfer waits for RDMA to come up before it begins on TCP.
constexpr absl::Duration kWaitForRdma = absl::Seconds(2);
constexpr absl::Duration kAbortTimeout = absl::Seconds(2);
// A shorter range is read over TCP in less time than RDMA takes to set up.
constexpr uint64_t kMinRdmaReadBytes = 1 * kMiB;
// While the node syncs a PUT to disk, it gets one extra timeout for each such amount.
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

void Requester::Begin(TransferSpec spec, absl::Time now) {
  spec_ = std::move(spec);
  stage_ = Stage::kConnecting;
  last_progress_ = now;
  result_.reset();
  dialer_.BeginRequest(WantsRdma(spec_.request), now);
}

void Requester::Watch(Poller& poller) {
  session_.Watch(poller);
  dialer_.Watch(poller);
}

absl::Time Requester::Step(absl::Time now) {
  const uint64_t before_bytes = done_bytes();
  absl::Time next = session_.Step(now, /*active=*/stage_ != Stage::kConnecting);
  if (done_bytes() != before_bytes) last_progress_ = now;
  if (const auto& outcome = session_.outcome()) HandleOutcome(*outcome, now);
  if (!result_) {
    // Send the request only once the links have no events left: one may have closed while idle.
    const bool links_idle = next > now;
    next = std::min(next, dialer_.Step(now));
    if (stage_ == Stage::kConnecting && links_idle && IsConnected(now)) {
      SendRequest(now);
    } else if (const absl::Status status = CheckCanContinue(now); !status.ok()) {
      Finish(status, now);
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
  if (session_.empty() || spec_.request.rdma_only()) return false;
  return !dialer_.ExpectsRdma() || now >= last_progress_ + std::min(kWaitForRdma, timeout_ / 2);
}

void Requester::SendRequest(absl::Time now) {
  if (spec_.request.verb() == Frame::Request::VERB_UNSPECIFIED) return Finish("", now);
  stage_ = Stage::kRequesting;
  last_progress_ = now;
  ++transfers_;
  Frame header;
  *header.mutable_request() = spec_.request;
  SetHeader(std::move(header));
}

void Requester::OnFrame(const Frame& frame, absl::Time now) {
  if (result_ || stage_ == Stage::kConnecting || frame.transfer() != transfers_) return;
  if (!frame.has_verdict()) {
    if (stage_ == Stage::kRequesting && frame.has_acceptance())
      BeginTransfer(frame.acceptance(), now);
    return;
  }
  absl::Status status = stage_ == Stage::kAborting ? abort_reason_ : absl::OkStatus();
  status.Update(rpc::FromRefusal(frame.verdict().refusal()));
  if (!is_put() && spec_.request.verb() != Frame::Request::RELEASE) {
    status.Update(absl::DataLossError("the node ended the transfer too soon"));
  }
  if (!status.ok()) return Finish(status, now);
  Finish(frame.verdict().checksum(), now);
}

void Requester::OnLinkLost(size_t path, const absl::Status& why, absl::Time now) {
  dialer_.OnLinkLost(path, why, !result_ && stage_ != Stage::kConnecting, now);
}

void Requester::BeginTransfer(const Frame::Acceptance& acceptance, absl::Time now) {
  stage_ = Stage::kTransferring;
  last_progress_ = now;
  stored_checksum_ = acceptance.checksum();
  SetHeader({});
  const TransferMemory memory{.registrations = spec_.registrations,
                              .file_offset = spec_.request.offset(),
                              .dma_buf = spec_.device.dma_buf};
  if (is_put()) {
    session_.BeginSending(spec_.source, memory);
  } else {
    session_.BeginReceiving(spec_.sink, memory, spec_.request.rdma_only(), now,
                            spec_.device.on_block);
  }
}

// Handles an outcome that this end reached: all chunks received, or a local failure.
void Requester::HandleOutcome(absl::StatusOr<std::string> outcome, absl::Time now) {
  if (outcome.ok()) {
    if (const absl::Status status = CheckChecksum(*outcome); !status.ok()) outcome = status;
  }
  if (!is_put()) return Finish(std::move(outcome), now);
  // Wait for the node's verdict: by then it has released the buffer, so the caller can retry.
  stage_ = Stage::kAborting;
  last_progress_ = now;
  abort_reason_ = outcome.status();
  session_.End(/*succeeded=*/false, now);
  Frame header;
  *header.mutable_verdict() = VerdictOf(abort_reason_);
  SetHeader(std::move(header));
}

absl::Status Requester::CheckChecksum(const std::string& checksum) const {
  if (!stored_checksum_.empty() && checksum != stored_checksum_) {
    return absl::DataLossError("the node's copy has been damaged since it was stored");
  }
  if (spec_.checksum.empty() || checksum == spec_.checksum) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("its checksum is ", checksum, ", not ", Printable(spec_.checksum)));
}

absl::Status Requester::CheckCanContinue(absl::Time now) const {
  if (stage_ == Stage::kAborting) return now < Deadline() ? absl::OkStatus() : abort_reason_;
  const bool lacks_rdma =
      spec_.request.rdma_only() && !session_.Has(v1::Traffic::RDMA) && !session_.silent();
  if (lacks_rdma &&
      (now >= Deadline() || (stage_ == Stage::kConnecting && dialer_.AllFailed(true)))) {
    return absl::FailedPreconditionError(absl::StrCat("RDMA is required, and no rail has it (",
                                                      dialer_.Failures(true),
                                                      "); repair one, or allow other rails"));
  }
  if (session_.silent() && stage_ == Stage::kTransferring && dialer_.NodeIsGone()) {
    return absl::UnavailableError(
        absl::StrCat("the node has gone (", dialer_.Failures(false), ")"));
  }
  if (session_.empty() && stage_ != Stage::kTransferring && dialer_.AllFailed(false)) {
    return absl::UnavailableError(
        absl::StrCat("cannot reach the node (", dialer_.Failures(false), ")"));
  }
  if (now < Deadline()) return absl::OkStatus();
  const std::string failures = dialer_.Failures(false);
  if (failures.empty()) return NoProgressError(timeout_);
  return absl::UnavailableError(
      absl::StrCat(NoProgressError(timeout_).message(), " (", failures, ")"));
}

absl::Time Requester::Deadline() const {
  if (stage_ == Stage::kAborting) return last_progress_ + kAbortTimeout;
  const uint64_t size_bytes = spec_.request.size_bytes();
  const bool syncing = is_put() && done_bytes() == size_bytes;
  return last_progress_ + timeout_ * (1 + (syncing ? size_bytes / kSyncedBytesPerTimeout : 0));
}

void Requester::Finish(absl::StatusOr<std::string> result, absl::Time now) {
  const absl::Status status = result.status();
  result_ = std::move(result);
  if (stage_ == Stage::kConnecting) return;
  session_.End(status.ok(), now);
  RecordTraffic();
  Frame header;
  *header.mutable_verdict() = VerdictOf(status);
  SetHeader(std::move(header));
}

void Requester::RecordTraffic() {
  const auto rail_of = [this](size_t path) {
    v1::Traffic::Rail rail;
    // A PUT's stats come from the node, so the index may be out of range.
    if (path >= dialer_.size()) return rail;
    rail.set_transport(dialer_.path(path).transport);
    rail.set_address(dialer_.path(path).address);
    return rail;
  };
  AddTraffic(TrafficOf(session_.stats(), rail_of), traffic_);
}

void Requester::Close(absl::Time now) {
  if (!result_) Finish(absl::CancelledError("the transfer was interrupted"), now);
  Frame header = session_.header();
  header.set_farewell(true);
  SetHeader(std::move(header));
  session_.Flush();
}

void Requester::SetHeader(Frame header) {
  header.set_transfer(transfers_);
  session_.SetHeader(std::move(header));
}

}  // namespace encke::transport
