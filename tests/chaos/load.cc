// The users of a pool that tests/e2e/test_chaos.py attacks. It runs checked jobs and uses tuples,
// and prints a line for each, with the times at which it began and ended. usage: chaos-load BROKERS
// JOBS SECONDS
#include <atomic>
#include <iostream>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "client/client.h"
#include "proto/schema.h"

namespace encke::chaos {
namespace {

constexpr int kSubmitters = 24;
constexpr int kTupleUsers = 3;
constexpr absl::Duration kTimeout = absl::Minutes(5);
constexpr char kAdd[] = R"(
__kernel void add(int step, __global int* values) { values[get_global_id(0)] += step; })";

// While a pool has no leader, or no second node for a buffer, it refuses.
template <typename Try>
auto Insist(Try attempt) {
  for (const absl::Time deadline = After(kTimeout);; PauseFor(absl::Milliseconds(200))) {
    auto outcome = attempt();
    const absl::Status& status = outcome.status();
    if ((!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) || Now() > deadline) {
      return outcome;
    }
    Log("trying again after: ", status.message());
  }
}

class Load {
 public:
  Load(client::Kernel kernel, int jobs, absl::Duration duration)
      : kernel_(std::move(kernel)), jobs_(jobs), duration_(duration) {}

  void RunJobs(client::Client& pool) {
    for (int number = next_job_++; number < jobs_; number = next_job_++) {
      PauseFor(start_ + duration_ * number / jobs_ - Now());
      const absl::Time began = Now();
      const absl::StatusOr<v1::Job> job = RunJob(pool, number);
      Print(began, "job ", number, " ",
            job.ok() ? absl::StrCat("ok ", job->finished_unix_us())
                     : "wrong " + job.status().ToString());
    }
  }

  // Each `out` has a new key. A `rd` or an `in` is for one of the latest, so that users collide.
  void UseTuples(client::Client& pool, int seed) {
    std::mt19937 random(seed);
    while (next_job_ < jobs_) {
      const unsigned roll = random() % 5;
      const std::string verb = roll < 2 ? "out" : roll == 2 ? "rd" : "in";
      const std::string key =
          absl::StrCat(verb == "out" ? next_key_++ : next_key_ - 1 - random() % 4);
      v1::Transaction transaction;
      if (verb == "out") schema::AddOut(transaction, "token", key, v1::JobName());
      if (verb == "rd") schema::AddRead(transaction, "token", key);
      if (verb == "in") schema::AddRemove(transaction, "token", key);
      const absl::Time began = Now();
      const absl::StatusOr<v1::TransactionReply> reply = pool.Transact(transaction);
      const bool missed =
          reply.ok() ? reply->results(0).tuples().empty() : absl::IsNotFound(reply.status());
      Print(began, verb, " ", key, missed ? " none" : reply.ok() ? " ok" : " unknown");
      PauseFor(absl::Milliseconds(random() % 40));
    }
  }

 private:
  absl::StatusOr<v1::Job> RunJob(client::Client& pool, int number) {
    std::vector<int32_t> values(number % 25 == 0 ? 65536 : 256);
    std::iota(values.begin(), values.end(), 0);
    const std::string id = absl::StrCat("job-", number);
    client::Request request(kernel_);
    request.Global({values.size()}).Arg("step", number).Arg("values", client::Array::View(values));
    request.Id(id).Detach();
    if (number % 7 == 0) request.Require(absl::StrCat("worker=worker", number % 3));
    ENCKE_TRY(Insist([&] { return pool.Run(request, After(kTimeout)); }).status());
    // From here on it is never submitted again, so a lost job shows.
    ENCKE_ASSIGN(const client::Result result, Insist([&] {
                   return pool.Wait(id, {client::Output("values")}, After(kTimeout));
                 }));
    ENCKE_ASSIGN(const std::span<const int32_t> sums, result.Get<int32_t>("values"));
    std::iota(values.begin(), values.end(), number);
    if (!std::ranges::equal(sums, values)) return absl::DataLossError("its sums are wrong");
    return result.job;
  }

  template <typename... Parts>
  void Print(absl::Time began, const Parts&... parts) {
    const std::string line =
        absl::StrCat(absl::ToUnixMicros(began), " ", absl::ToUnixMicros(Now()), " ", parts...);
    const std::lock_guard lock(mutex_);
    std::cout << line << '\n' << std::flush;
  }

  const client::Kernel kernel_;
  const int jobs_;
  const absl::Duration duration_;
  const absl::Time start_ = Now();
  std::atomic<int> next_job_ = 0;
  std::atomic<uint64_t> next_key_ = 4;
  std::mutex mutex_;
};

// Users list the brokers in either order, so that both get calls.
absl::Status Run(const std::string& brokers, int jobs, int seconds) {
  const size_t comma = brokers.find(',');
  const std::array lists = {brokers, brokers.substr(comma + 1) + "," + brokers.substr(0, comma)};
  std::vector<client::Client> pools;
  for (const std::string& list : lists) {
    ENCKE_ASSIGN(client::Client pool, Insist([&] {
                   return client::Client::Connect({list, true});
                 }));
    pools.push_back(std::move(pool));
  }
  ENCKE_ASSIGN(client::Kernel kernel, pools[0].Load({.path = "add.cl", .text = kAdd}));
  Load load(std::move(kernel), jobs, absl::Seconds(seconds));
  std::vector<std::jthread> users;
  users.reserve(kSubmitters + kTupleUsers);
  for (int i = 0; i < kSubmitters; ++i) users.emplace_back([&, i] { load.RunJobs(pools[i % 2]); });
  for (int i = 0; i < kTupleUsers; ++i)
    users.emplace_back([&, i] { load.UseTuples(pools[i % 2], i); });
  return absl::OkStatus();
}

}  // namespace
}  // namespace encke::chaos

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  encke::DieWithParent();
  const absl::Status status = encke::chaos::Run(argv[1], std::stoi(argv[2]), std::stoi(argv[3]));
  if (!status.ok()) encke::Log(status.message());
  return status.ok() ? 0 : 1;
}
