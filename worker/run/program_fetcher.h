// Gets the programs that a lane's executors ask for, and keeps the latest binaries.
#pragma once

#include <list>
#include <set>
#include <string>

#include "base/fd.h"
#include "worker/buffers/task_context.h"

namespace encke::worker {

class ProgramFetcher {
 public:
  struct Binary {
    std::string checksum;
    std::string name;
    // Unset if it travels inline.
    Fd file;
    // The hashes of those that have come from it.
    std::set<std::string> kernels;
  };

  explicit ProgramFetcher(const TaskContext& context) : context_(context) {}

  // The program in the language that the task's assignment names, with the workarounds for the
  // defects of `runtime`. If it has a binary that is not inline, `file` becomes a descriptor for
  // that, which lasts until several others are fetched.
  absl::StatusOr<v1::Program> Fetch(const std::shared_ptr<Task>& task, const std::string& kernel,
                                    const v1::Runtime& runtime, std::optional<int>& file);
  // Null for source, and for a kernel that has not been fetched lately.
  const Binary* BinaryOf(const std::string& kernel) const;

 private:
  absl::Status CacheBinary(Task& task, const v1::Binary& binary);

  const TaskContext& context_;
  // Most recently fetched first.
  std::list<Binary> binaries_;
};

}  // namespace encke::worker
