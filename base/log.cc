#include "base/log.h"

#include <cstdio>

#include "absl/time/clock.h"
#include "base/text.h"

namespace encke {

void LogLine(absl::string_view line) {
  const std::string time = absl::FormatTime("%F %H:%M:%E3S", absl::Now(), absl::LocalTimeZone());
  std::fputs(absl::StrCat(time, " ", Printable(line), "\n").c_str(), stderr);
}

}  // namespace encke
