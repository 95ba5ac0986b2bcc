// Helpers for building what --json prints.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "absl/time/time.h"
#include "encke/v1/tuples.pb.h"

namespace encke::cli {

// Objects keep their keys in the order of insertion.
using Json = nlohmann::ordered_json;

// One line of ASCII, with its newline.
inline std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

inline Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

// RFC 3339 in UTC, or null for a time that is not set.
inline Json Timestamp(int64_t unix_us) {
  if (unix_us == 0) return nullptr;
  return absl::FormatTime("%FT%H:%M:%E6SZ", absl::FromUnixMicros(unix_us), absl::UTCTimeZone());
}

inline Json FieldValue(const v1::Value& value) {
  if (value.has_integer()) return value.integer();
  if (value.has_real()) return value.real();
  if (value.has_flag()) return value.flag();
  return value.text();
}

inline Json FieldsObject(const google::protobuf::RepeatedPtrField<v1::Field>& fields) {
  Json object = Json::object();
  for (const v1::Field& field : fields) object[field.name()] = FieldValue(field.value());
  return object;
}

template <typename Range, typename Convert>
Json ListOf(const Range& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

template <typename Range>
Json ListOf(const Range& items) {
  return ListOf(items, std::identity());
}

}  // namespace encke::cli
