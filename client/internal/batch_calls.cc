#include "client/internal/batch_calls.h"

#include "base/ids.h"
#include "base/text.h"

namespace encke::client {

absl::StatusOr<v1::Batch> CountBatch(BrokerConnection& connection, const std::string& name) {
  ENCKE_TRY(CheckName("a batch's name", name));
  v1::ListBatchesRequest request;
  request.set_name(name);
  ENCKE_ASSIGN(const auto list, connection.Invoke<v1::BatchList>({"ListBatches"}, request));
  if (list.batches_size() != 1) return absl::InternalError("the broker's reply has no batch");
  return list.batches(0);
}

absl::StatusOr<BatchPage> ReadBatchPage(BrokerConnection& connection, const std::string& name,
                                        const std::string& token) {
  BatchPage page;
  // Counted first, so that every job that the counts have as finished is in this or an earlier page
  // once the reader has caught up.
  ENCKE_ASSIGN(page.counts, CountBatch(connection, name));
  v1::ListJobsRequest request;
  request.set_batch(name);
  request.set_page_token(ValidUtf8(token));
  for (const auto state : {v1::Job::SUCCEEDED, v1::Job::FAILED, v1::Job::CANCELLED}) {
    request.add_states(state);
  }
  ENCKE_ASSIGN(auto list, connection.Invoke<v1::JobList>({"ListJobs"}, request));
  for (v1::Job& job : *list.mutable_jobs()) page.jobs.push_back(std::move(job));
  page.caught_up = list.next_page_token().empty();
  page.token = page.caught_up ? list.resume_token() : list.next_page_token();
  return page;
}

absl::StatusOr<uint64_t> ChangeWholeBatch(BrokerConnection& connection, const std::string& name,
                                          v1::ChangeBatchRequest::Action action) {
  ENCKE_TRY(CheckName("a batch's name", name));
  v1::ChangeBatchRequest request;
  request.set_name(name);
  request.set_action(action);
  uint64_t jobs = 0;
  do {
    ENCKE_ASSIGN(const auto reply,
                 connection.Invoke<v1::ChangeBatchReply>({"ChangeBatch"}, request));
    jobs += reply.jobs();
    request.set_page_token(reply.next_page_token());
  } while (!request.page_token().empty());
  return jobs;
}

}  // namespace encke::client
