#include "client/internal/reply_stream.h"

#include <deque>

#include "base/units.h"
#include "client/internal/waiting.h"

namespace encke::client {

// Carries a call's messages from the link's thread to the caller's.
class ReplyStream::Mailbox {
 public:
  void Add(const std::string& message) {
    constexpr uint64_t kMaxBytes = 256 * kMiB;
    const std::lock_guard lock(mutex_);
    if (end_) return;
    bytes_ += message.size();
    messages_.push_back(message);
    if (bytes_ > kMaxBytes)
      end_ = absl::ResourceExhaustedError("messages came faster than they were read");
    changed_.notify_one();
  }

  void Close(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    complete_ = !end_ && status.ok();
    if (!end_) end_ = status.ok() ? absl::UnavailableError("the broker ended the call") : status;
    changed_.notify_one();
  }

  absl::StatusOr<std::string> Take(absl::Time deadline) {
    std::unique_lock lock(mutex_);
    if (Now() > deadline ||
        !AwaitUntil(changed_, lock, deadline, [this] { return end_ || !messages_.empty(); })) {
      return absl::DeadlineExceededError("the deadline has passed");
    }
    if (messages_.empty()) return *end_;
    std::string message = std::move(messages_.front());
    messages_.pop_front();
    bytes_ -= message.size();
    return message;
  }

  bool complete() {
    const std::lock_guard lock(mutex_);
    return complete_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> messages_;
  uint64_t bytes_ = 0;
  std::optional<absl::Status> end_;
  bool complete_ = false;
};

ReplyStream::ReplyStream(BrokerConnection& link, BrokerConnection::Call call)
    : connection_(link), mailbox_(std::make_shared<Mailbox>()) {
  call.timeout = absl::InfiniteDuration();
  call.on_message = std::bind_front(&Mailbox::Add, mailbox_);
  call.on_close = std::bind_front(&Mailbox::Close, mailbox_);
  call_ = connection_.Start(std::move(call));
}

absl::StatusOr<std::string> ReplyStream::Take(absl::Time deadline) {
  return mailbox_->Take(deadline);
}

bool ReplyStream::complete() const { return mailbox_->complete(); }

}  // namespace encke::client
