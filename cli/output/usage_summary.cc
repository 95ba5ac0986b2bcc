#include "cli/output/usage_summary.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace encke::cli {
namespace {

uint64_t BytesHeld(const v1::UserUsage& usage) {
  return usage.buffer_bytes() + usage.context_bytes() + usage.output_bytes() + usage.space_bytes();
}

}  // namespace

std::vector<Row> UsageRows(const google::protobuf::RepeatedPtrField<v1::UserUsage>& users) {
  std::vector<v1::UserUsage> sorted(users.begin(), users.end());
  std::ranges::stable_sort(sorted, std::greater(), &v1::UserUsage::device_seconds);
  std::vector<Row> rows = {{"USER", "DEVICE TIME", "JOBS", "FAILED", "UNFINISHED", "HOLDS"}};
  for (const v1::UserUsage& usage : sorted) {
    rows.push_back({usage.user(), FormatSeconds(usage.device_seconds()), absl::StrCat(usage.jobs()),
                    absl::StrCat(usage.failed_jobs()), absl::StrCat(usage.unfinished_jobs()),
                    FormatBytes(BytesHeld(usage))});
  }
  return rows;
}

Json UsageObject(const v1::UserUsage& usage) {
  return {{"user", usage.user()},
          {"device_seconds", usage.device_seconds()},
          {"jobs", usage.jobs()},
          {"failed_jobs", usage.failed_jobs()},
          {"unfinished_jobs", usage.unfinished_jobs()},
          {"bytes", BytesHeld(usage)},
          {"bytes_in",
           {{"buffers", usage.buffer_bytes()},
            {"contexts", usage.context_bytes()},
            {"outputs", usage.output_bytes()},
            {"space", usage.space_bytes()}}}};
}

}  // namespace encke::cli
