// Which pool each buffer in a node's folder belongs to. A node deletes the buffers that its pool
// does not know, and without this record it would delete all of them on meeting another pool.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace encke {

// Thread-safe. The file changes only when the node meets another pool.
class BufferOwners {
 public:
  // If the file is missing or damaged, the buffers that are there now belong to no known pool.
  explicit BufferOwners(std::filesystem::path file);

  // Buffers that come from now on are this pool's, which has all of these ids. `list` gives the
  // buffers that the node has now. Returns once that is on disk.
  absl::Status Join(const std::vector<std::string>& pool_ids,
                    absl::FunctionRef<std::vector<std::string>()> list);
  // Whether it may be another pool's, as every buffer may be before a Join.
  bool IsForeign(const std::string& buffer) const;
  // Whether it is known to be.
  bool IsAnotherPools(const std::string& buffer) const;

 private:
  const std::filesystem::path file_;
  mutable std::mutex mutex_;
  bool joined_ = false;
  // Of every buffer but the `others_`.
  std::string pool_;
  // By buffer.
  std::map<std::string, std::string> others_;
};

}  // namespace encke
