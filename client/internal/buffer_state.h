// The state that all the copies of a Buffer share. The last copy drops the buffer from the pool.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "client/buffer.h"
#include "encke/v1/buffer.pb.h"

namespace encke::client {

class BrokerConnection;

// Gathers drops into DropBuffers calls. Thread-safe, and may outlive the connection.
class DropBatcher : public std::enable_shared_from_this<DropBatcher> {
 public:
  explicit DropBatcher(BrokerConnection* connection) : connection_(connection) {}
  // Later drops do nothing.
  void Disconnect();
  void Drop(std::string id);

 private:
  void Flush();

  std::mutex mutex_;
  BrokerConnection* connection_;
  std::vector<std::string> ids_;
};

// Thread-safe.
class BufferState : public std::enable_shared_from_this<BufferState> {
 public:
  BufferState(std::string id, std::optional<absl::Status> outcome)
      : is_named_(outcome.has_value()), id_(std::move(id)), outcome_(std::move(outcome)) {}
  ~BufferState();

  std::string id() const;
  // Unset until the job that produces the buffer has its answer. An error if the broker never
  // accepted that job.
  std::optional<absl::Status> outcome() const { return AwaitOutcome(absl::InfinitePast()); }
  std::optional<absl::Status> AwaitOutcome(absl::Time deadline) const;

  // These three set the outcome, and only the first call counts. Confirm says that the pool knows
  // the buffer. If `drops` is not null, the buffer is dropped when this state is destroyed.
  void Confirm(std::shared_ptr<DropBatcher> drops);
  // The buffer is another name for the buffer `id`, which `owner`, if set, keeps in the pool.
  void Alias(const std::string& id, std::optional<Buffer> owner);
  void Fail(const absl::Status& cause);

  // The type, shape and size, which are known only for the buffers of a chain.
  std::optional<v1::Array> layout() const;
  void SetLayout(const v1::Array& array);
  // Whether the caller named a job's buffer by its id, with no handle from that job.
  bool NamesProduct() const;

  // The job that produces the buffer is being held back, so jobs that read it must be too.
  std::atomic<bool> producer_unsent = false;

 private:
  // Needs the mutex held. Returns false if there was an outcome already.
  bool SetOutcome(const absl::Status& outcome);

  const bool is_named_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::string id_;
  std::optional<absl::Status> outcome_;
  std::shared_ptr<DropBatcher> drops_;
  std::optional<Buffer> owner_;
  std::optional<v1::Array> layout_;
};

}  // namespace encke::client
