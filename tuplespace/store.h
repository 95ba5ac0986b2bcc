// The interface to a space's durable storage. The space reads it once, and afterwards only writes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tuplespace/record.h"

namespace encke::tuplespace {

struct Write {
  std::string key;
  // If unset, the write deletes the key.
  std::optional<StoredValue> value;
};

// A batch is applied atomically, and only if `term` is the store's current term and `number`
// follows that of the last batch. Each key appears once.
struct Batch {
  uint64_t term = 0;
  uint64_t number = 0;
  std::vector<Write> writes;
};

struct Position {
  uint64_t term = 0;
  uint64_t last_batch = 0;
};

class Committer {
 public:
  virtual ~Committer() = default;

  // Returns once the batch is durable. Repeating the last batch succeeds and changes nothing, so a
  // commit with an unknown outcome can be retried. FAILED_PRECONDITION means this writer is fenced.
  virtual absl::Status Commit(const Batch& batch) = 0;
};

class Store : public Committer {
 public:
  // Commits a new term, which fences every earlier writer, and then visits all keys in order.
  using Visitor = std::function<absl::Status(const std::string& key, const std::string& value)>;
  virtual absl::StatusOr<Position> BeginTerm(const Visitor& visit) = 0;
};

}  // namespace encke::tuplespace
