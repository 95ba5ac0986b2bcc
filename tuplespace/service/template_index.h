// Finds the templates that a tuple matches: the reverse of index.h.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "encke/v1/tuples.pb.h"

namespace encke::tuplespace {

// Files each template under its id, its key, its first equality or else its type, so that a tuple
// meets only the templates that agree with it there, and none of another user's. It points to the
// templates, which the caller keeps unchanged until they are erased.
class TemplateIndex {
 public:
  void Insert(uint64_t owner, const v1::Template& pattern);
  void Erase(uint64_t owner, const v1::Template& pattern);

  // The owners of the templates that match, ascending. Each template that it tries, and each of
  // that one's conditions, takes one from `fields_left`.
  std::vector<uint64_t> Match(const v1::Tuple& tuple, int64_t& fields_left) const;

 private:
  using Bucket = absl::btree_set<std::pair<uint64_t, const v1::Template*>>;

  // By a hash, so that a lookup copies no text. A collision only costs a comparison.
  absl::flat_hash_map<size_t, Bucket> buckets_;
};

}  // namespace encke::tuplespace
