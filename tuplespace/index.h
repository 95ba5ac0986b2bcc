// Finds the oldest tuples that match a template.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tuplespace/record.h"

namespace encke::tuplespace {

// By owner, by type, by key, and by the value of each field. It points to the records, which the
// caller keeps in place until they are erased.
class Index {
 public:
  Index();
  ~Index();

  // `tuple` is the record's.
  void Insert(const Record& record, const v1::Tuple& tuple);
  void Erase(const v1::Tuple& tuple);

  // Null if there is none.
  const Record* Find(const std::string& owner, const std::string& type,
                     const std::string& key) const;

  // Appends ids among which are those of the `limit` oldest matches, in no order. Returns how many
  // tuples it examined: for each type, at most what the best condition alone would need, times the
  // number of conditions plus one. It takes their cost from `fields_left`, and gives up, with
  // the answer incomplete, once that is negative.
  uint64_t Select(const v1::Template& pattern, size_t limit, std::vector<uint64_t>& ids,
                  int64_t& fields_left) const;

  // Appends the ids of the pool's `limit` newest tuples of a type, of those below `before_id`.
  void Newest(const std::string& type, uint64_t before_id, size_t limit,
              std::vector<uint64_t>& ids) const;

 private:
  class TypeIndex;

  // By type.
  using TypeIndexes = absl::flat_hash_map<std::string, std::unique_ptr<TypeIndex>>;

  absl::flat_hash_map<std::string, TypeIndexes> owners_;
};

}  // namespace encke::tuplespace
