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
    : hold_(std::make_shared<Hold>(ValidUtf8(id), absl::OkStatus())) {}

std::string Buffer::id() const { return hold_->id(); }

void Dropper::SetLink(BrokerConnection* link) {
  const std::lock_guard lock(mutex_);
  link_ = link;
}

void Dropper::Drop(std::string id) {
  const std::lock_guard lock(mutex_);
  if (link_ == nullptr) return;
  ids_.push_back(std::move(id));
  if (ids_.size() == 1) link_->Later(kDropDelay, [self = shared_from_this()] { self->Flush(); });
}

// If this fails, the buffers still go with the client.
void Dropper::Flush() {
  const std::lock_guard lock(mutex_);
  while (link_ != nullptr && !ids_.empty()) {
    const auto names = std::make_shared<v1::BufferNames>();
    for (; !ids_.empty() && names->ids_size() < schema::kMaxNamesPerCall; ids_.pop_back())
      names->add_ids(ids_.back());
    link_->Start({.method = BrokerMethod("DropBuffers"),
                  .request = names,
                  .on_close = [](const absl::Status&) {}});
  }
}

Hold::~Hold() {
  if (dropper_ != nullptr) dropper_->Drop(id_);
}

std::string Hold::id() const {
  const std::lock_guard lock(mutex_);
  return id_;
}

std::optional<absl::Status> Hold::fate() const {
  const std::lock_guard lock(mutex_);
  return fate_;
}

std::optional<absl::Status> Hold::AwaitFate(absl::Time deadline) const {
  std::unique_lock lock(mutex_);
  AwaitUntil(settled_, lock, deadline, [this] { return fate_.has_value(); });
  return fate_;
}

template <typename Change>
void Hold::Settle(const absl::Status& fate, Change change) {
  const std::lock_guard lock(mutex_);
  if (fate_) return;
  fate_ = fate;
  withheld = false;
  change();
  settled_.notify_all();
}

void Hold::Own(std::shared_ptr<Dropper> dropper) {
  Settle(absl::OkStatus(), [&] { dropper_ = std::move(dropper); });
}

void Hold::Alias(const std::string& id, std::optional<Buffer> other) {
  // The owner itself, or else a long loop would make a long chain.
  if (other) {
    Hold& hold = other->hold();
    std::unique_lock lock(hold.mutex_);
    std::optional<Buffer> owner = hold.other_;
    lock.unlock();
    if (owner) other = std::move(owner);
  }
  Settle(absl::OkStatus(), [&] {
    id_ = id;
    other_ = std::move(other);
  });
}

void Hold::Fail(const absl::Status& cause) {
  Settle(cause, [] {});
}

}  // namespace encke::client
