#include "base/status.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/output/job_summary.h"
#include "cli/output/json.h"
#include "cli/output/words.h"

namespace encke::cli {
namespace {

Outcome ReportBackup(const char* verb, const absl::StatusOr<v1::BackupContents>& contents,
                     const Flags& flags) {
  ENCKE_TRY(contents.status());
  const uint64_t buffers = contents->buffers_size();
  const uint64_t missing = contents->elsewhere_size();
  uint64_t bytes = 0;
  for (const v1::Array& buffer : contents->buffers()) bytes += buffer.size_bytes();
  Print(flags.common.json
            ? BackupJson(contents->tuples(), buffers, bytes, missing)
            : absl::StrCat(verb, " ", Counted(contents->tuples(), "tuple"), " and ",
                           Counted(buffers, "large buffer"), " (", FormatBytes(bytes), ").\n"));
  if (missing > 0) {
    Remark(absl::StrCat("The backup lacks ", Counted(missing, "buffer"),
                        " of the pool, which no worker within reach had.\n"));
  }
  return ExitStatus::kDone;
}

}  // namespace

Outcome ShowCluster(const Flags& flags) {
  ENCKE_ASSIGN(const v1::ClusterState state, client::DescribeCluster(ClientOptions(flags.common)));
  Print(flags.common.json ? ClusterJson(state) : ClusterText(state));
  return state.outage().empty() ? ExitStatus::kDone : ExitStatus::kFailed;
}

Outcome BackUpPool(const Flags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  return ReportBackup("Saved", pool.Backup(flags.subject), flags);
}

Outcome RestorePool(const Flags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  return ReportBackup("Restored", pool.Restore(flags.subject), flags);
}

}  // namespace encke::cli
