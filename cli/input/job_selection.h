// How a user chooses jobs: by an id, which may be shortened, or with filters.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/input/syntax.h"
#include "client/client.h"

namespace encke::cli {

inline constexpr char kJobHelp[] = "The job; four characters of a made-up id may do";

// The whole id of the job or the context. If it is another user's, an admin is told whose.
absl::StatusOr<std::string> ResolveId(client::Client& pool, const std::string& typed);

struct JobFilters {
  Words states;
  std::string batch;
  std::string kernel;
  std::string worker;
  OptionalText since;
  bool unfetched = false;
  bool all_users = false;
  OptionalText limit;
  std::string page;
};

// Declares all the filters but --page, which only `jobs` has.
void DefineJobFilters(Syntax& command, JobFilters& flags);

absl::StatusOr<v1::ListJobsRequest> ListRequestFrom(const JobFilters& flags);

// Fetches pages until it has --limit jobs. The result has the token of the next page, if any.
absl::StatusOr<v1::JobList> FetchJobs(client::Client& pool, v1::ListJobsRequest request,
                                      const JobFilters& flags);

// A job that ends between two pages appears in both. This keeps the later entry.
template <typename Item>
std::vector<Item> Deduplicate(const google::protobuf::RepeatedPtrField<Item>& items, auto job_of) {
  std::vector<Item> kept;
  std::map<std::pair<std::string, std::string>, const Item*> last;
  for (const Item& item : items) last[{job_of(item).user(), job_of(item).id()}] = &item;
  for (const Item& item : items) {
    if (last[{job_of(item).user(), job_of(item).id()}] == &item) kept.push_back(item);
  }
  return kept;
}

}  // namespace encke::cli
