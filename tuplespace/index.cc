#include "tuplespace/index.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "base/units.h"
#include "tuplespace/matching.h"

namespace encke::tuplespace {

// Up to this many type indexes, or columns in one, are kept when empty: most are soon needed again.
constexpr size_t kKeptWhenEmpty = 16;

// The tuples of one type.
class Index::TypeIndex {
 public:
  void Insert(const Record& record, const v1::Tuple& tuple) {
    by_id_.emplace(tuple.id(), &record);
    if (!tuple.key().empty()) by_key_.insert(&record);
    for (const v1::Field& field : tuple.fields()) {
      Column& column = columns_[field.name()];
      const auto after = column.upper_bound(CellKey{&field.value(), kLastId});
      const bool known =
          after != column.begin() && std::is_eq(Compare(*std::prev(after)->value, field.value()));
      column.insert(after, {known ? std::prev(after)->value
                                  : std::make_shared<const v1::Value>(field.value()),
                            tuple.id(), &record});
    }
  }

  void Erase(const v1::Tuple& tuple) {
    by_id_.erase(tuple.id());
    by_key_.erase(tuple.key());
    for (const v1::Field& field : tuple.fields()) {
      const auto column = columns_.find(field.name());
      column->second.erase(CellKey{&field.value(), tuple.id()});
      if (column->second.empty() && columns_.size() > kKeptWhenEmpty) columns_.erase(column);
    }
  }

  bool empty() const { return by_id_.empty(); }

  const Record* Find(const std::string& key) const {
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? nullptr : *found;
  }

  uint64_t Select(const v1::Template& pattern, size_t limit, std::vector<uint64_t>& ids,
                  int64_t& fields_left) const {
    fields_left -= 1 + pattern.conditions_size();
    if (pattern.key().empty()) return SelectInLockstep(pattern, limit, ids, fields_left);
    const Record* record = Find(pattern.key());
    if (record != nullptr && Examine(pattern, *record, fields_left)) ids.push_back(record->id());
    return 1;
  }

  void Newest(uint64_t before_id, size_t limit, std::vector<uint64_t>& ids) const {
    for (auto next = by_id_.lower_bound(before_id); limit > 0 && next != by_id_.begin(); --limit) {
      ids.push_back((--next)->first);
    }
  }

 private:
  static constexpr uint64_t kLastId = std::numeric_limits<uint64_t>::max();

  // One tuple's value of one field. Cells with equal values share the Value object.
  struct Cell {
    std::shared_ptr<const v1::Value> value;
    uint64_t id = 0;
    const Record* record = nullptr;
  };
  // A lookup key that sorts like a Cell.
  struct CellKey {
    const v1::Value* value;
    uint64_t id;
  };
  struct InOrder {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const {
      const std::weak_ordering order = Compare(*a.value, *b.value);
      return std::is_eq(order) ? a.id < b.id : std::is_lt(order);
    }
  };
  using Column = absl::btree_set<Cell, InOrder>;

  // Serves as both the hash and the equality of a set of records that is looked up by key.
  struct ByKey {
    using is_transparent = void;
    static absl::string_view Key(absl::string_view key) { return key; }
    static absl::string_view Key(const Record* record) { return record->key(); }
    size_t operator()(const auto& one) const { return absl::HashOf(Key(one)); }
    bool operator()(const auto& a, const auto& b) const { return Key(a) == Key(b); }
  };

  // Walks the cells that one condition admits.
  struct Cursor {
    Column::const_iterator next;
    Column::const_iterator end;
    // The cells of one value are sorted by age, so an equality's first matches are the oldest.
    bool oldest_first = false;
    std::vector<uint64_t> matches;
  };

  static bool Examine(const v1::Template& pattern, const Record& record, int64_t& fields_left) {
    const TuplePtr tuple = record.head();
    // A packed tuple must be parsed for this, which is charged too. It has at most 64 KiB.
    const uint64_t parsed_bytes = std::min(record.bytes(), 64 * kKiB);
    fields_left -= 1 + tuple->fields_size() + static_cast<int64_t>(parsed_bytes / (4 * kKiB));
    return Matches(pattern, *tuple);
  }

  // Values sort in three families, and a one-sided range ends where its bound's family does.
  enum Family { kNumbers, kTexts, kFlags };
  static Family FamilyOf(const v1::Value& value) {
    return value.has_flag() ? kFlags : value.has_text() ? kTexts : kNumbers;
  }
  static Column::const_iterator FamilyBegin(const Column& column, int family) {
    if (family == kNumbers) return column.begin();
    if (family > kFlags) return column.end();
    v1::Value least;
    family == kTexts ? least.set_text("") : least.set_flag(false);
    return column.lower_bound(CellKey{&least, 0});
  }

  // Returns nothing if the condition admits no cell.
  static std::optional<Cursor> Open(const Column& column, const v1::Condition& condition,
                                    uint64_t after_id) {
    Cursor cursor{column.begin(), column.end()};
    const v1::Bound& lower = condition.lower();
    const v1::Bound& upper = condition.upper();
    if (condition.has_equals()) {
      cursor.next = column.upper_bound(CellKey{&condition.equals(), after_id});
      cursor.end = column.upper_bound(CellKey{&condition.equals(), kLastId});
      cursor.oldest_first = true;
    } else if (condition.has_lower() || condition.has_upper()) {
      cursor.next =
          condition.has_lower()
              ? column.upper_bound(CellKey{&lower.value(), lower.exclusive() ? kLastId : 0})
              : FamilyBegin(column, FamilyOf(upper.value()));
      cursor.end =
          condition.has_upper()
              ? column.upper_bound(CellKey{&upper.value(), upper.exclusive() ? 0 : kLastId})
              : FamilyBegin(column, FamilyOf(lower.value()) + 1);
    }
    if (cursor.next == column.end()) return std::nullopt;
    if (cursor.end != column.end() && !InOrder()(*cursor.next, *cursor.end)) return std::nullopt;
    return cursor;
  }

  // Which condition is the most selective is unknown, so a cursor for each, and a scan of the whole
  // type, advance in lockstep. Each alone would find the answer, so the first to finish gives it.
  uint64_t SelectInLockstep(const v1::Template& pattern, size_t limit, std::vector<uint64_t>& ids,
                            int64_t& fields_left) const {
    std::vector<Cursor> cursors;
    bool scan = true;
    for (const v1::Condition& condition : pattern.conditions()) {
      const auto column = columns_.find(condition.field());
      if (column == columns_.end()) return 0;
      std::optional<Cursor> cursor = Open(column->second, condition, pattern.after_id());
      if (!cursor) return 0;
      // The scan is needless: an equality visits a subset of its tuples, in the same order.
      if (cursor->oldest_first) scan = false;
      cursors.push_back(*std::move(cursor));
    }

    uint64_t examined = 0;
    const auto examine = [&](const Record* record, std::vector<uint64_t>& matches) {
      ++examined;
      if (Examine(pattern, *record, fields_left)) matches.push_back(record->id());
    };
    const auto finish = [&](const std::vector<uint64_t>& matches) {
      ids.insert(ids.end(), matches.begin(), matches.end());
      return examined;
    };
    std::vector<uint64_t> scanned;
    auto next = by_id_.upper_bound(pattern.after_id());
    while (fields_left >= 0) {
      if (scan) {
        if (next != by_id_.end()) examine((next++)->second, scanned);
        if (next == by_id_.end() || scanned.size() == limit) return finish(scanned);
      }
      for (Cursor& cursor : cursors) {
        examine((cursor.next++)->record, cursor.matches);
        if (cursor.next == cursor.end || (cursor.oldest_first && cursor.matches.size() == limit)) {
          return finish(cursor.matches);
        }
      }
    }
    return examined;
  }

  absl::btree_map<uint64_t, const Record*> by_id_;
  absl::flat_hash_set<const Record*, ByKey, ByKey> by_key_;
  absl::flat_hash_map<std::string, Column> columns_;
};

Index::Index() = default;
Index::~Index() = default;

void Index::Insert(const Record& record, const v1::Tuple& tuple) {
  std::unique_ptr<TypeIndex>& index = owners_[tuple.owner()][tuple.type()];
  if (!index) index = std::make_unique<TypeIndex>();
  index->Insert(record, tuple);
}

void Index::Erase(const v1::Tuple& tuple) {
  TypeIndexes& types = owners_.at(tuple.owner());
  const auto index = types.find(tuple.type());
  index->second->Erase(tuple);
  if (index->second->empty() && types.size() > kKeptWhenEmpty) types.erase(index);
}

const Record* Index::Find(const std::string& owner, const std::string& type,
                          const std::string& key) const {
  const auto types = owners_.find(owner);
  if (types == owners_.end()) return nullptr;
  const auto index = types->second.find(type);
  return index == types->second.end() ? nullptr : index->second->Find(key);
}

void Index::Newest(const std::string& type, uint64_t before_id, size_t limit,
                   std::vector<uint64_t>& ids) const {
  const auto types = owners_.find("");
  if (types == owners_.end()) return;
  const auto index = types->second.find(type);
  if (index != types->second.end()) index->second->Newest(before_id, limit, ids);
}

uint64_t Index::Select(const v1::Template& pattern, size_t limit, std::vector<uint64_t>& ids,
                       int64_t& fields_left) const {
  const auto owner = owners_.find(pattern.owner());
  if (owner == owners_.end()) return 0;
  const TypeIndexes& types = owner->second;
  if (!pattern.type().empty()) {
    const auto index = types.find(pattern.type());
    return index == types.end() ? 0 : index->second->Select(pattern, limit, ids, fields_left);
  }
  uint64_t examined = 0;
  for (const auto& [type, index] : types) {
    if (fields_left < 0) break;
    examined += index->Select(pattern, limit, ids, fields_left);
  }
  return examined;
}

}  // namespace encke::tuplespace
