// Finds the templates that a tuple matches: the reverse of index.h.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "encke/v1/tuples.pb.h"

namespace encke::tuplespace {

// Files each template under its id, its key, its first equality or else its type, so that a tuple
// is tested only against templates that agree with it there, and never against another user's. The
// index points to the templates, which the caller must keep unchanged until it erases them.
class TemplateIndex {
 public:
  void Insert(uint64_t subscriber, const v1::Template& pattern);
  void Erase(uint64_t subscriber, const v1::Template& pattern);

  // Returns the subscribers whose templates match, in ascending order. Each template that is tried,
  // and each of its conditions, costs one from `fields_left`.
  std::vector<uint64_t> Match(const v1::Tuple& tuple, int64_t& fields_left) const;

 private:
  using Bucket = absl::btree_set<std::pair<uint64_t, const v1::Template*>>;

  // Keyed by a hash, so that a lookup copies no text. A collision only costs a comparison.
  absl::flat_hash_map<size_t, Bucket> buckets_;
};

}  // namespace encke::tuplespace
