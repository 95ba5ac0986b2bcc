// ENCKE_SEED=N runs that seed alone, and prints what happened. ENCKE_SEEDS=N runs N in all.
#include "etcd/api.pb.h"
#include "tests/simulation/scenario.h"
#include "tests/support/support.h"

namespace encke::simulation {
namespace {

using ::testing::HasSubstr;

constexpr int kShards = 10;

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoull(value);
}

class ClusterSimulation : public ::testing::TestWithParam<int> {};

TEST_P(ClusterSimulation, HoldsEveryInvariant) {
  Outcome sum;
  size_t runs = 0;
  for (uint64_t seed = GetParam() + 1; seed <= Setting("ENCKE_SEEDS", 1000); seed += kShards) {
    const Outcome outcome = Simulate(seed);
    ASSERT_EQ(outcome.violation, "") << "ENCKE_SEED=" << seed << " replays it";
    ++runs;
    sum.terms += outcome.terms;
    sum.jobs += outcome.jobs;
    sum.tuples_taken += outcome.tuples_taken;
  }
  // These fail if the faults, or the work, never reached the pool.
  EXPECT_GT(sum.terms, runs * 3 / 2);
  EXPECT_GT(sum.jobs, runs * 15);
  EXPECT_GT(sum.tuples_taken, runs);
}

INSTANTIATE_TEST_SUITE_P(Shards, ClusterSimulation, ::testing::Range(0, kShards));

TEST(Replay, ASeedGivesTheSameMessagesAtTheSameTimes) {
  const uint64_t chosen = Setting("ENCKE_SEED", 0);
  std::set<uint64_t> digests;
  for (uint64_t seed = std::max<uint64_t>(chosen, 1); seed <= (chosen != 0 ? chosen : 20); ++seed) {
    const Outcome first = Simulate(seed);
    if (chosen != 0) std::cout << first.trace << "digest " << first.digest << "\n";
    EXPECT_EQ(first.violation, "");
    EXPECT_EQ(Simulate(seed).digest, first.digest) << "seed " << seed;
    EXPECT_TRUE(digests.insert(first.digest).second);
  }
}

// The first violation in 100 seeds, with `bug` applied to each transaction that commits a batch.
std::string ViolationWith(const std::function<std::optional<std::string>(etcd_api::Txn&)>& bug) {
  const auto injected_bug = [&](const std::string& method, std::string& request) {
    etcd_api::Txn txn;
    std::optional<std::string> reply;
    if (method.ends_with("Txn") && txn.ParseFromString(request) && txn.when_size() == 2 &&
        txn.when(1).has_lease()) {
      reply = bug(txn);
      request = txn.SerializeAsString();
    }
    return reply;
  };
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    if (Outcome outcome = Simulate(seed, injected_bug); !outcome.violation.empty())
      return outcome.violation;
  }
  return "";
}

TEST(PlantedBug, ACommitWithoutFencingIsCaught) {
  const auto unfenced = [](etcd_api::Txn& txn) {
    txn.clear_when();
    return std::nullopt;
  };
  EXPECT_THAT(ViolationWith(unfenced), HasSubstr("a stale write"));
}

TEST(PlantedBug, AnAcknowledgementBeforeTheCommitIsCaught) {
  const auto premature = [](const etcd_api::Txn& txn) {
    etcd_api::TxnReply reply;
    reply.set_succeeded(true);
    for (int i = 0; i < txn.then_size(); ++i) reply.add_results();
    return reply.SerializeAsString();
  };
  EXPECT_THAT(ViolationWith(premature), HasSubstr("before it was committed"));
}

}  // namespace
}  // namespace encke::simulation
