#include "client/internal/buffer_state.h"

#include "absl/strings/match.h"
#include "base/text.h"
#include "client/internal/broker_connection.h"
#include "client/internal/waiting.h"
#include "proto/buffers.h"
#include "proto/schema.h"

namespace encke::client {

Buffer::Buffer(const std::string& id)
    : state_(std::make_shared<BufferState>(ValidUtf8(id), absl::OkStatus())) {}

std::string Buffer::id() const { return state_->id(); }

void DropBatcher::Disconnect() {
  const std::lock_guard lock(mutex_);
  connection_ = nullptr;
}

void DropBatcher::Drop(std::string id) {
  constexpr absl::Duration kDelay = absl::Milliseconds(2);
  const std::lock_guard lock(mutex_);
  if (connection_ == nullptr) return;
  ids_.push_back(std::move(id));
  if (ids_.size() > 1) return;
  connection_->RunAfter(kDelay, [self = shared_from_this()] { self->Flush(); });
}

// Failures are ignored, since the broker frees the buffers anyway when the client goes away.
void DropBatcher::Flush() {
  const std::lock_guard lock(mutex_);
  while (connection_ != nullptr && !ids_.empty()) {
    const auto names = std::make_shared<v1::BufferNames>();
    for (; !ids_.empty() && names->ids_size() < schema::kMaxNamesPerCall; ids_.pop_back())
      names->add_ids(ids_.back());
    connection_->Start({.method = "DropBuffers", .request = names, .on_close = [](const auto&) {}});
  }
}

BufferState::~BufferState() {
  if (drops_ != nullptr) drops_->Drop(id_);
}

std::string BufferState::id() const {
  const std::lock_guard lock(mutex_);
  return id_;
}

std::optional<absl::Status> BufferState::AwaitOutcome(absl::Time deadline) const {
  std::unique_lock lock(mutex_);
  AwaitUntil(changed_, lock, deadline, [this] { return outcome_.has_value(); });
  return outcome_;
}

std::optional<v1::Array> BufferState::layout() const {
  const std::lock_guard lock(mutex_);
  return layout_;
}

void BufferState::SetLayout(const v1::Array& array) {
  const std::lock_guard lock(mutex_);
  layout_ = schema::LayoutOf(array);
}

bool BufferState::NamesProduct() const { return is_named_ && absl::StrContains(id(), ':'); }

bool BufferState::SetOutcome(const absl::Status& outcome) {
  if (outcome_) return false;
  outcome_ = outcome;
  producer_unsent = false;
  changed_.notify_all();
  return true;
}

void BufferState::Confirm(std::shared_ptr<DropBatcher> drops) {
  const std::lock_guard lock(mutex_);
  if (SetOutcome(absl::OkStatus())) drops_ = std::move(drops);
}

void BufferState::Alias(const std::string& id, std::optional<Buffer> owner) {
  // Refer to the original owner, or a long loop of jobs would build a long chain of aliases.
  if (owner) {
    std::unique_lock lock(owner->state().mutex_);
    std::optional<Buffer> original = owner->state().owner_;
    lock.unlock();
    if (original) owner = std::move(original);
  }
  const std::lock_guard lock(mutex_);
  if (!SetOutcome(absl::OkStatus())) return;
  id_ = id;
  owner_ = std::move(owner);
}

void BufferState::Fail(const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  SetOutcome(cause);
}

}  // namespace encke::client
