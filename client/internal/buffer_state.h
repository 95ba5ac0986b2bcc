// What the copies of one Buffer share, and the dropping of those that nothing refers to any more.
// Private to this folder.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/buffer.h"

namespace encke::client {

class BrokerConnection;

// Thread-safe, and may outlive its link.
class DropBatcher : public std::enable_shared_from_this<DropBatcher> {
 public:
  void SetConnection(BrokerConnection* link);
  // Soon, together with others.
  void Drop(std::string id);

 private:
  void Flush();

  std::mutex mutex_;
  BrokerConnection* connection_ = nullptr;
  std::vector<std::string> ids_;
};

// Thread-safe.
class BufferState {
 public:
  // Without a fate, a job of this client's has yet to tell what becomes of the buffer.
  BufferState(std::string id, std::optional<absl::Status> outcome)
      : id_(std::move(id)), outcome_(std::move(outcome)) {}
  ~BufferState();

  std::string id() const;
  // Not OK if the broker never took its job.
  std::optional<absl::Status> outcome() const;
  std::optional<absl::Status> AwaitOutcome(absl::Time deadline) const;

  // Only the first of these counts. The pool knows the buffer, which is dropped with this hold if
  // there is a dropper.
  void MarkCreated(std::shared_ptr<DropBatcher> dropper);
  // It is another buffer by another name.
  void MarkAlias(const std::string& id, std::optional<Buffer> other);
  void Fail(const absl::Status& cause);

  // Its job is being held back from the broker, so jobs that take it must be too.
  std::atomic<bool> producer_unsent = false;

 private:
  template <typename Change>
  void Settle(const absl::Status& outcome, Change change);

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::string id_;
  std::optional<absl::Status> outcome_;
  std::shared_ptr<DropBatcher> dropper_;
  std::optional<Buffer> owner_;
};

}  // namespace encke::client
