#include "cli/input/job_ids.h"

#include <set>

#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "base/status.h"

namespace encke::cli {

absl::StatusOr<std::string> WholeJobId(client::Client& pool, const std::string& typed) {
  constexpr size_t kShortestId = 4;
  constexpr size_t kNamedJobs = 5;
  if (IsRandomId(typed) || !absl::IsNotFound(pool.GetJob(typed).status())) return typed;
  if (typed.size() < kShortestId) {
    return absl::NotFoundError(absl::StrCat("there is no job ", typed, "; a shortened id needs ",
                                            kShortestId, " characters"));
  }
  v1::ListJobsRequest question;
  question.set_id_prefix(typed);
  std::set<std::string> ids;
  do {
    ENCKE_ASSIGN(const v1::JobList page, pool.ListJobs(question));
    for (const v1::Job& job : page.jobs()) {
      if (IsRandomId(job.id()) && ids.size() < kNamedJobs) ids.insert(job.id());
    }
    question.set_page_token(page.next_page_token());
  } while (!question.page_token().empty());
  if (ids.size() <= 1) return ids.empty() ? typed : *ids.begin();
  return Invalid("several jobs start with ", typed, ", such as ", absl::StrJoin(ids, ", "),
                 "; type more of the id");
}

}  // namespace encke::cli
