#include "broker/access/request_scheduler.h"

#include "base/clock.h"
#include "base/wire_format.h"

namespace encke::broker {
namespace {

constexpr absl::Duration kTimeSlice = absl::Milliseconds(5);
// The backlog at which rpc::Server stops reading. A batch pauses there too, or else one message
// could ask for any amount of answers.
constexpr size_t kCongestedBytes = 16 * kMiB;

bool IsCongested(const rpc::Stream& stream) {
  // Held-back replies count only for clients. An admin's session may be a worker's, whose lease
  // renewals must not wait for its assignments to be sent.
  const uint64_t held_back_bytes = stream.identity.is_client() ? stream.held_back_bytes : 0;
  return stream.backlog_bytes() + held_back_bytes >= kCongestedBytes;
}

}  // namespace

rpc::Stream::Handlers RequestScheduler::Wrap(std::shared_ptr<rpc::Stream> stream,
                                             const Input& input, rpc::Stream::Handlers handlers) {
  if (!handlers.on_message) return handlers;
  const std::string principal = stream->identity.principal();
  const auto call =
      std::make_shared<Call>(Call{std::move(stream), input, std::move(handlers), principal});
  return {.on_message = [this, call](const std::string& message) { Receive(call, message); },
          .on_close =
              [call](const absl::Status& status) {
                if (call->queued) Dequeue(*call);
                const rpc::Stream::Handlers last = std::exchange(call->handlers, {});
                if (last.on_close) last.on_close(status);
              },
          // A half-close arrives through a read, so it cannot overtake a queued message.
          .on_half_close = call->handlers.on_half_close};
}

void RequestScheduler::Receive(const std::shared_ptr<Call>& call, const std::string& message) {
  Principal& principal = principals_[call->principal];
  size_t offset = 0;
  while (!principal.behind && !principal.suspended && principal.spent < kTimeSlice &&
         (offset == 0 || !IsCongested(*call->stream))) {
    if (!HandleNext(principal, *call, message, offset)) return;
  }
  call->queued = true;
  call->message = message.substr(offset);
  call->offset = 0;
  call->stream->unhandled_bytes += call->message.size();
  call->stream->PauseReading();
  principal.queue.push_back(call);
}

bool RequestScheduler::HandleNext(Principal& principal, Call& call, const std::string& message,
                                  size_t& offset) const {
  if (!call.stream->listening()) return false;
  const absl::Time start = Now();
  absl::string_view request = absl::string_view(message).substr(offset);
  if (call.input.batched) request = request.substr(0, FirstFieldBytes(request));
  offset += request.size();
  absl::Status status;
  // A field takes at least a byte, so a short request cannot pass the limit.
  if (call.input.type != nullptr && request.size() > fields_.value()) {
    status = fields_.Check("the request's fields come to", CountFields(request, *call.input.type),
                           "split it into several");
  }
  if (!status.ok()) {
    call.stream->Finish(status);
  } else if (request.size() == message.size()) {
    call.handlers.on_message(message);
  } else {
    call.handlers.on_message(std::string(request));
  }
  principal.spent += Now() - start;
  return offset < message.size();
}

void RequestScheduler::Dequeue(Call& call) {
  call.queued = false;
  call.stream->unhandled_bytes -= std::exchange(call.message, {}).size();
  call.stream->ResumeReading();
}

void RequestScheduler::Serve(Principal& principal) const {
  std::erase_if(principal.queue, [](const auto& call) { return !call->queued; });
  // How many calls in a row could not go on.
  size_t congested = 0;
  while (congested < principal.queue.size() && !principal.suspended &&
         principal.spent < kTimeSlice) {
    std::shared_ptr<Call> call = std::move(principal.queue.front());
    principal.queue.pop_front();
    congested = IsCongested(*call->stream) ? congested + 1 : 0;
    if (congested > 0 || HandleNext(principal, *call, call->message, call->offset)) {
      principal.queue.push_back(std::move(call));
    } else {
      Dequeue(*call);
    }
  }
  principal.behind = !principal.queue.empty() && principal.spent >= kTimeSlice;
  principal.spent = absl::ZeroDuration();
}

bool RequestScheduler::Turn() {
  bool behind = false;
  for (auto entry = principals_.begin(); entry != principals_.end();) {
    Principal& principal = entry->second;
    Serve(principal);
    behind |= principal.behind;
    entry = principal.queue.empty() && !principal.suspended ? principals_.erase(entry)
                                                            : std::next(entry);
  }
  return behind;
}

}  // namespace encke::broker
