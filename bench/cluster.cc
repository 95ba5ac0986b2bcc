// The parts of bench/cluster.py that must be quick.
//   encke-bench-cluster etcd URLS SECONDS       keys a second, in transactions of 128
//   encke-bench-cluster tuples BROKER SECONDS   tuples a second, each in a transaction of its own
//   encke-bench-cluster pulse BROKERS SECONDS   the longest time in which no detached job finished
#include <atomic>
#include <iostream>
#include <thread>

#include "base/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "client/client.h"
#include "rpc/connection.h"
#include "rpc/status.h"
#include "tuplespace/etcd/client.h"

namespace encke::bench {
namespace {

// The etcd and tuples benchmarks both write values of this size under this many keys, repeatedly.
constexpr size_t kValueBytes = 256;
constexpr uint64_t kKeys = 65536;
constexpr int kFullBatch = 128;
constexpr int kBatchesInFlight = 8;

absl::StatusOr<double> BareEtcd(const std::string& urls, absl::Duration duration) {
  ENCKE_ASSIGN(const std::vector<etcd::Member> members, etcd::ParseMembers(urls, {}));
  const absl::Time start = Now();
  std::atomic<uint64_t> written = 0;
  std::array<absl::Status, kBatchesInFlight> outcomes;
  std::vector<std::jthread> writers;
  writers.reserve(outcomes.size());
  for (absl::Status& outcome : outcomes) {
    writers.emplace_back([&] {
      etcd::Client client(members);
      while (outcome.ok() && Now() < start + duration) {
        etcd_api::Txn txn;
        const uint64_t first = written.fetch_add(kFullBatch);
        for (int i = 0; i < kFullBatch; ++i) {
          etcd_api::Put& put = *txn.add_then()->mutable_put();
          put.set_key(absl::StrCat("/bare/", (first + i) % kKeys));
          put.set_value(std::string(kValueBytes, 'v'));
        }
        outcome = client.Transact(txn, absl::Minutes(1)).status();
      }
    });
  }
  writers.clear();
  for (const absl::Status& outcome : outcomes) ENCKE_TRY(outcome);
  return static_cast<double>(written) / SecondsSince(start);
}

// A tuple is counted when it is acknowledged, and is therefore durable.
absl::StatusOr<double> Tuples(const std::string& broker, absl::Duration duration) {
  ENCKE_ASSIGN(const auto addresses, rpc::ParseAddresses(broker, /*tcp_allowed=*/true));
  rpc::Loop loop;
  rpc::Connection connection(loop, addresses.front());
  const absl::Time start = Now();
  uint64_t sent = 0;
  uint64_t written = 0;
  absl::Status outcome;
  std::shared_ptr<rpc::Stream> session;
  const auto send_more = [&] {
    v1::SessionRequests requests;
    while (sent - written < uint64_t{kFullBatch} * kBatchesInFlight) {
      v1::SessionRequest& request = *requests.add_requests();
      request.set_tag(++sent);
      v1::Out& out = *request.mutable_transaction()->add_operations()->mutable_out();
      out.set_replace(true);
      out.mutable_tuple()->set_type("bench");
      out.mutable_tuple()->set_key(absl::StrCat(sent % kKeys));
      out.mutable_tuple()->mutable_body()->set_value(std::string(kValueBytes, 'v'));
    }
    session->SendBatched(requests);
  };
  const auto on_message = [&](const std::string& bytes) {
    v1::SessionEvents events;
    events.ParseFromString(bytes);
    for (const auto& event : events.events()) outcome.Update(rpc::FromRefusal(event.refusal()));
    written += events.events_size();
    outcome.ok() && Now() < start + duration ? send_more() : loop.Stop();
  };
  const auto on_close = [&](const absl::Status& status) {
    outcome = status;
    loop.Stop();
  };
  session = connection.Open("encke.v1.TupleSpace.Session", {on_message, on_close});
  send_more();
  loop.Run();
  ENCKE_TRY(outcome);
  return static_cast<double>(written) / SecondsSince(start);
}

absl::StatusOr<double> Pulse(const std::string& brokers, absl::Duration duration) {
  ENCKE_ASSIGN(client::Client pool, client::Client::Connect({brokers, /*tcp_allowed=*/true}));
  ENCKE_ASSIGN(const client::Kernel kernel,
               pool.Load({.path = "k.cl", .text = "__kernel void k(__global int* x) { *x = 1; }"}));
  client::Request request(kernel);
  request.Global({1}).Zeros("x", {1});
  ENCKE_TRY(pool.Run(request).status());
  request.Detach();
  Log("pulsing");
  double longest = 0;
  for (const absl::Time end = After(duration); Now() < end;) {
    const absl::Time start = Now();
    ENCKE_ASSIGN(const client::Result queued, pool.Run(request));
    ENCKE_ASSIGN(const client::Result result, pool.Wait(queued.job.id()));
    ENCKE_TRY(result.Find("x").status());
    longest = std::max(longest, SecondsSince(start));
  }
  return longest;
}

}  // namespace
}  // namespace encke::bench

int main(int argc, char** argv) {
  using namespace encke::bench;
  if (argc != 4) return 2;
  const std::string what = argv[1];
  const auto measure = what == "etcd" ? BareEtcd : what == "tuples" ? Tuples : Pulse;
  const absl::StatusOr<double> figure = measure(argv[2], absl::Seconds(std::stoi(argv[3])));
  if (!figure.ok()) encke::Log(figure.status().message());
  if (figure.ok()) std::cout << *figure << "\n";
  return figure.ok() ? 0 : 1;
}
