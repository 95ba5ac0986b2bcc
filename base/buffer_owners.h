// Records which pool each buffer in a node's folder belongs to. A node deletes the buffers that its
// pool does not know, so without this record it would delete them all on joining another pool.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace encke {

// Thread-safe. The file is rewritten only when the node joins a different pool.
class BufferOwners {
 public:
  // If the file is missing or damaged, the buffers that are there now belong to no known pool.
  explicit BufferOwners(std::filesystem::path file);

  // Durably records that buffers stored from now on belong to the pool that is known by all of
  // `pool_ids`. `list` returns the buffers that the node has now.
  absl::Status Join(const std::vector<std::string>& pool_ids,
                    absl::FunctionRef<std::vector<std::string>()> list);
  // Whether the buffer may belong to another pool. Before the first Join, every buffer may.
  bool IsForeign(const std::string& buffer) const;
  // Whether the buffer is known to belong to another pool.
  bool IsKnownForeign(const std::string& buffer) const;

 private:
  const std::filesystem::path file_;
  mutable std::mutex mutex_;
  bool joined_ = false;
  // The pool that owns every buffer that is not in `other_pools_`.
  std::string pool_;
  // Maps a buffer's name to the id of the pool that owns it.
  std::map<std::string, std::string> other_pools_;
};

}  // namespace encke
