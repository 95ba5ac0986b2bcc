#include "fabric/core/values.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/units.h"

namespace encke::fabric {
namespace {

constexpr size_t kMaxPackedBytes = 64 * kKiB;

}  // namespace

std::optional<int64_t> WholeNumber(const Json& value) {
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const double real = value.get<double>();
  if (real != std::floor(real) || std::abs(real) >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(real);
}

const Json& Field(const Json& table, const char* name) {
  static const Json absent;
  const auto found = table.find(name);
  return found == table.end() ? absent : *found;
}

int64_t NumberIn(const Json& table, const char* name) {
  return WholeNumber(Field(table, name)).value_or(0);
}

std::string TextIn(const Json& table, const char* name) {
  const Json& value = Field(table, name);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string Render(const Json& value, const std::string& name) {
  if (value.is_null()) return "nil";
  if (value.is_string()) return '"' + absl::Utf8SafeCEscape(value.get<std::string>()) + '"';
  if (value.is_number_integer()) {
    const bool opaque = name.ends_with("key") || name.ends_with("addr") || name == "pointer" ||
                        name.ends_with("mr_context") || name == "checksum";
    const int64_t number = value.get<int64_t>();
    return opaque ? absl::StrCat("0x", absl::Hex(number)) : absl::StrCat(number);
  }
  if (value.is_number_float()) return absl::StrCat(value.get<double>());
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (const auto& [key, item] : value.items()) {
    if (value.is_array()) {
      parts.push_back(Render(item));
    } else if (key != kHandleKey) {
      parts.push_back(absl::StrCat(key, "=", Render(item, key)));
    }
  }
  return absl::StrCat("{", absl::StrJoin(parts, ", "), "}");
}

std::string RenderResult(Json result) {
  if (result.contains(kHandleKey)) result.erase("pointer");
  if (Field(result, "each").size() == 1) result.erase("each");
  return Render(result);
}

absl::StatusOr<std::string> Pack(const Json& value) {
  const auto dump = [&](Json::error_handler_t on_error) {
    return value.dump(-1, ' ', /*ensure_ascii=*/false, on_error);
  };
  std::string text = dump(Json::error_handler_t::replace);
  if (text != dump(Json::error_handler_t::ignore))
    return Invalid("only UTF-8 text can be exchanged");
  if (text.size() <= kMaxPackedBytes) return text;
  return Invalid("at most ", FormatBytes(kMaxPackedBytes), " can be exchanged at once");
}

absl::StatusOr<Json> Unpack(const std::string& text) {
  bool too_deep = false;
  const auto keep = [&](int depth, Json::parse_event_t, const Json&) {
    too_deep |= depth > kMaxDepth;
    return !too_deep;
  };
  Json value = Json::parse(text, keep, /*allow_exceptions=*/false);
  if (too_deep || value.is_discarded()) return absl::DataLossError("the peer sent no valid value");
  return value;
}

}  // namespace encke::fabric
