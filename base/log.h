// The daemons' log: one timestamped line on standard error for each event.
#pragma once

#include "absl/strings/str_cat.h"

namespace encke {

void LogLine(absl::string_view line);

template <typename... Parts>
void Log(const Parts&... parts) {
  LogLine(absl::StrCat(parts...));
}

}  // namespace encke
