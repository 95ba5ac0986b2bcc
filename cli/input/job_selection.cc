#include "cli/input/job_selection.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/ids.h"

namespace encke::cli {

namespace {

// Empty if there is none, or if the caller is no admin and so may not know.
std::string OtherUserWith(client::Client& pool, const std::string& typed) {
  const auto matches = [&](const auto& record) {
    return record.id() == typed || IsRandomId(record.id());
  };
  v1::ListJobsRequest jobs;
  jobs.set_all_users(true);
  jobs.set_id_prefix(typed);
  do {
    const absl::StatusOr<v1::JobList> page = pool.ListJobs(jobs);
    if (!page.ok()) return "";
    const auto found = std::ranges::find_if(page->jobs(), matches);
    if (found != page->jobs().end()) return found->user();
    jobs.set_page_token(page->next_page_token());
  } while (!jobs.page_token().empty());
  v1::ListContextsRequest contexts;
  contexts.set_all_users(true);
  contexts.set_ended(true);
  for (const v1::Context& context :
       pool.ListContexts(contexts).value_or(std::vector<v1::Context>())) {
    if (context.id().starts_with(typed) && matches(context)) return context.user();
  }
  return "";
}

}  // namespace

absl::StatusOr<std::string> ResolveId(client::Client& pool, const std::string& typed) {
  absl::StatusOr<std::string> id = pool.CompleteId(typed);
  absl::Status known = id.ok() ? pool.Explain(*id).status() : id.status();
  if (!absl::IsNotFound(known)) return id;
  // A shorter prefix would match some job of most users.
  if (const std::string user = id.ok() ? OtherUserWith(pool, typed) : ""; !user.empty()) {
    return absl::NotFoundError(
        absl::StrCat(typed, " belongs to the user ", user, "; add --as ", user));
  }
  const std::string context = typed.substr(0, typed.rfind('.'));
  if (context != typed && IsRandomId(context) && pool.Explain(context).ok()) {
    return absl::NotFoundError(absl::StrCat(typed, " is a launch in the context ", context,
                                            ". Only its program can wait for it or cancel it; give "
                                            "the context's id to explain or cancel all of it"));
  }
  return known;
}

void DefineJobFilters(Syntax& command, JobFilters& flags) {
  command.Section("Filters");
  command.Values("--state", "pending|running|succeeded|failed|cancelled", flags.states,
                 "One of these");
  command.Value("--batch", "NAME", flags.batch, "In this batch");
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
  for (const std::string* text : {&flags.batch, &flags.kernel, &flags.worker, &flags.page}) {
    ENCKE_TRY(CheckUtf8("a filter", *text));
  }
  request.set_batch(flags.batch);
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
