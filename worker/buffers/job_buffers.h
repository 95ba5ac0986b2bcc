// One attempt's buffers: which need memory of their own, and what becomes of them after the run.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "encke/internal/executor.pb.h"
#include "worker/buffers/input_gatherer.h"

namespace encke::worker {

// The buffers of a job that need a region of memory: the large ones, and its products.
InputList InputsOf(const Task& task);

class JobBuffers {
 public:
  // Moves the task's call into `message`, and rewrites it into the form that the executor takes.
  JobBuffers(const TaskContext& context, Task& task, internal::Execute& message,
             v1::Report& report);

  bool empty() const { return gatherer_->inputs().empty(); }
  // These three work like InputGatherer's.
  bool TryReserve() { return empty() || gatherer_->TryReserve(); }
  std::optional<v1::Failure> Gather(InputGatherer::Preload preload);
  absl::Time reserved_at() const { return gatherer_->reserved_at(); }
  // Whether the input is needed in the host's memory even if the device has it.
  bool NeedsHostCopy(const Input& input) const;
  // The executor has the input under its buffer's name.
  void NoteOnDevice(const Input& input, bool only_there);
  bool any_only_on_device() const;
  // The regions' descriptors for the executor, in binding order.
  std::vector<int> memory_files();
  std::map<int, std::shared_ptr<storage::Region>> regions_by_position() const;

  // Adds the products to the buffer cache, and the outputs to the report: the bytes of small
  // outputs, and the locations of large ones.
  absl::Status Deliver(internal::Done& done);

 private:
  struct Output {
    std::string name;
    // The binding that holds the bytes, after following any alias or swap.
    int position;
  };

  const v1::Request& request() const { return task_.job().request(); }
  v1::Array& ArrayAt(int position) { return *call_.mutable_bindings(position)->mutable_buffer(); }
  const std::shared_ptr<storage::Region>& RegionAt(int position);
  void AddResidence(const Input& input);
  absl::Status CacheProducts();
  absl::Status DeliverOutput(const Input& input);

  const TaskContext& context_;
  Task& task_;
  internal::Execute& message_;
  v1::Call& call_;
  v1::Report& report_;
  std::optional<InputGatherer> gatherer_;
  std::vector<Output> outputs_;
  // One for each of the request's products.
  std::vector<std::string> product_names_;
};

}  // namespace encke::worker
