// Finds the oldest tuples that match a template.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tuplespace/record.h"

namespace encke::tuplespace {

// Indexes tuples by owner, type, key and the value of each field. The index points to the records,
// so the caller must not move a record before erasing it.
class Index {
 public:
  Index();
  ~Index();

  // `tuple` is the record's tuple, already parsed.
  void Insert(const Record& record, const v1::Tuple& tuple);
  void Erase(const v1::Tuple& tuple);

  // Null if there is none.
  const Record* Find(const std::string& owner, const std::string& type,
                     const std::string& key) const;

  // Appends, in no order, ids of matches that include the `limit` oldest. Returns how many tuples
  // it examined: for each type, at most what the most selective condition alone would need, times
  // the number of conditions plus one. It subtracts the cost from `fields_left`, and gives up with
  // an incomplete answer once that is negative.
  uint64_t Select(const v1::Template& pattern, size_t limit, std::vector<uint64_t>& ids,
                  int64_t& fields_left) const;

  // Appends the ids of the `limit` newest tuples of a type that have no owner, below `before_id`.
  void Newest(const std::string& type, uint64_t before_id, size_t limit,
              std::vector<uint64_t>& ids) const;

 private:
  class TypeIndex;

  using TypeIndexes = absl::flat_hash_map<std::string, std::unique_ptr<TypeIndex>>;

  absl::flat_hash_map<std::string, TypeIndexes> owners_;
};

}  // namespace encke::tuplespace
