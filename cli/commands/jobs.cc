// `encke jobs` lists the jobs that pass its filters.
#include <unistd.h>

#include "cli/commands/common.h"
#include "cli/input/job_selection.h"
#include "cli/output/job_summary.h"
#include "cli/output/terminal.h"

namespace encke::cli {
namespace {

struct JobsFlags : JobFilters {
  bool all = false;
};

std::string JobsTable(const std::vector<v1::Job>& jobs, bool with_users) {
  if (jobs.empty()) return "No jobs.\n";
  std::vector<Row> rows = {
      {"ID", "STATE", "KERNEL", "DEVICE", "ATTEMPTS", "SUBMITTED", "TOOK", "NOTE"}};
  const bool with_tags =
      std::ranges::any_of(jobs, [](const v1::Job& job) { return !job.tags().empty(); });
  if (with_tags) rows[0].insert(rows[0].end() - 1, "TAGS");
  for (const v1::Job& job : jobs) {
    std::string note = job.has_failure() ? job.failure().message() : job.blocked();
    if (note.empty() && !job.repeats().empty())
      note = "makes again what " + job.repeats() + " kept";
    rows.push_back({job.id(), NameOf(job.state()), OrDash(job.kernel_name()), OrDash(job.device()),
                    absl::StrCat(job.attempts()), LocalTime(job.submitted_unix_us()),
                    OrDash(Elapsed(job)), note.substr(0, note.find('\n'))});
    if (with_tags) rows.back().insert(rows.back().end() - 1, OrDash(TagsText(job)));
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

Outcome ListJobs(const CommonFlags& common, JobsFlags& flags) {
  if (flags.all && flags.limit) return Invalid("give --all or --limit, not both");
  const bool one_screen = !flags.all && !flags.limit && !common.json && isatty(STDOUT_FILENO) != 0;
  // The header, the remark and the prompt need lines too.
  if (one_screen) flags.limit = absl::StrCat(std::max<size_t>(TerminalSize().lines, 10) - 4);
  ENCKE_ASSIGN(const v1::ListJobsRequest request, ListRequestFrom(flags));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const v1::JobList list, FetchJobs(pool, request, flags));
  const std::vector<v1::Job> jobs = Deduplicate(list.jobs(), std::identity());
  const std::string& next = list.next_page_token();
  Print(common.json ? JobsJson(jobs, next, flags.all_users) : JobsTable(jobs, flags.all_users));
  if (!next.empty() && !common.json) {
    PrintStderr(absl::StrCat("For older jobs, add ", one_screen ? "--all, or " : "", "--page ",
                             next, "\n"));
  }
  return ExitStatus::kDone;
}

}  // namespace

void AddJobsCommand(Syntax& program) {
  auto& flags = program.NewFlags<JobsFlags>();
  Syntax jobs = program.Command("jobs", "List the jobs", ListJobs, flags);
  DefineJobFilters(jobs, flags);
  jobs.Switch("--all", flags.all, "On a terminal too, list them all and not one screen");
  jobs.Value("--page", "TOKEN", flags.page, "Go on where an earlier --limit stopped");
}

}  // namespace encke::cli
