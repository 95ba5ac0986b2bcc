#include "base/log.h"

#include <cstdio>

namespace encke {

void LogLine(absl::string_view line, const LogSubject& subject) {
  std::fputs((FormatLogLine(line, subject) + "\n").c_str(), stderr);
}

}  // namespace encke
