// `encke usage` shows each user's device time, jobs and bytes.
#include "base/clock.h"
#include "cli/commands/common.h"
#include "cli/output/usage_summary.h"

namespace encke::cli {
namespace {

Outcome ShowUsage(const CommonFlags& common, const OptionalText& since) {
  ENCKE_ASSIGN(const absl::Duration age, DurationFlag("--since", since.value_or("7d")));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const v1::UsageReport report, pool.Usage(Now() - age));
  if (common.json) {
    return PrintResult(Dump({{"since", Timestamp(report.since_unix_us())},
                             {"users", ListOf(report.users(), UsageObject)}}));
  }
  if (report.users().empty()) return PrintResult("No use.\n");
  return PrintResult(absl::StrCat(
      FormatTable(UsageRows(report.users())), "\nDevice time and jobs count from ",
      LocalTime(std::max<int64_t>(report.since_unix_us(), 1)), ". The rest is as of now.\n"));
}

}  // namespace

void AddUsageCommand(Syntax& program) {
  auto& since = program.NewFlags<OptionalText>();
  program.Command("usage", "Show the device time, jobs and bytes of each user", ShowUsage, since)
      .Value("--since", "DURATION", since, "Count this far back, from a whole hour (7d)");
}

}  // namespace encke::cli
