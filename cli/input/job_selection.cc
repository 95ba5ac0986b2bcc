#include "cli/input/job_selection.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/ids.h"

namespace encke::cli {

absl::StatusOr<std::string> ResolveJobId(client::Client& pool, const std::string& typed) {
  constexpr size_t kShortestId = 4;
  constexpr size_t kNamedJobs = 5;
  if (IsRandomId(typed) || !absl::IsNotFound(pool.GetJob(typed).status())) return typed;
  if (typed.size() < kShortestId) {
    return absl::NotFoundError(absl::StrCat("there is no job ", typed, "; a shortened id needs ",
                                            kShortestId, " characters"));
  }
  v1::ListJobsRequest request;
  request.set_id_prefix(typed);
  std::set<std::string> ids;
  do {
    ENCKE_ASSIGN(const v1::JobList page, pool.ListJobs(request));
    for (const v1::Job& job : page.jobs()) {
      if (IsRandomId(job.id()) && ids.size() < kNamedJobs) ids.insert(job.id());
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  if (ids.size() <= 1) return ids.empty() ? typed : *ids.begin();
  return Invalid("several jobs start with ", typed, ", such as ", absl::StrJoin(ids, ", "),
                 "; type more of the id");
}

absl::StatusOr<std::string> ResolveJobOrContextId(client::Client& pool, const std::string& typed) {
  absl::StatusOr<std::string> job = ResolveJobId(pool, typed);
  if (job.ok() ? *job != typed || pool.GetJob(typed).ok() : !absl::IsNotFound(job.status())) {
    return job;
  }
  v1::ListContextsRequest request;
  request.set_ended(true);
  ENCKE_ASSIGN(const std::vector<v1::Context> contexts, pool.ListContexts(request));
  std::vector<std::string> ids;
  for (const v1::Context& context : contexts) {
    if (context.id() == typed) return typed;
    // A prefix that is too short for a job is too short for a context.
    if (job.ok() && IsRandomId(context.id()) && context.id().starts_with(typed)) {
      ids.push_back(context.id());
    }
  }
  if (ids.size() <= 1) return ids.empty() ? job : ids[0];
  return Invalid("several contexts start with ", typed, "; type more of the id");
}

void DefineJobFilters(Syntax& command, JobFilters& flags) {
  command.Section("Filters");
  command.Values("--state", "pending|running|succeeded|failed|cancelled", flags.states,
                 "One of these");
  command.Value("--kernel", "NAME", flags.kernel, "Of this kernel");
  command.Value("--worker", "NAME", flags.worker, "Last placed on this worker or device");
  command.Value("--since", "DURATION", flags.since, "Submitted within this time");
  command.Switch("--unfetched", flags.unfetched, "Whose results wait to be fetched");
  command.Switch("--all-users", flags.all_users, "For admins: everyone's");
  command.Value("--limit", "N", flags.limit, "Only this many, newest first");
}

absl::StatusOr<v1::ListJobsRequest> ListRequestFrom(const JobFilters& flags) {
  v1::ListJobsRequest request;
  for (const absl::string_view word :
       absl::StrSplit(absl::StrJoin(flags.states, ","), ',', absl::SkipEmpty())) {
    v1::Job::State state{};
    if (!v1::Job::State_Parse(absl::AsciiStrToUpper(word), &state) || state == 0) {
      return Invalid("there is no --state '", word,
                     "'; it is pending, running, succeeded, failed or cancelled");
    }
    request.add_states(state);
  }
  for (const std::string* text : {&flags.kernel, &flags.worker, &flags.page}) {
    ENCKE_TRY(CheckUtf8("a filter", *text));
  }
  request.set_kernel_name(flags.kernel);
  request.set_worker(flags.worker);
  request.set_page_token(flags.page);
  request.set_unfetched(flags.unfetched);
  request.set_all_users(flags.all_users);
  request.set_newest_first(flags.limit.has_value());
  if (flags.since) {
    ENCKE_ASSIGN(const absl::Duration age, DurationFlag("--since", *flags.since));
    request.set_since_unix_us(absl::ToUnixMicros(Now() - age));
  }
  if (!flags.page.empty() && !flags.limit) return Invalid("--page goes with --limit");
  return request;
}

absl::StatusOr<v1::JobList> FetchJobs(client::Client& pool, v1::ListJobsRequest request,
                                      const JobFilters& flags) {
  uint64_t left = UINT64_MAX;
  ENCKE_TRY(SetIfGiven(left, PositiveFlag, "--limit", flags.limit));
  v1::JobList all;
  do {
    request.set_limit(std::min<uint64_t>(left, UINT32_MAX));
    ENCKE_ASSIGN(const v1::JobList page, pool.ListJobs(request));
    all.MergeFrom(page);
    left -= page.jobs_size() + page.histories_size();
    request.set_page_token(page.next_page_token());
  } while (left > 0 && !request.page_token().empty());
  all.set_next_page_token(request.page_token());
  return all;
}

}  // namespace encke::cli
