#include "cli/output/words.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/clock.h"

namespace encke::cli {
namespace {

// A newer broker may send a value that has no name here.
std::string EnumWord(absl::string_view name) {
  if (name.empty() || absl::EndsWith(name, "_UNSPECIFIED")) return "unknown";
  return absl::AsciiStrToLower(name);
}

}  // namespace

std::string Word(v1::Job::State state) { return EnumWord(v1::Job::State_Name(state)); }
std::string Word(v1::Device::Kind kind) { return EnumWord(v1::Device::Kind_Name(kind)); }
std::string Word(v1::Device::State state) { return EnumWord(v1::Device::State_Name(state)); }
std::string Word(v1::Failure::Kind kind) { return EnumWord(v1::Failure::Kind_Name(kind)); }
std::string Word(v1::Change::Kind kind) { return EnumWord(v1::Change::Kind_Name(kind)); }
std::string Word(v1::Extra::Kind kind) { return EnumWord(v1::Extra::Kind_Name(kind)); }
std::string Word(v1::Buffer::State state) { return EnumWord(v1::Buffer::State_Name(state)); }

std::string Word(v1::Traffic::Transport transport) {
  return EnumWord(v1::Traffic::Transport_Name(transport));
}

std::string Word(v1::Api api) { return EnumWord(absl::StripPrefix(v1::Api_Name(api), "API_")); }

std::string Word(v1::Decision::Verdict verdict) {
  return EnumWord(v1::Decision::Verdict_Name(verdict));
}

std::string Word(v1::RailTrial::Cause cause) { return EnumWord(v1::RailTrial::Cause_Name(cause)); }

std::string Word(v1::Token::Role role) { return absl::AsciiStrToLower(v1::Token::Role_Name(role)); }

std::string TokenState(const v1::Token& token) {
  if (token.revoked_unix_us() != 0) return "revoked";
  const int64_t end = token.expires_unix_us();
  return end != 0 && absl::FromUnixMicros(end) <= Now() ? "expired" : "good";
}

std::string DescribeFailure(const v1::Failure& failure) {
  return std::string(
      absl::StripTrailingAsciiWhitespace(absl::StrCat(failure.message(), "\n", failure.log())));
}

std::string Counted(uint64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace encke::cli
