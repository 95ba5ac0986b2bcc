// `encke jobs` lists the jobs that pass its filters.
#include "cli/commands/common.h"
#include "cli/input/job_selection.h"
#include "cli/output/job_summary.h"

namespace encke::cli {
namespace {

std::string JobsTable(const std::vector<v1::Job>& jobs, bool with_users) {
  if (jobs.empty()) return "No jobs.\n";
  std::vector<Row> rows = {
      {"ID", "STATE", "KERNEL", "DEVICE", "ATTEMPTS", "SUBMITTED", "TOOK", "NOTE"}};
  for (const v1::Job& job : jobs) {
    std::string note = job.has_failure() ? job.failure().message() : job.blocked();
    if (note.empty() && !job.repeats().empty())
      note = "makes again what " + job.repeats() + " kept";
    rows.push_back({job.id(), NameOf(job.state()), OrDash(job.kernel_name()), OrDash(job.device()),
                    absl::StrCat(job.attempts()), LocalTime(job.submitted_unix_us()),
                    OrDash(Elapsed(job)), note.substr(0, note.find('\n'))});
    if (with_users) rows.back().insert(rows.back().begin(), job.user());
  }
  if (with_users) rows[0].insert(rows[0].begin(), "USER");
  return FormatTable(rows);
}

std::string JobsJson(const std::vector<v1::Job>& jobs, const std::string& next_page,
                     bool with_users) {
  const auto job_object = [with_users](const v1::Job& job) {
    Json json = JobObject(job);
    if (with_users) json["user"] = job.user();
    return json;
  };
  return Dump({{"jobs", ListOf(jobs, job_object)}, {"next_page", OrNull(next_page)}});
}

Outcome ListJobs(const CommonFlags& common, const JobFilters& flags) {
  ENCKE_ASSIGN(const v1::ListJobsRequest request, ListRequestFrom(flags));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const v1::JobList list, FetchJobs(pool, request, flags));
  const std::vector<v1::Job> jobs = Deduplicate(list.jobs(), std::identity());
  const std::string& next = list.next_page_token();
  Print(common.json ? JobsJson(jobs, next, flags.all_users) : JobsTable(jobs, flags.all_users));
  if (!next.empty() && !common.json) PrintStderr("For older jobs, add --page " + next + "\n");
  return ExitStatus::kDone;
}

}  // namespace

void AddJobsCommand(Syntax& program) {
  auto& flags = program.NewFlags<JobFilters>();
  Syntax jobs = program.Command("jobs", "List the jobs", ListJobs, flags);
  DefineJobFilters(jobs, flags);
  jobs.Value("--page", "TOKEN", flags.page, "Go on where an earlier --limit stopped");
}

}  // namespace encke::cli
