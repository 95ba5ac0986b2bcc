// `encke trace` writes a timeline of jobs in the Trace Event Format, for Perfetto or Chrome. It has
// a process for each worker, a thread for each device, and a track for each job's whole life
// and for each context's.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/files.h"
#include "base/ids.h"
#include "cli/commands/common.h"
#include "cli/input/job_selection.h"
#include "cli/output/context_summary.h"

namespace encke::cli {
namespace {

struct TraceFlags {
  Words ids;
  std::string file = "-";
  JobFilters filters;
};

constexpr int kJobsProcess = 1;

int64_t Micros(double seconds) { return std::llround(seconds * 1e6); }

// An attempt for which the worker has reported its times.
struct TimedAttempt {
  const v1::Job* job;
  const v1::Decision* decision;

  int64_t start_us() const {
    return decision->decided_unix_us() + Micros(decision->actual().wait());
  }
};

class TraceBuilder {
 public:
  explicit TraceBuilder(int64_t origin_us) : origin_us_(origin_us) {
    AddName("process_name", kJobsProcess, 0, "jobs");
  }

  // Jobs overlap, so these are asynchronous events, which each get a row.
  void AddJob(const v1::Explanation& history) {
    const v1::Job& job = history.job();
    Json details = {{"job", job.id()}, {"user", job.user()}, {"state", NameOf(job.state())}};
    for (const v1::Decision& decision : history.decisions()) {
      details[absl::StrCat("attempt ", decision.attempt().number())] =
          decision.chosen() + ": " +
          (decision.has_failure() ? decision.failure().message() : decision.reason());
    }
    Json event = {{"name", job.kernel_name()}, {"cat", "job"},        {"ph", "b"},
                  {"id", ++job_count_},        {"pid", kJobsProcess}, {"tid", 0}};
    event["ts"] = job.submitted_unix_us() - origin_us_;
    event["args"] = std::move(details);
    events_.push_back(event);
    if (job.finished_unix_us() == 0) return;
    event.erase("args");
    event["ph"] = "e";
    event["ts"] = job.finished_unix_us() - origin_us_;
    events_.push_back(std::move(event));
  }

  // A context shares its device, so its reservations are nested in its own row.
  void AddContext(const v1::Context& context) {
    const uint64_t row = ++job_count_;
    const auto add = [&](const std::string& name, const char* phase, int64_t unix_us,
                         Json details) {
      events_.push_back({{"name", name},
                         {"cat", "context"},
                         {"ph", phase},
                         {"id", row},
                         {"pid", kJobsProcess},
                         {"tid", 0},
                         {"ts", unix_us - origin_us_},
                         {"args", std::move(details)}});
    };
    const std::string name = "context: " + ContextKernels(context);
    add(name, "b", context.opened_unix_us(), ContextObject(context));
    int64_t end_us = context.closed_unix_us();
    for (const v1::Decision& decision : context.decisions()) {
      if (decision.chosen().empty()) continue;
      add(decision.chosen(), "b", decision.decided_unix_us(),
          {{"reason", decision.reason()}, {"fallback", decision.fallback()}});
      if (!decision.has_actual()) continue;
      const int64_t left_us = decision.decided_unix_us() + Micros(decision.actual_seconds());
      add(decision.chosen(), "e", left_us, {{"failure", decision.failure().message()}});
      end_us = std::max(end_us, left_us);
    }
    if (context.closed_unix_us() != 0) add(name, "e", end_us, Json::object());
  }

  void AddDevice(const std::string& device, std::vector<TimedAttempt> attempts) {
    const std::string worker = device.substr(0, device.find('/'));
    const auto [process, added] = processes_.try_emplace(worker, processes_.size() + 2);
    const int thread = ++threads_;
    if (added) AddName("process_name", process->second, 0, worker);
    AddName("thread_name", process->second, thread, device);
    const auto add = [&, pid = process->second](const std::string& name, int64_t start_us,
                                                int64_t length_us, Json details) {
      events_.push_back({{"name", name},
                         {"cat", "device"},
                         {"ph", "X"},
                         {"ts", start_us - origin_us_},
                         {"dur", length_us},
                         {"pid", pid},
                         {"tid", thread},
                         {"args", std::move(details)}});
    };
    std::ranges::sort(attempts, {}, &TimedAttempt::start_us);
    int64_t at_us = 0;
    for (const TimedAttempt& attempt : attempts) {
      const v1::Times& took = attempt.decision->actual();
      // start_us() omits the varying time that the assignment took to reach the worker, so attempts
      // may seem to overlap. A device runs one at a time, so each is moved after the one before.
      at_us = std::max(at_us, attempt.start_us());
      add(attempt.job->kernel_name(), at_us,
          Micros(took.transfer()) + Micros(took.build()) + Micros(took.run()),
          {{"job", attempt.job->id()},
           {"attempt", attempt.decision->attempt().number()},
           {"predicted_run_seconds", attempt.decision->candidates(0).predicted().run()},
           {"failure", attempt.decision->failure().message()}});
      for (const auto& [phase, seconds] :
           {std::pair("transfer", took.transfer()), {"build", took.build()}, {"run", took.run()}}) {
        if (Micros(seconds) > 0) add(phase, at_us, Micros(seconds), Json::object());
        at_us += Micros(seconds);
      }
    }
  }

  std::string Text() const {
    return Dump({{"traceEvents", events_}, {"otherData", {{"origin_unix_us", origin_us_}}}});
  }

 private:
  void AddName(const char* what, int process, int thread, const std::string& name) {
    events_.push_back({{"name", what},
                       {"ph", "M"},
                       {"pid", process},
                       {"tid", thread},
                       {"args", {{"name", name}}}});
  }

  const int64_t origin_us_;
  Json events_ = Json::array();
  std::map<std::string, int> processes_;
  // Thread ids start high, since Perfetto takes one that equals a process id for its main thread.
  int threads_ = 1'000'000;
  uint64_t job_count_ = 0;
};

std::string TraceEvents(const std::vector<v1::Explanation>& histories,
                        const std::vector<v1::Context>& contexts) {
  int64_t origin_us = histories.empty() && contexts.empty() ? 0 : INT64_MAX;
  for (const v1::Context& one : contexts) origin_us = std::min(origin_us, one.opened_unix_us());
  std::map<std::string, std::vector<TimedAttempt>> by_device;
  for (const v1::Explanation& history : histories) {
    origin_us = std::min(origin_us, history.job().submitted_unix_us());
    for (const v1::Decision& decision : history.decisions()) {
      if (decision.actual().ByteSizeLong() == 0) continue;
      by_device[decision.chosen()].push_back({&history.job(), &decision});
    }
  }
  TraceBuilder trace(origin_us);
  for (const v1::Explanation& history : histories) trace.AddJob(history);
  for (const v1::Context& context : contexts) trace.AddContext(context);
  for (auto& [device, attempts] : by_device) trace.AddDevice(device, std::move(attempts));
  return trace.Text();
}

// The filters that only a job can pass leave out all contexts.
absl::StatusOr<std::vector<v1::Context>> FetchContexts(client::Client& pool,
                                                       const v1::ListJobsRequest& filters) {
  if (!filters.states().empty() || filters.unfetched() || filters.newest_first()) {
    return std::vector<v1::Context>();
  }
  v1::ListContextsRequest request;
  request.set_ended(true);
  request.set_all_users(filters.all_users());
  request.set_with_decisions(true);
  ENCKE_ASSIGN(std::vector<v1::Context> contexts, pool.ListContexts(request));
  std::erase_if(contexts, [&](const v1::Context& context) {
    const std::string& place = filters.worker();
    const std::string& kernel = filters.kernel_name();
    return context.for_jobs() || context.opened_unix_us() < filters.since_unix_us() ||
           (!place.empty() && place != context.worker() && place != context.device()) ||
           (!kernel.empty() && std::ranges::count(context.kernel_names(), kernel) == 0);
  });
  return contexts;
}

Outcome WriteTrace(const CommonFlags& common, const TraceFlags& flags) {
  ENCKE_ASSIGN(v1::ListJobsRequest request, ListRequestFrom(flags.filters));
  request.set_with_attempts(true);
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  std::vector<v1::Explanation> histories;
  std::vector<v1::Context> contexts;
  std::set<std::string> seen;
  for (const std::string& typed : flags.ids) {
    ENCKE_TRY(CheckName("a job's id", typed));
    ENCKE_ASSIGN(const std::string id, ResolveId(pool, typed));
    if (!seen.insert(id).second) continue;
    ENCKE_ASSIGN(v1::Explanation explanation, pool.Explain(id));
    if (explanation.has_context()) {
      *contexts.emplace_back(explanation.context()).mutable_decisions() = explanation.decisions();
    } else {
      histories.push_back(std::move(explanation));
    }
  }
  if (flags.ids.empty()) {
    ENCKE_ASSIGN(contexts, FetchContexts(pool, request));
    ENCKE_ASSIGN(const v1::JobList list, FetchJobs(pool, request, flags.filters));
    histories = Deduplicate(
        list.histories(), [](const auto& one) -> auto& { return one.job(); });
  }
  if (flags.file == "-") return PrintResult(TraceEvents(histories, contexts));
  ENCKE_TRY(WriteFile(flags.file, TraceEvents(histories, contexts)));
  return PrintResult(
      common.json
          ? Dump({{"jobs", histories.size()}})
          : absl::StrCat("Wrote ", Counted(histories.size(), "job"),
                         contexts.empty() ? "" : " and " + Counted(contexts.size(), "context"),
                         " to ", flags.file, ", for ui.perfetto.dev to open\n"));
}

}  // namespace

void AddTraceCommand(Syntax& program) {
  auto& flags = program.NewFlags<TraceFlags>();
  Syntax trace =
      program.Command("trace", "Write the jobs' timeline, for Perfetto", WriteTrace, flags);
  trace.Values("ids", "ID", flags.ids,
               "These jobs or contexts, in place of those that the filters pass");
  trace.Value("--out", "FILE", flags.file, "JSON (standard output)");
  DefineJobFilters(trace, flags.filters);
}

}  // namespace encke::cli
