// The wording that the commands' text and JSON share: names of enum values, times and counts.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "encke/v1/access.pb.h"
#include "encke/v1/job.pb.h"

namespace encke::cli {

// `value` is null if a newer broker has sent one that has no name here. That gives "unknown".
std::string EnumName(const google::protobuf::EnumValueDescriptor* value);

// The name of a value of one of the protocol's enums, in lower case: succeeded, opencl, no_device.
template <typename Enum>
std::string NameOf(Enum value) {
  return EnumName(google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value));
}
std::string NameOf(v1::Token::Role role);

// A date and time in the local time zone, or "never" for 0.
std::string LocalTime(int64_t unix_us);
// A dash stands for an empty cell of a table.
std::string OrDash(const std::string& text);

// The message, then the log on lines of its own. No final newline.
std::string DescribeFailure(const v1::Failure& failure);

// "1 attempt", "2 attempts".
std::string Counted(uint64_t count, absl::string_view noun);

}  // namespace encke::cli
