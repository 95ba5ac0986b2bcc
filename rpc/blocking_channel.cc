#include "rpc/blocking_channel.h"

#include <array>
#include <mutex>

#include "base/unique_handle.h"
#include "rpc/call.h"
#include "rpc/settings.h"

namespace encke::rpc {
namespace {

absl::StatusOr<std::string> Exchange(grpc_call* call, grpc_completion_queue* queue,
                                     const Claim& claim, std::string request) {
  ClaimHeaders claim_headers(claim);
  grpc_byte_buffer* sent = ToByteBuffer(std::move(request));
  grpc_byte_buffer* received = nullptr;
  grpc_metadata_array headers{};
  grpc_metadata_array trailers{};
  grpc_status_code code = GRPC_STATUS_INTERNAL;
  grpc_slice text = grpc_empty_slice();
  const std::array<grpc_op, 6> operations = {{
      claim_headers.SendOperation(),
      {.op = GRPC_OP_SEND_MESSAGE, .data = {.send_message = {sent}}},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {.op = GRPC_OP_RECV_INITIAL_METADATA, .data = {.recv_initial_metadata = {&headers}}},
      {.op = GRPC_OP_RECV_MESSAGE, .data = {.recv_message = {&received}}},
      {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
       .data = {.recv_status_on_client = {&trailers, &code, &text, nullptr}}},
  }};
  if (grpc_call_start_batch(call, operations.data(), operations.size(), call, nullptr) ==
      GRPC_CALL_OK) {
    // This wait needs no deadline, since the call has one.
    grpc_completion_queue_pluck(queue, call, GrpcDeadline(absl::InfiniteFuture()), nullptr);
  }
  absl::Status status(static_cast<absl::StatusCode>(code), SliceText(text));
  if (received == nullptr) status.Update(absl::UnavailableError("it sent no reply"));
  std::string reply = received == nullptr ? "" : ConsumeByteBuffer(received);
  grpc_byte_buffer_destroy(sent);
  grpc_metadata_array_destroy(&headers);
  grpc_metadata_array_destroy(&trailers);
  grpc_slice_unref(text);
  if (!status.ok()) return status;
  return reply;
}

}  // namespace

struct BlockingChannel::State {
  const Address address;
  const ChannelOptions options;
  grpc_completion_queue* queue = nullptr;
  UniqueHandle<grpc_channel, grpc_channel_destroy> channel{nullptr};
  std::mutex mutex;
  grpc_call* call = nullptr;
  bool interrupted = false;
  int timeouts_in_a_row = 0;
};

BlockingChannel::BlockingChannel(const Address& address, const ChannelOptions& options)
    : state_(new State{address, options}) {
  StartGrpc();
  state_->queue = grpc_completion_queue_create_for_pluck(nullptr);
}

BlockingChannel::~BlockingChannel() {
  state_->channel.reset();
  grpc_completion_queue_shutdown(state_->queue);
  grpc_completion_queue_destroy(state_->queue);
}

absl::StatusOr<std::string> BlockingChannel::Call(const std::string& method, std::string request,
                                                  absl::Time deadline) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (state.interrupted) return absl::CancelledError("the call was cancelled");
  if (!state.channel) state.channel.reset(CreateChannel(state.address, state.options));
  const grpc_slice path = grpc_slice_from_copied_string(MethodPath(method).c_str());
  grpc_call* call = state.call = grpc_channel_create_call(
      state.channel.get(), nullptr, 0, state.queue, path, nullptr, GrpcDeadline(deadline), nullptr);
  grpc_slice_unref(path);
  lock.unlock();
  absl::StatusOr<std::string> reply =
      Exchange(call, state.queue, state.options.claim, std::move(request));
  lock.lock();
  grpc_call_unref(std::exchange(state.call, nullptr));
  // One timeout keeps the connection: a new handshake would only burden a server that is slow.
  state.timeouts_in_a_row =
      absl::IsDeadlineExceeded(reply.status()) ? state.timeouts_in_a_row + 1 : 0;
  if (absl::IsUnavailable(reply.status()) || state.timeouts_in_a_row == 2) {
    state.channel.reset();
    state.timeouts_in_a_row = 0;
  }
  return reply;
}

void BlockingChannel::Interrupt() {
  const std::lock_guard lock(state_->mutex);
  state_->interrupted = true;
  if (state_->call != nullptr) grpc_call_cancel(state_->call, nullptr);
}

}  // namespace encke::rpc
