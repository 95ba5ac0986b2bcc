// `encke forget` frees finished jobs without fetching their results.
#include "base/ids.h"
#include "cli/commands/batch.h"
#include "cli/commands/common.h"
#include "cli/input/job_selection.h"

namespace encke::cli {
namespace {

struct ForgetFlags {
  Words ids;
  OptionalText batch;
  bool all = false;
};

absl::StatusOr<Words> AllEndedJobs(client::Client& pool) {
  ENCKE_ASSIGN(const std::vector<v1::Job> jobs, pool.ListJobs());
  Words ids;
  for (const v1::Job& job : jobs) {
    if (job.finished_unix_us() != 0) ids.push_back(job.id());
  }
  return ids;
}

// Checks every id first, so that a mistake in one of them leaves all the jobs in place.
absl::StatusOr<Words> CheckedEndedJobs(client::Client& pool, const Words& typed) {
  Words ids;
  for (const std::string& word : typed) {
    ENCKE_ASSIGN(ids.emplace_back(), ResolveId(pool, word));
    ENCKE_ASSIGN(const v1::Job job, pool.GetJob(ids.back()));
    if (job.finished_unix_us() != 0) continue;
    return Invalid("job ", job.id(), " has not ended; wait for it, or cancel it first");
  }
  return ids;
}

Outcome ForgetJobs(const CommonFlags& common, const ForgetFlags& flags) {
  if (std::ranges::count(std::array{!flags.ids.empty(), flags.batch.has_value(), flags.all},
                         true) != 1) {
    return Invalid("give the jobs' ids, or --all, or --batch");
  }
  if (flags.batch) return ChangeBatch(common, *flags.batch, v1::ChangeBatchRequest::FORGET);
  for (const std::string& id : flags.ids) ENCKE_TRY(CheckName("a job's id", id));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const Words ids, flags.all ? AllEndedJobs(pool) : CheckedEndedJobs(pool, flags.ids));
  ENCKE_ASSIGN(const Words forgotten, pool.Forget(ids));
  return PrintResult(common.json ? Dump({{"forgotten", forgotten}})
                                 : absl::StrCat("Forgot ", Counted(forgotten.size(), "job"), "\n"));
}

}  // namespace

void AddForgetCommand(Syntax& program) {
  auto& flags = program.NewFlags<ForgetFlags>();
  Syntax forget =
      program.Command("forget", "Free finished jobs without fetching them", ForgetJobs, flags);
  forget.Values("ids", "ID", flags.ids, "The jobs. The buffers that they keep go too");
  forget.Value("--batch", "NAME", flags.batch, "Every job of this batch");
  forget.Switch("--all", flags.all, "Every job of yours that has ended");
}

}  // namespace encke::cli
