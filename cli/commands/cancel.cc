// `encke cancel` stops a job or a context.
#include "base/ids.h"
#include "cli/commands/common.h"
#include "cli/input/job_selection.h"
#include "cli/output/job_summary.h"

namespace encke::cli {
namespace {

Outcome CancelJob(const CommonFlags& common, const std::string& typed_id) {
  ENCKE_TRY(CheckName("a job's id", typed_id));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::string id, ResolveJobOrContextId(pool, typed_id));
  ENCKE_ASSIGN(const v1::Job job, pool.Cancel(id));
  Print(common.json ? Dump(JobObject(job)) : JobSummary(job));
  if (job.state() != v1::Job::CANCELLED) PrintStderr("It had ended already.\n");
  return ExitStatus::kDone;
}

}  // namespace

void AddCancelCommand(Syntax& program) {
  auto& id = program.NewFlags<std::string>();
  program.Command("cancel", "Stop a job or a context", CancelJob, id)
      .Value("id", "ID", id, kJobHelp)
      ->required();
}

}  // namespace encke::cli
