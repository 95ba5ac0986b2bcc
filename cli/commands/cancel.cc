// `encke cancel` stops a job, a context or a batch.
#include "base/ids.h"
#include "cli/commands/batch.h"
#include "cli/commands/common.h"
#include "cli/input/job_selection.h"
#include "cli/output/job_summary.h"

namespace encke::cli {
namespace {

struct CancelFlags {
  std::string id;
  OptionalText batch;
};

Outcome CancelJob(const CommonFlags& common, const CancelFlags& flags) {
  if (flags.id.empty() != flags.batch.has_value())
    return Invalid("give an id, or --batch; see `encke cancel --help`");
  if (flags.batch) return ChangeBatch(common, *flags.batch, v1::ChangeBatchRequest::CANCEL);
  ENCKE_TRY(CheckName("a job's id", flags.id));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::string id, ResolveId(pool, flags.id));
  ENCKE_ASSIGN(const v1::Job job, pool.Cancel(id));
  Print(common.json ? Dump(JobObject(job)) : JobSummary(job));
  if (job.state() != v1::Job::CANCELLED) PrintStderr("It had ended already.\n");
  return ExitStatus::kDone;
}

}  // namespace

void AddCancelCommand(Syntax& program) {
  auto& flags = program.NewFlags<CancelFlags>();
  Syntax cancel = program.Command("cancel", "Stop a job, a context or a batch", CancelJob, flags);
  cancel.Value("id", "ID", flags.id, kJobHelp);
  cancel.Value("--batch", "NAME", flags.batch, "Stop every unfinished job of this batch");
}

}  // namespace encke::cli
