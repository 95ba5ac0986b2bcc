#include "base/units.h"

#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace encke {

absl::StatusOr<uint64_t> ParseBytes(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view number = lower;
  const bool decimal = !absl::ConsumeSuffix(&number, "ib") && absl::ConsumeSuffix(&number, "b");
  double scale = 1;
  const size_t prefix =
      number.empty() ? std::string::npos : std::string("kmgt").find(number.back());
  if (prefix != std::string::npos) {
    scale = std::pow(decimal ? 1000.0 : 1024.0, static_cast<double>(prefix + 1));
    number.remove_suffix(1);
  }
  double value = 0;
  const bool valid = absl::SimpleAtod(number, &value) && value >= 0 && value * scale < 0x1p63 &&
                     (scale > 1 || value == std::floor(value));
  if (!valid) return Invalid("'", text, "' is not a size; write it as 4096, 64KiB or 8GiB");
  return static_cast<uint64_t>(value * scale);
}

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  absl::string_view number = text;
  const absl::Duration unit =
      absl::ConsumeSuffix(&number, "d") ? absl::Hours(24) : absl::Seconds(1);
  absl::Duration duration = absl::InfiniteDuration();
  if (double count = 0; absl::SimpleAtod(number, &count)) {
    duration = count * unit;
  } else if (!absl::ParseDuration(text, &duration)) {
    duration = absl::InfiniteDuration();
  }
  if (duration < absl::ZeroDuration() || duration == absl::InfiniteDuration()) {
    return Invalid("'", text, "' is not a duration; write it as 250ms, 10s, 5m, 2h or 7d");
  }
  return duration;
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  while (value >= 1024) {
    value /= 1024;
    ++unit;
  }
  return absl::StrFormat("%.*g %s", value < 999 ? 3 : 4, value, kUnits[unit]);
}

std::string FormatSeconds(double seconds) {
  if (seconds == 0) return "0";
  if (seconds < 0.9995e-3) return absl::StrFormat("%.3g us", seconds * 1e6);
  if (seconds < 0.9995) return absl::StrFormat("%.3g ms", seconds * 1e3);
  if (seconds < 120) return absl::StrFormat("%.3g s", seconds);
  if (seconds < 7200) return absl::StrFormat("%.3g min", seconds / 60);
  return absl::StrFormat("%.1f h", seconds / 3600);
}

}  // namespace encke
