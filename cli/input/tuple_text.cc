#include "cli/input/tuple_text.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wrappers.pb.h>

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/output/table.h"

namespace encke::cli {
namespace {

bool MadeOf(absl::string_view text, absl::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == absl::string_view::npos;
}

// Narrower than ParseBytes, so that text such as 5m or 12b stays text.
bool HasSizeUnit(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  absl::string_view rest = lower;
  if (!absl::ConsumeSuffix(&rest, "b")) return false;
  absl::ConsumeSuffix(&rest, "i");
  return !rest.empty() && absl::StrContains("kmgt", rest.back()) &&
         MadeOf(rest.substr(0, rest.size() - 1), "0123456789.");
}

absl::StatusOr<v1::Value> ParseValue(absl::string_view text) {
  v1::Value value;
  if (text.size() > 1 && text.front() == '0' && MadeOf(text, "0123456789")) {
    // A postcode or a serial number, which would lose its zeros.
    value.set_text(std::string(text));
    return value;
  }
  if (text.size() >= 2 && text.front() == '"' && text.back() == '"') {
    value.set_text(std::string(text.substr(1, text.size() - 2)));
  } else if (text == "true" || text == "false") {
    value.set_flag(text == "true");
  } else if (MadeOf(absl::StripPrefix(text, "-"), "0123456789")) {
    int64_t integer = 0;
    if (!absl::SimpleAtoi(text, &integer)) {
      return Invalid(text, " does not fit a 64-bit integer; put text in double quotes");
    }
    value.set_integer(integer);
  } else if (HasSizeUnit(text)) {
    ENCKE_ASSIGN(const uint64_t bytes, ParseBytes(text));
    value.set_integer(static_cast<int64_t>(bytes));
  } else if (double real = 0; MadeOf(text, "0123456789.eE+-") && absl::SimpleAtod(text, &real)) {
    if (!std::isfinite(real)) {
      return Invalid(text, " is too large for a real; put text in double quotes");
    }
    value.set_real(real);
  } else {
    value.set_text(std::string(text));
  }
  return value;
}

std::optional<v1::Value> AsNumber(absl::string_view text) {
  absl::StatusOr<v1::Value> value = ParseValue(text);
  if (!value.ok() || !(value->has_integer() || value->has_real())) return std::nullopt;
  return *std::move(value);
}

bool ParseRange(absl::string_view text, v1::Condition& condition) {
  const size_t dots = text.find("..");
  if (dots == absl::string_view::npos) return false;
  const std::optional<v1::Value> low = AsNumber(text.substr(0, dots));
  const std::optional<v1::Value> high = AsNumber(text.substr(dots + 2));
  if (!low || !high) return false;
  *condition.mutable_lower()->mutable_value() = *low;
  *condition.mutable_upper()->mutable_value() = *high;
  return true;
}

// Whether ParseCondition would read this text, without quotes, as the same text.
bool ReadsBackAsText(const std::string& text) {
  const absl::StatusOr<v1::Condition> read = ParseCondition("field=" + text);
  return read.ok() && read->equals().has_text() && read->equals().text() == text &&
         !absl::StrContains(text, ' ');
}

}  // namespace

absl::StatusOr<v1::Field> ParseField(absl::string_view text) {
  const size_t sign = text.find_first_of("=<>!");
  if (sign == 0 || sign == absl::string_view::npos || text[sign] != '=') {
    return Invalid("'", text, "' is not a field; write FIELD=VALUE");
  }
  v1::Field field;
  // Spaces and == are read as in ParseCondition, so that the same words find the tuple again.
  field.set_name(std::string(absl::StripTrailingAsciiWhitespace(text.substr(0, sign))));
  ENCKE_ASSIGN(*field.mutable_value(), ParseValue(absl::StripPrefix(text.substr(sign + 1), "=")));
  return field;
}

absl::StatusOr<v1::Condition> ParseCondition(absl::string_view text) {
  const size_t sign = text.find_first_of("=<>!");
  if (sign == 0 || sign == absl::string_view::npos || text[sign] == '!') {
    return Invalid("'", text, "' is not a condition; write FIELD=VALUE, 'FIELD=*', ",
                   "FIELD=LOW..HIGH, or a comparison such as 'FIELD>=8GiB'");
  }
  v1::Condition condition;
  condition.set_field(std::string(absl::StripTrailingAsciiWhitespace(text.substr(0, sign))));
  absl::string_view operand = text.substr(sign + 1);
  if (text[sign] == '=') absl::ConsumePrefix(&operand, "=");
  if (text[sign] != '=') {
    v1::Bound& bound = text[sign] == '>' ? *condition.mutable_lower() : *condition.mutable_upper();
    bound.set_exclusive(!absl::ConsumePrefix(&operand, "="));
    operand = absl::StripLeadingAsciiWhitespace(operand);
    if (operand.empty()) return Invalid("'", text, "' has nothing to compare with");
    ENCKE_ASSIGN(*bound.mutable_value(), ParseValue(operand));
  } else if (operand != "*" && !ParseRange(operand, condition)) {
    ENCKE_ASSIGN(*condition.mutable_equals(), ParseValue(operand));
  }
  return condition;
}

absl::StatusOr<v1::Transaction> ParseTransaction(absl::string_view json) {
  absl::ConsumePrefix(&json, "\xef\xbb\xbf");
  v1::Transaction transaction;
  const auto status = google::protobuf::util::JsonStringToMessage(std::string(json), &transaction);
  if (!status.ok()) {
    return Invalid("the input is not a Transaction in JSON: ", status.message().ToString());
  }
  return transaction;
}

absl::Status SetTextBody(const std::string& text, v1::Tuple& tuple) {
  if (ValidUtf8(text) != text) return Invalid("the body is not UTF-8 text");
  google::protobuf::StringValue body;
  body.set_value(text);
  tuple.mutable_body()->PackFrom(body);
  return absl::OkStatus();
}

std::optional<std::string> TextBody(const v1::Tuple& tuple) {
  google::protobuf::StringValue body;
  if (!tuple.body().UnpackTo(&body)) return std::nullopt;
  return body.value();
}

std::string FormatValue(const v1::Value& value) {
  if (value.has_integer()) return absl::StrCat(value.integer());
  if (value.has_flag()) return value.flag() ? "true" : "false";
  if (value.has_real()) {
    std::array<char, 32> digits{};
    const std::string text(digits.begin(),
                           std::to_chars(digits.begin(), digits.end(), value.real()).ptr);
    return MadeOf(text, "-0123456789") ? text + ".0" : text;
  }
  return ReadsBackAsText(value.text()) ? value.text() : absl::StrCat("\"", value.text(), "\"");
}

std::string TupleLine(const v1::Tuple& tuple) {
  std::string line = absl::StrCat("#", tuple.id(), " ", tuple.type());
  if (!tuple.key().empty()) absl::StrAppend(&line, " [", tuple.key(), "]");
  for (const v1::Field& field : tuple.fields()) {
    absl::StrAppend(&line, " ", field.name(), "=", FormatValue(field.value()));
  }
  if (tuple.lease() != 0) absl::StrAppend(&line, " (lease ", tuple.lease(), ")");
  if (tuple.taken_by() != 0) absl::StrAppend(&line, " (taken by ", tuple.taken_by(), ")");
  if (const std::optional<std::string> text = TextBody(tuple)) {
    absl::StrAppend(&line, ": ", *text);
  } else if (tuple.has_body()) {
    const std::string& url = tuple.body().type_url();
    absl::StrAppend(&line, " <", url.substr(url.rfind('/') + 1), ", ",
                    FormatBytes(tuple.body().value().size()), ">");
  }
  return OneLine(line);
}

}  // namespace encke::cli
