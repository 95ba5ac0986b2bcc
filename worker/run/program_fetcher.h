// Fetches the programs that a device's executors ask for, and caches the latest binaries.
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
    // Unset if the binary travels inline.
    Fd file;
    // The hashes of the kernels that have been fetched with this binary.
    std::set<std::string> kernels;
  };

  explicit ProgramFetcher(const TaskContext& context) : context_(context) {}

  // Returns the program in the language of `runtime`, with the workarounds for
  // its defects. If the program has a binary that is not inline, sets `file` to the
  // binary's descriptor, which is valid until the binary is evicted from the cache.
  absl::StatusOr<v1::Program> Fetch(const std::shared_ptr<Task>& task, const std::string& kernel,
                                    const v1::Runtime& runtime, std::optional<int>& file);
  // Null for a kernel that is built from source, or that has not been fetched lately.
  const Binary* BinaryOf(const std::string& kernel) const;

 private:
  absl::Status CacheBinary(Task& task, const v1::Binary& binary);

  const TaskContext& context_;
  // Most recently fetched first.
  std::list<Binary> binaries_;
};

}  // namespace encke::worker
