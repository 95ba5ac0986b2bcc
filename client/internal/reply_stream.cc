#include "client/internal/reply_stream.h"

#include <deque>

#include "base/units.h"
#include "client/internal/waiting.h"

namespace encke::client {

// Filled on the connection's thread, and read on the caller's.
struct ReplyStream::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> messages;
  uint64_t bytes = 0;
  std::optional<absl::Status> end;
  bool complete = false;
};

ReplyStream::ReplyStream(BrokerConnection& connection, BrokerConnection::Call call)
    : connection_(connection), queue_(std::make_shared<Queue>()) {
  call.timeout = absl::InfiniteDuration();
  call.on_message = [queue = queue_](const std::string& message) {
    constexpr uint64_t kMaxBytes = 256 * kMiB;
    const std::lock_guard lock(queue->mutex);
    if (queue->end) return;
    queue->bytes += message.size();
    queue->messages.push_back(message);
    if (queue->bytes > kMaxBytes)
      queue->end = absl::ResourceExhaustedError("messages came faster than they were read");
    queue->changed.notify_one();
  };
  call.on_close = [queue = queue_](const absl::Status& status) {
    const std::lock_guard lock(queue->mutex);
    queue->complete = !queue->end && status.ok();
    if (!queue->end)
      queue->end = status.ok() ? absl::UnavailableError("the broker ended the call") : status;
    queue->changed.notify_one();
  };
  call_ = connection_.Start(std::move(call));
}

absl::StatusOr<std::string> ReplyStream::Next(absl::Time deadline) {
  std::unique_lock lock(queue_->mutex);
  const auto ready = [this] { return queue_->end || !queue_->messages.empty(); };
  if (Now() > deadline || !AwaitUntil(queue_->changed, lock, deadline, ready)) {
    return absl::DeadlineExceededError("the deadline has passed");
  }
  if (queue_->messages.empty()) return *queue_->end;
  std::string message = std::move(queue_->messages.front());
  queue_->messages.pop_front();
  queue_->bytes -= message.size();
  return message;
}

bool ReplyStream::complete() const {
  const std::lock_guard lock(queue_->mutex);
  return queue_->complete;
}

}  // namespace encke::client
