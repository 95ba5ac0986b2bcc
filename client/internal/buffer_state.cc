#include "client/internal/buffer_state.h"

#include "base/text.h"
#include "client/internal/broker_connection.h"
#include "client/internal/waiting.h"
#include "proto/schema.h"

namespace encke::client {
namespace {

constexpr absl::Duration kDropDelay = absl::Milliseconds(2);

}  // namespace

Buffer::Buffer(const std::string& id)
    : state_(std::make_shared<BufferState>(ValidUtf8(id), absl::OkStatus())) {}

std::string Buffer::id() const { return state_->id(); }

void DropBatcher::SetConnection(BrokerConnection* link) {
  const std::lock_guard lock(mutex_);
  connection_ = link;
}

void DropBatcher::Drop(std::string id) {
  const std::lock_guard lock(mutex_);
  if (connection_ == nullptr) return;
  ids_.push_back(std::move(id));
  if (ids_.size() == 1)
    connection_->RunAfter(kDropDelay, [self = shared_from_this()] { self->Flush(); });
}

// If this fails, the buffers still go with the client.
void DropBatcher::Flush() {
  const std::lock_guard lock(mutex_);
  while (connection_ != nullptr && !ids_.empty()) {
    const auto names = std::make_shared<v1::BufferNames>();
    for (; !ids_.empty() && names->ids_size() < schema::kMaxNamesPerCall; ids_.pop_back())
      names->add_ids(ids_.back());
    connection_->Start({.method = BrokerMethod("DropBuffers"),
                        .request = names,
                        .on_close = [](const absl::Status&) {}});
  }
}

BufferState::~BufferState() {
  if (dropper_ != nullptr) dropper_->Drop(id_);
}

std::string BufferState::id() const {
  const std::lock_guard lock(mutex_);
  return id_;
}

std::optional<absl::Status> BufferState::outcome() const {
  const std::lock_guard lock(mutex_);
  return outcome_;
}

std::optional<absl::Status> BufferState::AwaitOutcome(absl::Time deadline) const {
  std::unique_lock lock(mutex_);
  AwaitUntil(changed_, lock, deadline, [this] { return outcome_.has_value(); });
  return outcome_;
}

template <typename Change>
void BufferState::Settle(const absl::Status& outcome, Change change) {
  const std::lock_guard lock(mutex_);
  if (outcome_) return;
  outcome_ = outcome;
  producer_unsent = false;
  change();
  changed_.notify_all();
}

void BufferState::MarkCreated(std::shared_ptr<DropBatcher> dropper) {
  Settle(absl::OkStatus(), [&] { dropper_ = std::move(dropper); });
}

void BufferState::MarkAlias(const std::string& id, std::optional<Buffer> other) {
  // The owner itself, or else a long loop would make a long chain.
  if (other) {
    BufferState& state = other->state();
    std::unique_lock lock(state.mutex_);
    std::optional<Buffer> owner = state.owner_;
    lock.unlock();
    if (owner) other = std::move(owner);
  }
  Settle(absl::OkStatus(), [&] {
    id_ = id;
    owner_ = std::move(other);
  });
}

void BufferState::Fail(const absl::Status& cause) {
  Settle(cause, [] {});
}

}  // namespace encke::client
