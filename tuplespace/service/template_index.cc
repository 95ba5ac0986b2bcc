#include "tuplespace/service/template_index.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "tuplespace/matching.h"

namespace encke::tuplespace {
namespace {

constexpr size_t kAnyTuple = 0;

// Values that compare equal have the same hash.
size_t FieldHash(const std::string& type, const std::string& name, const v1::Value& value) {
  const double number = value.has_real() ? value.real() : static_cast<double>(value.integer());
  return absl::HashOf(type, name, number, value.text(), value.flag());
}

size_t ContentHash(const v1::Template& pattern) {
  if (pattern.id() != 0) return absl::HashOf(pattern.id());
  if (pattern.type().empty()) return kAnyTuple;
  if (!pattern.key().empty()) return absl::HashOf(pattern.type(), pattern.key());
  for (const v1::Condition& condition : pattern.conditions()) {
    if (condition.has_equals()) {
      return FieldHash(pattern.type(), condition.field(), condition.equals());
    }
  }
  return absl::HashOf(pattern.type());
}

size_t BucketOf(const v1::Template& pattern) {
  return absl::HashOf(pattern.owner(), ContentHash(pattern));
}

}  // namespace

void TemplateIndex::Insert(uint64_t subscriber, const v1::Template& pattern) {
  buckets_[BucketOf(pattern)].emplace(subscriber, &pattern);
}

void TemplateIndex::Erase(uint64_t subscriber, const v1::Template& pattern) {
  const auto bucket = buckets_.find(BucketOf(pattern));
  bucket->second.erase({subscriber, &pattern});
  if (bucket->second.empty()) buckets_.erase(bucket);
}

std::vector<uint64_t> TemplateIndex::Match(const v1::Tuple& tuple, int64_t& fields_left) const {
  std::vector<uint64_t> subscribers;
  if (buckets_.empty()) return subscribers;
  const auto visit = [&](size_t hash) {
    const auto bucket = buckets_.find(absl::HashOf(tuple.owner(), hash));
    if (bucket == buckets_.end()) return;
    for (const auto& [subscriber, pattern] : bucket->second) {
      fields_left -= 1 + pattern->conditions_size();
      if (Matches(*pattern, tuple)) subscribers.push_back(subscriber);
    }
  };
  visit(kAnyTuple);
  visit(absl::HashOf(tuple.id()));
  visit(absl::HashOf(tuple.type()));
  visit(absl::HashOf(tuple.type(), tuple.key()));
  for (const v1::Field& field : tuple.fields()) {
    visit(FieldHash(tuple.type(), field.name(), field.value()));
  }
  std::sort(subscribers.begin(), subscribers.end());
  subscribers.erase(std::unique(subscribers.begin(), subscribers.end()), subscribers.end());
  return subscribers;
}

}  // namespace encke::tuplespace
