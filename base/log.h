// The daemons' log: one timestamped line on standard error for each event.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"

namespace encke {

struct LogSettings {
  // Each line is an object with `time`, `message`, and those of its subject's fields that are set.
  bool json = false;
  // If false, a job is logged only when something goes wrong with it.
  bool every_job = false;
};
// Must be called before any thread starts.
void ConfigureLog(const LogSettings& settings);
bool LogsEveryJob();

// What a line is about.
struct LogSubject {
  std::string job;
  std::string user;
  std::string device;
};
void LogLine(absl::string_view line, const LogSubject& subject = {});
// What LogLine writes, without the newline.
std::string FormatLogLine(absl::string_view line, const LogSubject& subject);

template <typename... Parts>
void Log(const Parts&... parts) {
  LogLine(absl::StrCat(parts...));
}

}  // namespace encke
