#include "broker/api/job_listing.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/units.h"
#include "broker/jobs/results.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr uint32_t kJobsPerPage = 1000;
// Among other users' jobs, or behind a filter, a page may have few or none.
constexpr size_t kExaminedPerPage = 4000;
// Below the 4 MiB that gRPC clients accept unless told otherwise.
constexpr uint64_t kJobPageBytes = 1 * kMiB;

// Of the tuples examined, whose bodies may have to be read from the disk.
constexpr uint64_t kExaminedBytesPerPage = 64 * kMiB;

// A page token is TYPE:ID of the last tuple examined.
struct PageCursor {
  std::string type = schema::kRequest;
  uint64_t id = 0;
};

absl::StatusOr<PageCursor> ParsePageToken(const std::string& token) {
  PageCursor cursor;
  if (token.empty()) return cursor;
  const std::pair<std::string, std::string> parts = absl::StrSplit(token, ':');
  cursor.type = parts.first;
  if ((parts.first == schema::kRequest || parts.first == schema::kResult) &&
      absl::SimpleAtoi(parts.second, &cursor.id)) {
    return cursor;
  }
  return Invalid("the page's token is not one that an earlier page gave");
}

std::vector<tuplespace::TupleRef> TuplesAfter(const tuplespace::Space& space,
                                              const PageCursor& from,
                                              const v1::ListJobsRequest& request) {
  std::vector<tuplespace::TupleRef> tuples;
  for (const std::string type : {schema::kRequest, schema::kResult}) {
    const auto is_of_type = [&](int state) {
      return (state >= v1::Job::SUCCEEDED) == (type == schema::kResult);
    };
    if (type == schema::kRequest && from.type != type) continue;
    if (!request.states().empty() && std::ranges::none_of(request.states(), is_of_type)) continue;
    const uint64_t last_id = type == from.type ? from.id : 0;
    const size_t room = kExaminedPerPage - tuples.size();
    v1::Template pattern;
    pattern.set_type(type);
    pattern.set_after_id(last_id);
    std::ranges::move(request.newest_first()
                          ? space.Newest(type, last_id == 0 ? UINT64_MAX : last_id, room)
                          : space.ReadRefs(pattern, room),
                      std::back_inserter(tuples));
  }
  return tuples;
}

bool PassesFilters(const v1::Job& job, const v1::ListJobsRequest& request) {
  const std::string& place = request.worker();
  return (request.states().empty() || std::ranges::count(request.states(), job.state()) > 0) &&
         (request.kernel_name().empty() || request.kernel_name() == job.kernel_name()) &&
         (place.empty() || place == job.worker() || place == job.device()) &&
         job.submitted_unix_us() >= request.since_unix_us();
}

// Returns its size.
size_t AddToPage(const tuplespace::Space& space, const std::string& key, v1::Job job,
                 const v1::ListJobsRequest& request, v1::JobList& list) {
  job.clear_outputs();
  if (!request.with_attempts()) return (*list.add_jobs() = std::move(job)).ByteSizeLong();
  v1::Explanation& history = *list.add_histories();
  job.clear_printed();
  job.mutable_failure()->clear_log();
  if (job.failure().ByteSizeLong() == 0) job.clear_failure();
  *history.mutable_job() = std::move(job);
  for (v1::Decision& decision : ReadDecisions(space, key)) {
    if (decision.chosen().empty()) continue;
    decision.mutable_candidates()->DeleteSubrange(1, decision.candidates_size() - 1);
    decision.clear_omitted();
    if (decision.has_failure()) decision.mutable_failure()->clear_log();
    *history.add_decisions() = std::move(decision);
  }
  return history.ByteSizeLong();
}

}  // namespace

absl::StatusOr<v1::JobList> ListJobs(Core& core, const rpc::Identity& caller,
                                     const v1::ListJobsRequest& request) {
  if (request.all_users() && !caller.is_admin()) {
    return absl::PermissionDeniedError("only an admin may list all users' jobs");
  }
  if (request.states_size() > 64) return Invalid("name each state at most once");
  ENCKE_ASSIGN(const PageCursor from, ParsePageToken(request.page_token()));
  const Scheduler& scheduler = core.Settle(Now());
  const std::vector<tuplespace::TupleRef> tuples = TuplesAfter(core.space(), from, request);
  uint32_t room = request.limit() == 0 ? kJobsPerPage : std::min(request.limit(), kJobsPerPage);
  v1::JobList list;
  uint64_t bytes = 0;
  uint64_t examined_bytes = 0;
  for (const tuplespace::TupleRef& listed : tuples) {
    const tuplespace::TuplePtr tuple = listed.Load();
    examined_bytes += tuple->body().value().size();
    const std::string& key = tuple->key();
    const std::string user = schema::UserOf(key);
    if ((request.all_users() || user == caller.user) &&
        absl::StartsWith(key.substr(key.find('/') + 1), request.id_prefix())) {
      v1::Job job = tuple->type() == schema::kResult ? schema::Body<v1::Job>(*tuple)
                                                     : scheduler.explainer().Describe(key);
      job.set_user(user);
      if (PassesFilters(job, request) &&
          (!request.unfetched() || IsUnfetched(core.space(), key, job))) {
        bytes += AddToPage(core.space(), key, std::move(job), request, list);
        --room;
      }
    }
    const bool last = &listed == &tuples.back();
    const bool full =
        bytes >= kJobPageBytes || examined_bytes >= kExaminedBytesPerPage || room == 0;
    if (last ? tuples.size() < kExaminedPerPage : !full) continue;
    list.set_next_page_token(absl::StrCat(tuple->type(), ":", tuple->id()));
    break;
  }
  return list;
}

}  // namespace encke::broker
