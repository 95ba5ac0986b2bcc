// The commands that show what the pool does and has done: jobs, top and trace.
#include <sys/ioctl.h>
#include <unistd.h>

#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/input/flag_values.h"
#include "cli/input/job_ids.h"
#include "cli/output/job_summary.h"
#include "cli/output/json.h"
#include "cli/output/words.h"
#include "cli/top_screen.h"
#include "cli/trace.h"

namespace encke::cli {
namespace {

constexpr absl::Duration kShortestInterval = absl::Milliseconds(100);

absl::StatusOr<v1::ListJobsRequest> QuestionFrom(const JobFilters& flags) {
  v1::ListJobsRequest question;
  for (const absl::string_view word :
       absl::StrSplit(absl::StrJoin(flags.states, ","), ',', absl::SkipEmpty())) {
    v1::Job::State state{};
    if (!v1::Job::State_Parse(absl::AsciiStrToUpper(word), &state) || state == 0) {
      return Invalid("there is no --state '", word,
                     "'; it is pending, running, succeeded, failed or cancelled");
    }
    question.add_states(state);
  }
  for (const std::string* text : {&flags.kernel, &flags.worker, &flags.page}) {
    ENCKE_TRY(CheckUtf8("a filter", *text));
  }
  question.set_kernel_name(flags.kernel);
  question.set_worker(flags.worker);
  question.set_page_token(flags.page);
  question.set_unfetched(flags.unfetched);
  question.set_all_users(flags.all_users);
  question.set_newest_first(flags.limit.has_value());
  if (flags.since) {
    ENCKE_ASSIGN(const absl::Duration age, DurationFlag("--since", *flags.since));
    question.set_since_unix_us(absl::ToUnixMicros(Now() - age));
  }
  if (!flags.page.empty() && !flags.limit) return Invalid("--page goes with --limit");
  return question;
}

// Up to --limit, with the token of what follows.
absl::StatusOr<v1::JobList> Gather(client::Client& pool, v1::ListJobsRequest question,
                                   const JobFilters& flags) {
  uint64_t left = UINT64_MAX;
  if (flags.limit) {
    ENCKE_ASSIGN(left, PositiveFlag("--limit", *flags.limit));
  }
  v1::JobList all;
  do {
    question.set_limit(std::min<uint64_t>(left, UINT32_MAX));
    ENCKE_ASSIGN(const v1::JobList page, pool.ListJobs(question));
    all.MergeFrom(page);
    left -= page.jobs_size() + page.histories_size();
    question.set_page_token(page.next_page_token());
  } while (left > 0 && !question.page_token().empty());
  all.set_next_page_token(question.page_token());
  return all;
}

// A job that ends between two pages is in both, and the later one counts.
template <typename Item>
std::vector<Item> EachOnce(const google::protobuf::RepeatedPtrField<Item>& items, auto job_of) {
  std::vector<Item> kept;
  std::map<std::pair<std::string, std::string>, const Item*> last;
  for (const Item& item : items) last[{job_of(item).user(), job_of(item).id()}] = &item;
  for (const Item& item : items) {
    if (last[{job_of(item).user(), job_of(item).id()}] == &item) kept.push_back(item);
  }
  return kept;
}

ScreenSize TerminalSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0) return {.lines = 24};
  return {.lines = size.ws_row, .columns = size.ws_col};
}

}  // namespace

Outcome ListJobs(const Flags& flags) {
  ENCKE_ASSIGN(const v1::ListJobsRequest question, QuestionFrom(flags.jobs));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const v1::JobList list, Gather(pool, question, flags.jobs));
  const std::vector<v1::Job> jobs = EachOnce(list.jobs(), std::identity());
  const std::string& next = list.next_page_token();
  Print(flags.common.json ? JobsJson(jobs, next, flags.jobs.all_users)
                          : JobsTable(jobs, flags.jobs.all_users));
  if (!next.empty() && !flags.common.json) Remark("For older jobs, add --page " + next + "\n");
  return ExitStatus::kDone;
}

Outcome WriteTrace(const Flags& flags) {
  ENCKE_ASSIGN(v1::ListJobsRequest question, QuestionFrom(flags.jobs));
  question.set_with_attempts(true);
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  std::vector<v1::Explanation> histories;
  std::set<std::string> seen;
  for (const std::string& typed : flags.trace.ids) {
    ENCKE_TRY(CheckName("a job's id", typed));
    ENCKE_ASSIGN(const std::string id, WholeJobId(pool, typed));
    if (!seen.insert(id).second) continue;
    ENCKE_ASSIGN(histories.emplace_back(), pool.Explain(id));
  }
  if (flags.trace.ids.empty()) {
    ENCKE_ASSIGN(const v1::JobList list, Gather(pool, question, flags.jobs));
    histories = EachOnce(
        list.histories(), [](const auto& one) -> auto& { return one.job(); });
  }
  if (flags.trace.file.value_or("-") == "-") {
    Print(TraceEvents(histories));
    return ExitStatus::kDone;
  }
  ENCKE_TRY(WriteFile(*flags.trace.file, TraceEvents(histories)));
  Print(flags.common.json ? NumberJson("jobs", histories.size())
                          : absl::StrCat("Wrote ", Counted(histories.size(), "job"), " to ",
                                         *flags.trace.file, ", for ui.perfetto.dev to open\n"));
  return ExitStatus::kDone;
}

Outcome ShowTop(const Flags& flags) {
  ENCKE_ASSIGN(const absl::Duration interval, DurationFlag("--interval", flags.top.interval));
  if (interval < kShortestInterval) return Invalid("--interval must be at least 100ms");
  const bool live = isatty(STDOUT_FILENO) != 0 && !flags.common.json;
  uint64_t left = live ? UINT64_MAX : 1;
  if (flags.top.count) {
    ENCKE_ASSIGN(left, PositiveFlag("--count", *flags.top.count));
  }
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  for (v1::PoolOverview before; OutputStatus().ok(); PauseFor(interval)) {
    ENCKE_ASSIGN(v1::PoolOverview now, pool.Overview());
    if (live) {
      Redraw(TopScreen(now, before, TerminalSize()));
    } else {
      Print(flags.common.json ? OverviewJson(now) : TopScreen(now, before, {}));
    }
    before = std::move(now);
    if (--left == 0) break;
  }
  return ExitStatus::kDone;
}

}  // namespace encke::cli
