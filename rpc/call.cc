#include "rpc/call.h"

#include <grpc/byte_buffer_reader.h>

#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/units.h"

namespace encke::rpc {
namespace {

constexpr size_t kMaxMergedBytes = 1 * kMiB;
constexpr size_t kPauseBacklogBytes = 16 * kMiB;
constexpr size_t kMaxBacklogBytes = 256 * kMiB;

// Empty messages take memory too.
constexpr size_t kEmptyMessageBytes = 64;

size_t BacklogCost(const std::string& bytes) {
  return bytes.empty() ? kEmptyMessageBytes : bytes.size();
}

// A status message travels percent-encoded in a header, which clients drop if it exceeds 8 KiB.
std::string FitForHeader(absl::string_view message) {
  constexpr size_t kMaxEncodedBytes = 7000;
  size_t encoded_bytes = 0;
  for (size_t at = 0; at < message.size(); ++at) {
    encoded_bytes += absl::ascii_isprint(message[at]) && message[at] != '%' ? 1 : 3;
    if (encoded_bytes > kMaxEncodedBytes) return ValidUtf8(message.substr(0, at)) + " [cut short]";
  }
  return ValidUtf8(message);
}

}  // namespace

grpc_byte_buffer* ToByteBuffer(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  grpc_slice slice = grpc_slice_new_with_user_data(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
      owned);
  grpc_byte_buffer* buffer = grpc_raw_byte_buffer_create(&slice, 1);
  grpc_slice_unref(slice);
  return buffer;
}

std::string ConsumeByteBuffer(grpc_byte_buffer* buffer) {
  std::string bytes;
  bytes.reserve(grpc_byte_buffer_length(buffer));
  grpc_byte_buffer_reader reader;
  grpc_byte_buffer_reader_init(&reader, buffer);
  for (grpc_slice* slice = nullptr; grpc_byte_buffer_reader_peek(&reader, &slice) != 0;) {
    bytes.append(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(*slice)),
                 GRPC_SLICE_LENGTH(*slice));
  }
  grpc_byte_buffer_reader_destroy(&reader);
  grpc_byte_buffer_destroy(buffer);
  return bytes;
}

void CallSet::Add(std::shared_ptr<Call> call) {
  const std::lock_guard lock(mutex_);
  calls_.insert(std::move(call));
}

void CallSet::Remove(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock(mutex_);
  calls_.erase(call);
}

size_t CallSet::size() const {
  const std::lock_guard lock(mutex_);
  return calls_.size();
}

void CallSet::AbandonAll() {
  std::unique_lock lock(mutex_);
  const std::set<std::shared_ptr<Call>> calls = std::exchange(calls_, {});
  lock.unlock();
  for (const std::shared_ptr<Call>& call : calls) call->Abandon();
}

std::shared_ptr<Call> Call::Adopt(Side side, grpc_call* call, Reactor& reactor, CallSet& owner) {
  auto adopted = std::make_shared<Call>(side, call, reactor, owner);
  adopted->self_ = adopted;
  owner.Add(adopted);
  return adopted;
}

Call::Call(Side side, grpc_call* call, Reactor& reactor, CallSet& owner)
    : side_(side), reactor_(reactor), owner_(owner), call_(call) {}

void Call::Begin(Handlers handlers, const Claim& claim) {
  auto shared = std::make_shared<const Handlers>(std::move(handlers));
  const std::lock_guard lock(mutex_);
  if (over_) return;
  handlers_ = std::move(shared);
  claim_headers_.emplace(claim);
  StartRead();
  if (side_ == Side::kServer) {
    AwaitEnd();
  } else {
    RequestWrite();
  }
}

void Call::Flush() {
  const std::lock_guard lock(mutex_);
  flush_requested_ = false;
  StartWrite();
}

void Call::ContinueReading() {
  const std::lock_guard lock(mutex_);
  StartReadIfAllowed();
}

void Call::Abandon() {
  // The handlers are destroyed after unlocking, since what they capture may call this stream.
  std::shared_ptr<const Handlers> handlers;
  const std::lock_guard lock(mutex_);
  CancelLocked(side_ == Side::kServer ? absl::UnavailableError("the server is shutting down")
                                      : absl::CancelledError("the call was cancelled"));
  over_ = true;
  handlers = std::move(handlers_);
  ReleaseIfDone();
}

void Call::SendBytes(std::string serialized) { Enqueue({std::move(serialized), nullptr}); }

void Call::SendBatched(const google::protobuf::Message& message) {
  Enqueue({message.SerializeAsString(), message.GetDescriptor()});
}

void Call::Finish(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  if (writes_ended_ || finish_) return;
  finish_ = status;
  RequestWrite();
}

void Call::Abort(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  CancelLocked(status);
}

size_t Call::backlog_bytes() const {
  const std::lock_guard lock(mutex_);
  return backlog_bytes_;
}

void Call::PauseReading() {
  const std::lock_guard lock(mutex_);
  ++pauses_;
}

void Call::ResumeReading() {
  const std::lock_guard lock(mutex_);
  --pauses_;
  StartReadIfAllowed();
}

Completion Call::CompletionFor(void (Call::*step)(bool)) {
  return [this, step](bool ok) {
    const std::shared_ptr<Call> alive = shared_from_this();
    (this->*step)(ok);
    const std::lock_guard lock(mutex_);
    --pending_batches_;
    ReleaseIfDone();
  };
}

void Call::Enqueue(Outgoing message) {
  const size_t size_bytes = message.bytes.size();
  const std::lock_guard lock(mutex_);
  if (writes_ended_ || finish_) return;
  if (size_bytes > kMaxMessageBytes) {
    return CancelLocked(absl::ResourceExhaustedError(
        absl::StrCat("a message of ", FormatBytes(size_bytes), " exceeds the limit of ",
                     FormatBytes(kMaxMessageBytes))));
  }
  if (backlog_bytes_ + size_bytes > kMaxBacklogBytes) {
    return CancelLocked(absl::ResourceExhaustedError(absl::StrCat(
        "the receiver is too slow: ", FormatBytes(kMaxBacklogBytes), " wait to be sent to it")));
  }
  if (message.merge_type != nullptr && !outgoing_.empty() &&
      outgoing_.back().merge_type == message.merge_type &&
      outgoing_.back().bytes.size() + size_bytes <= kMaxMergedBytes) {
    // Protobuf parses two concatenated messages as one, with the repeated fields of both.
    backlog_bytes_ -= BacklogCost(outgoing_.back().bytes);
    outgoing_.back().bytes += message.bytes;
  } else {
    outgoing_.push_back(std::move(message));
  }
  backlog_bytes_ += BacklogCost(outgoing_.back().bytes);
  RequestWrite();
}

// Null once this side wants no more messages.
std::shared_ptr<const Stream::Handlers> Call::ListeningHandlers() const {
  const std::lock_guard lock(mutex_);
  return cancel_reason_ || (side_ == Side::kServer && finish_) ? nullptr : handlers_;
}

void Call::StartBatch(std::span<const grpc_op> operations, Completion& completion) {
  NoteTagSent(&completion);
  if (grpc_call_start_batch(call_, operations.data(), operations.size(), &completion, nullptr) ==
      GRPC_CALL_OK) {
    ++pending_batches_;
  } else {
    CancelLocked(absl::InternalError("gRPC refused an operation"));
  }
}

void Call::StartRead() {
  std::array<grpc_op, 2> operations{};
  size_t count = 0;
  if (side_ == Side::kClient && !std::exchange(asked_for_headers_, true)) {
    operations[count++] = {.op = GRPC_OP_RECV_INITIAL_METADATA,
                           .data = {.recv_initial_metadata = {&headers_}}};
  }
  operations[count++] = {.op = GRPC_OP_RECV_MESSAGE, .data = {.recv_message = {&being_read_}}};
  StartBatch({operations.data(), count}, read_);
}

void Call::StartReadIfAllowed() {
  if (over_ || (side_ == Side::kServer && backlog_bytes_ >= kPauseBacklogBytes)) return;
  if (pauses_ > 0 && !cancel_reason_) return;
  if (std::exchange(between_reads_, false)) StartRead();
}

// Headers, a message and the end of the stream share one system call when all are ready.
void Call::StartWrite() {
  if (writing_ || writes_ended_) return;
  std::array<grpc_op, 3> operations{};
  size_t count = 0;
  if (!std::exchange(sent_headers_, true)) {
    operations[count++] =
        claim_headers_ ? claim_headers_->SendOperation() : grpc_op{GRPC_OP_SEND_INITIAL_METADATA};
  }
  if (!outgoing_.empty()) {
    being_written_bytes_ = BacklogCost(outgoing_.front().bytes);
    being_written_ = ToByteBuffer(std::move(outgoing_.front().bytes));
    outgoing_.pop_front();
    operations[count++] = {.op = GRPC_OP_SEND_MESSAGE, .data = {.send_message = {being_written_}}};
  }
  if (outgoing_.empty() && finish_) {
    writes_ended_ = sent_finish_ = true;
    if (side_ == Side::kClient) {
      operations[count++].op = GRPC_OP_SEND_CLOSE_FROM_CLIENT;
    } else {
      status_text_ = grpc_slice_from_copied_string(FitForHeader(finish_->message()).c_str());
      operations[count++] = {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                             .data = {.send_status_from_server = {
                                          .status = static_cast<grpc_status_code>(finish_->code()),
                                          .status_details = &status_text_}}};
    }
  }
  if (count == 0) return;
  writing_ = true;
  StartBatch({operations.data(), count}, written_);
}

void Call::RequestWrite() {
  if (writing_ || writes_ended_) return;
  if (!reactor_.IsCurrent()) return StartWrite();
  if (!std::exchange(flush_requested_, true)) reactor_.FlushAtEndOfTurn(self_);
}

void Call::AwaitEnd() {
  const grpc_op on_client{
      .op = GRPC_OP_RECV_STATUS_ON_CLIENT,
      .data = {.recv_status_on_client = {&trailers_, &status_code_, &status_text_, nullptr}}};
  const grpc_op on_server{.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                          .data = {.recv_close_on_server = {&cancelled_}}};
  StartBatch({side_ == Side::kClient ? &on_client : &on_server, 1}, ended_);
}

void Call::CancelLocked(const absl::Status& status) {
  if (over_ || cancel_reason_) return;
  cancel_reason_ = status;
  StopWriting();
  grpc_call_cancel_with_status(call_, static_cast<grpc_status_code>(status.code()),
                               std::string(status.message()).c_str(), nullptr);
  // A client learns of the end only by reading.
  if (side_ == Side::kClient && pauses_ > 0) StartReadIfAllowed();
}

void Call::StopWriting() {
  writes_ended_ = true;
  outgoing_.clear();
  backlog_bytes_ = being_written_bytes_ = 0;
}

// This may drop `self_`, so the caller must hold a reference of its own.
void Call::ReleaseIfDone() {
  if (!over_ || pending_batches_ > 0 || call_ == nullptr) return;
  grpc_metadata_array_destroy(&headers_);
  grpc_metadata_array_destroy(&trailers_);
  grpc_slice_unref(status_text_);
  grpc_call_unref(std::exchange(call_, nullptr));
  self_.reset();
}

void Call::OnRead(bool /*ok*/) {
  if (being_read_ == nullptr) {
    const std::lock_guard lock(mutex_);
    if (over_) return;
    if (side_ == Side::kClient) return AwaitEnd();
    // A cancellation ends the reads too. Queuing an empty batch lets a cancellation arrive first.
    return StartBatch({}, reads_ended_);
  }
  const std::string bytes = ConsumeByteBuffer(std::exchange(being_read_, nullptr));
  if (const auto handlers = ListeningHandlers(); handlers && handlers->on_message) {
    handlers->on_message(bytes);
  }
  const std::lock_guard lock(mutex_);
  if (over_) return;
  between_reads_ = true;
  if (reactor_.in_burst()) return StartReadIfAllowed();
  // gRPC sends a window update for each read, which should not hold up the answer.
  reactor_.ReadAfterFlush(self_);
}

void Call::OnReadsEnded(bool /*ok*/) {
  if (const auto handlers = ListeningHandlers(); handlers && handlers->on_half_close) {
    handlers->on_half_close();
  }
}

void Call::OnWritten(bool ok) {
  const std::lock_guard lock(mutex_);
  grpc_byte_buffer_destroy(std::exchange(being_written_, nullptr));
  backlog_bytes_ -= std::exchange(being_written_bytes_, 0);
  writing_ = false;
  if (over_) return;
  if (!ok) StopWriting();
  if (!outgoing_.empty() || finish_) RequestWrite();
  StartReadIfAllowed();
}

void Call::OnEnded(bool /*ok*/) {
  std::unique_lock lock(mutex_);
  if (std::exchange(over_, true)) return;
  StopWriting();
  absl::Status status = absl::CancelledError("the client cancelled the call or went away");
  if (cancel_reason_) {
    status = *cancel_reason_;
  } else if (side_ == Side::kClient) {
    status = {static_cast<absl::StatusCode>(status_code_), SliceText(status_text_)};
  } else if (finish_ && sent_finish_) {
    status = *finish_;
  }
  const std::shared_ptr<const Handlers> handlers = std::move(handlers_);
  lock.unlock();
  owner_.Remove(shared_from_this());
  if (handlers->on_close) handlers->on_close(status);
}

}  // namespace encke::rpc
