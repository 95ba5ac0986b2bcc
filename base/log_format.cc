#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/text.h"

namespace encke {
namespace {

LogSettings log_settings;

}  // namespace

void ConfigureLog(const LogSettings& settings) { log_settings = settings; }

bool LogsEveryJob() { return log_settings.every_job; }

std::string FormatLogLine(absl::string_view line, const LogSubject& subject) {
  const auto fields = {std::pair("job", &subject.job), std::pair("user", &subject.user),
                       std::pair("device", &subject.device)};
  if (!log_settings.json) {
    std::string text = absl::FormatTime("%F %H:%M:%E3S ", absl::Now(), absl::LocalTimeZone());
    for (const auto& [name, value] : fields) {
      if (!value->empty()) absl::StrAppend(&text, name, "=", *value, " ");
    }
    return Printable(absl::StrCat(text, line));
  }
  nlohmann::ordered_json record = {
      {"time", absl::FormatTime("%FT%H:%M:%E6SZ", absl::Now(), absl::UTCTimeZone())},
      {"message", ValidUtf8(line)}};
  for (const auto& [name, value] : fields) {
    if (!value->empty()) record[name] = ValidUtf8(*value);
  }
  return record.dump(-1, ' ', /*ensure_ascii=*/true);
}

}  // namespace encke
