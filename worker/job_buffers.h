// One attempt's buffers: getting the large ones here, and the outputs on their way.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "encke/internal/executor.pb.h"
#include "transport/memory_store.h"
#include "worker/session.h"
#include "worker/task.h"

namespace encke::worker {

// What all of a worker's jobs use to move buffers.
struct DataPath {
  transport::MemoryStore& memory;
  v1::Endpoint endpoint;
  bool tcp_only;
};

class JobBuffers {
 public:
  // `call` is the task's. It is rewritten into what the executor takes.
  JobBuffers(const DataPath& path, Session& session, Task& task, v1::Call& call);
  ~JobBuffers();

  // Waits for memory.
  absl::Status Reserve();
  // Returns once every input has arrived whole.
  absl::Status Gather();
  // For the executor, in binding order.
  std::vector<int> memory_files() const;

  // Puts the outputs in the report: the small ones themselves, and where the large ones are.
  absl::Status Deliver(internal::Done& done, v1::Report& report);

 private:
  struct Bulk {
    int position;
    // Empty for zeros.
    std::string input;
    std::shared_ptr<transport::Region> region;
  };
  struct Wanted {
    std::string name;
    // Of the buffer itself, even if it was named through an alias.
    int position;
  };

  v1::Array& ArrayAt(int position) { return *call_.mutable_bindings(position)->mutable_buffer(); }
  bool staged() const { return task_.assignment.request().staged(); }
  absl::Status ReceiveFromClient();
  void AskClient();
  absl::Status Publish(const Bulk& bulk);

  const DataPath& path_;
  Session& session_;
  Task& task_;
  v1::Call& call_;
  std::vector<Bulk> bulk_;
  std::vector<Wanted> wanted_;
  std::vector<std::string> expected_;
};

}  // namespace encke::worker
