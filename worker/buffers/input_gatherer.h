// Reserves memory for one task's inputs, and fills it from wherever each input is.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "proto/failure.h"
#include "worker/buffers/task_context.h"

namespace encke::worker {

struct Input {
  enum class Origin { kZeros, kMessage, kClient, kBroker, kPool };

  // The input's name in messages for users.
  std::string label;
  Origin origin = Origin::kZeros;
  // `locations.array` has the size and the content. Only a pool buffer has sources.
  v1::BufferLocations locations;
  // The name under which tasks share the input in the buffer cache. Empty for private memory.
  std::string cache_name;
  // For a job's input, the index of its binding in the call.
  int position = 0;

  const v1::Array& array() const { return locations.array(); }
  // A transient input serves one attempt only, which may overwrite it.
  bool is_transient() const { return origin == Origin::kClient || origin == Origin::kBroker; }
};

struct InputList {
  // The key of the job or the move.
  std::string key;
  std::string user;
  bool rdma_only = false;
  std::vector<Input> inputs;
  // The `transfer` tuple that asks a client for its inputs. The gatherer adds the endpoint.
  v1::Transfer client_request;
  absl::Duration memory_timeout = absl::Hours(1);
  std::function<void(v1::Arrival)> on_arrival;
  // Called at most once, if a client takes far longer to send its inputs than their size explains.
  std::function<void()> on_client_late;
  // Called while a buffer arrives from another worker.
  std::function<void(uint64_t bytes)> on_progress;
};

inline std::optional<v1::Failure> FailureOf(const absl::Status& status, v1::Failure::Kind kind) {
  if (status.ok()) return std::nullopt;
  return schema::MakeFailure(kind, std::string(status.message()));
}

class InputGatherer {
 public:
  // Fetches one input from one source.
  using Get = std::function<absl::Status(const transport::DeviceTarget&)>;
  // Wraps each Get, to put the input on the device too. After DIRECT it is only there.
  using Preload = std::function<absl::StatusOr<v1::Arrival::DeviceCopy>(
      const Input&, const storage::Region&, const Get&)>;

  InputGatherer(const TaskContext& context, Task& task, InputList list)
      : context_(context), task_(task), list_(std::move(list)) {}

  // Tries to reserve all the memory without waiting. Returns true if Gather will then wait neither
  // for memory nor for a client.
  bool TryReserve();
  // Waits for memory for all the inputs, and returns once each has arrived in full.
  std::optional<v1::Failure> Gather(Preload preload = nullptr);
  // Removes the transient inputs from the cache, so that no other task finds them.
  void TakeTransients();

  const std::vector<Input>& inputs() const { return list_.inputs; }
  const std::shared_ptr<storage::Region>& region(size_t index) const {
    return reservations_[index].region();
  }
  absl::Time reserved_at() const { return reserved_at_; }

 private:
  // UNAVAILABLE if other tasks have the memory.
  absl::Status ReserveNow();
  absl::Status Reserve();
  // Like Notifier::Await, but calls `on_client_late` if the client becomes late meanwhile.
  absl::Status AwaitBytes(const std::function<bool()>& ready, absl::Time deadline);
  // Fills each region that no other task has claimed.
  std::optional<v1::Failure> FillClaimed();
  // Returns false if the task that was filling a region has withdrawn it.
  absl::StatusOr<bool> AwaitOthers();
  absl::Status Fill(const Input& input, storage::Region& region);
  absl::Status FetchFromPool(const Input& input, storage::Region& region);
  absl::Status FetchFrom(const v1::BufferLocations::Source& source, const Input& input,
                         storage::Region& region);
  absl::Status TimedGet(transport::Peer& peer, const std::string& from, const Input& input,
                        storage::Region& region);
  absl::Status ReceiveFromClient(const std::vector<size_t>& indices);
  void NoteArrival(const Input& input, const std::string& from, v1::Traffic traffic,
                   absl::Time start) const;

  const TaskContext& context_;
  Task& task_;
  const InputList list_;
  std::vector<storage::BufferCache::Reservation> reservations_;
  // The indices of the inputs that this task did not claim.
  std::vector<size_t> awaited_;
  absl::Time reserved_at_ = Now();
  bool may_wait_ = true;
  Preload preload_;
  // For the input that is being filled.
  v1::Arrival::DeviceCopy device_copy_ = v1::Arrival::DEVICE_COPY_UNSPECIFIED;
  // Unset until the memory is first reserved.
  std::optional<absl::Time> client_late_at_;
};

}  // namespace encke::worker
