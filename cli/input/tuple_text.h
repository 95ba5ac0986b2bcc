// Parses tuples and templates as users type them, and formats tuples in the same notation.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "encke/v1/tuples.pb.h"

namespace encke::cli {

// FIELD=VALUE. A value is true or false, an integer, a size such as 8GiB, a real, or else text.
// Double quotes make it text in any case.
absl::StatusOr<v1::Field> ParseField(absl::string_view text);

// FIELD=VALUE, FIELD=*, FIELD=LOW..HIGH between numbers, or FIELD and one of < <= > >= and a value.
absl::StatusOr<v1::Condition> ParseCondition(absl::string_view text);

// A Transaction in the JSON form of Protocol Buffers.
absl::StatusOr<v1::Transaction> ParseTransaction(absl::string_view json);

absl::Status SetTextBody(const std::string& text, v1::Tuple& tuple);
// The text of the body, if the body is a StringValue as SetTextBody writes it.
std::optional<std::string> TextBody(const v1::Tuple& tuple);

// A value as ParseField would read it back.
std::string FormatValue(const v1::Value& value);

// One line that is safe to show on a terminal, without its newline.
std::string TupleLine(const v1::Tuple& tuple);

}  // namespace encke::cli
