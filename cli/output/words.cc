#include "cli/output/words.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace encke::cli {

std::string EnumName(const google::protobuf::EnumValueDescriptor* value) {
  if (value == nullptr || absl::EndsWith(value->name(), "_UNSPECIFIED")) return "unknown";
  return absl::AsciiStrToLower(absl::StripPrefix(value->name(), "API_"));
}

std::string NameOf(v1::Token::Role role) {
  return absl::AsciiStrToLower(v1::Token::Role_Name(role));
}

std::string LocalTime(int64_t unix_us) {
  if (unix_us == 0) return "never";
  return absl::FormatTime("%F %T", absl::FromUnixMicros(unix_us), absl::LocalTimeZone());
}

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

std::string DescribeFailure(const v1::Failure& failure) {
  return std::string(
      absl::StripTrailingAsciiWhitespace(absl::StrCat(failure.message(), "\n", failure.log())));
}

std::string Counted(uint64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace encke::cli
