// Buffers in the pool: jobs that wait for them, placement by where they are, and their loss.
#include <random>

#include "encke/v1/broker.pb.h"
#include "proto/assignment.h"
#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::Proto;

// Every job keeps one buffer, named ID:out.
class JobGraph : public ::testing::Test, public SimulatedPool {
 protected:
  JobGraph() {
    Join("a");
    Join("b");
  }

  void Join(const std::string& worker) {
    v1::Transaction transaction;
    schema::AddPut(transaction, schema::kWorker, worker,
                   Proto<v1::Worker>("buffer_budget_bytes: 4000000000"))
        .set_lease(LeaseOf(worker));
    Apply(transaction);
    AddDevice(worker + "/cpu0");
    Teach(worker + "/cpu0", 0.01);
  }

  void Add(const std::string& id, const std::vector<std::string>& inputs,
           const std::string& text = "") {
    const std::string size = absl::StrCat("size_bytes: ", size_bytes_);
    std::string bindings =
        "bindings { name: 'out' written: true buffer { zeros: true " + size + "}}";
    for (const std::string& input : inputs) {
      absl::StrAppend(&bindings, "bindings { name: 'in' buffer {", size, " pooled: '", input,
                      ":out' }}");
    }
    Submit(id, absl::StrCat("call {", bindings, "} products { buffer: '", id, ":out' } ", text));
  }

  void AddCopy(const std::string& name, const std::string& worker, const std::string& made_for) {
    const auto copy = Proto<v1::Copy>(
        absl::StrCat("name: '", name, "' worker: '", worker, "' made_for: '", made_for, "'"));
    v1::Transaction transaction;
    schema::AddPut(transaction, schema::kCopy, schema::CopyKey(name, worker), copy)
        .set_lease(LeaseOf(worker));
    Apply(transaction);
  }

  // Makes the job's product and reports it, as a worker does.
  void Succeed(const std::string& id) {
    const auto assignment =
        schema::Body<v1::JobAssignment>(*space().Find(schema::kAssignment, KeyOf(id)));
    std::string foreseen;
    for (const v1::BufferLocations& input : assignment.inputs()) {
      if (!input.array().has_pooled()) continue;
      const auto made = made_.find({assignment.device(), input.array().pooled()});
      if (made == made_.end()) return Report(id, "failure { kind: RECALLED }");
      absl::StrAppend(&foreseen, "foreseen { key: '", made->first.second, "' value: '",
                      made->second, "' }");
    }
    const std::string name = absl::StrCat("bytes", ++names_);
    made_[{assignment.device(), id + ":out"}] = name;
    AddCopy(name, Where(id).substr(0, 1), KeyOf(id));
    Report(id, foreseen + "products { buffer: '" + name + "' checksum: '" + checksum_ + "' }");
  }

  // Runs assignments until none is left. Returns the jobs' ids, or those that they recompute.
  std::vector<std::string> Work() {
    std::vector<std::string> jobs;
    for (auto all = Assignments(); !all.empty(); all = Assignments()) {
      const v1::JobAssignment& next =
          *std::ranges::min_element(all, {}, &v1::JobAssignment::prefetch);
      if (!next.has_request()) {
        Discard();
        continue;
      }
      jobs.push_back(next.request().repeats().empty() ? next.request().id()
                                                      : next.request().repeats());
      Succeed(next.request().id());
    }
    return jobs;
  }

  void Discard() {
    for (const std::string worker : {"a", "b"}) {
      const auto tuple = space().Find(schema::kAssignment, schema::DiscardKey(worker));
      if (!tuple) continue;
      v1::Transaction transaction;
      schema::AddRemove(transaction, schema::kAssignment, tuple->key());
      const auto assignment = std::get<v1::DiscardAssignment>(schema::AssignmentIn(*tuple));
      for (const std::string& name : assignment.names()) {
        schema::AddRemove(transaction, schema::kCopy, schema::CopyKey(name, worker));
      }
      Apply(transaction);
    }
  }

  void Drop(const std::string& job) {
    v1::Buffer buffer = *Find(job);
    buffer.set_held(false);
    v1::Transaction transaction;
    schema::AddPut(transaction, schema::kBuffer, KeyOf(buffer.id()), buffer);
    Apply(transaction);
  }

  const v1::Buffer* Find(const std::string& job) const {
    return scheduler().catalog().Find(KeyOf(job + ":out"));
  }

  size_t Count(const std::string& type) const {
    return space().Read(Proto<v1::Template>("type: '" + type + "'"), SIZE_MAX).size();
  }

  int names_ = 0;
  // The checksum that jobs report for their products.
  std::string checksum_ = "sum";
  uint64_t size_bytes_ = 400'000'000;
  // By device and id.
  std::map<std::pair<std::string, std::string>, std::string> made_;
};

TEST_F(JobGraph, AJobWaitsForItsInputsAndThenGoesWhereTheyAre) {
  for (const char* device : {"a/cpu0", "b/cpu0"}) Teach(device, 1);
  Add("first", {}, "require: 'worker=b'");
  Add("second", {"first"});
  EXPECT_EQ(Explain("second").back().verdict(), v1::Decision::NO_INPUT);
  EXPECT_THAT(Explain("second").back().reason(), HasSubstr("yet to be made by job first"));
  Succeed("first");
  EXPECT_EQ(Where("second"), "b/cpu0");
  EXPECT_EQ(Explain("second")[0].candidates(1).remote_bytes(), 400'000'000);
}

TEST_F(JobGraph, AMeasuredLinkDecidesWhetherAFasterDeviceIsWorthTheMove) {
  Add("first", {}, "require: 'worker=b'");
  Succeed("first");
  Teach("b/cpu0", 2);
  for (const auto& [speed, device] : {std::pair("1e8", "b/cpu0"), {"1e10", "a/cpu0"}}) {
    v1::Transaction transaction;
    schema::AddPut(transaction, schema::kLink, schema::LinkKey("b", "a"),
                   Proto<v1::Link>(absl::StrCat("bytes_per_second: ", speed)));
    Apply(transaction);
    Add(speed, {"first"});
    EXPECT_EQ(Where(speed), device);
    Cancel(speed);
  }
}

TEST_F(JobGraph, TheNextJobsInputsArePrefetchedWhileTheDeviceIsBusy) {
  Add("first", {}, "require: 'worker=b'");
  Succeed("first");
  Teach("a/cpu0", 5);
  Add("long", {}, "require: 'worker=a'");
  Add("next", {"first"}, "require: 'worker=a'");
  EXPECT_EQ(Where("next"), "");
  const auto prefetch = space().Find(schema::kAssignment, schema::PrefetchKey(KeyOf("next")));
  ASSERT_NE(prefetch, nullptr);
  EXPECT_EQ(schema::Body<v1::JobAssignment>(*prefetch).inputs(0).sources(0).worker(), "b");
  Succeed("long");
  EXPECT_EQ(Where("next"), "a/cpu0");
  EXPECT_EQ(Assignments().size(), 1);
}

TEST_F(JobGraph, AFailureOrACancellationReachesTheEndOfAChainWithItsCause) {
  for (const std::string chain : {"f", "c"}) {
    Add(chain + "0", {});
    for (int i = 1; i < 50; ++i) Add(absl::StrCat(chain, i), {absl::StrCat(chain, i - 1)});
  }
  Report("f0", "failure { kind: TIMEOUT message: 'too slow' }");
  Cancel("c0");
  EXPECT_EQ(Job("f49").state(), v1::Job::FAILED);
  EXPECT_EQ(Job("f49").failure().message(),
            "its input `in` (buffer f48:out) was never made: job f0 failed: too slow");
  EXPECT_EQ(Job("c49").state(), v1::Job::CANCELLED);
  EXPECT_THAT(Job("c49").failure().message(), HasSubstr("job c0 was cancelled"));
}

TEST_F(JobGraph, ALostBufferIsRecomputedThroughDroppedOnesOnlyWhenNeeded) {
  Add("one", {}, "prefer: 'worker=a'");
  Add("two", {"one"});
  Add("other", {"one"});
  Work();
  Drop("one");
  Work();
  EXPECT_EQ(Count(schema::kCopy), 2);
  Lose("a");
  EXPECT_THAT(Work(), IsEmpty());
  Add("three", {"two"});
  EXPECT_THAT(Work(), ElementsAre("one", "two", "three"));
  EXPECT_EQ(Job("three").state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(Count(schema::kCopy), 2) << "`one` was needed only for a while";
}

TEST_F(JobGraph, AChainThatNobodyHasSeenMayComeOutDifferently) {
  Add("one", {}, "prefer: 'worker=a'");
  Add("two", {"one"});
  Work();
  Drop("one");
  Lose("a");
  checksum_ = "other";
  Add("three", {"two"});
  Work();
  EXPECT_EQ(Job("three").state(), v1::Job::SUCCEEDED);
}

TEST_F(JobGraph, ABufferThatAnotherJobHasUsedMustComeOutTheSame) {
  Add("one", {}, "prefer: 'worker=a'");
  Add("two", {"one"});
  Add("other", {"one"});
  Work();
  Drop("one");
  Work();
  Lose("a");
  checksum_ = "other";
  Add("three", {"two"});
  EXPECT_THAT(Work(), ElementsAre("one"));
  EXPECT_THAT(Job("three").failure().message(), HasSubstr("job one gave other values"));
}

TEST_F(JobGraph, ADrainSavesEachBufferOnceThroughACrash) {
  constexpr int kBuffers = 200;
  for (int i = 0; i < kBuffers; ++i) Add(absl::StrCat(i), {}, "require: 'worker=a'");
  Work();
  v1::Transaction drain;
  for (const char* worker : {"a", "b"})
    schema::AddPut(drain, schema::kDrain, worker, v1::JobName());
  Apply(drain);
  int moves = 0;
  for (auto all = Assignments(); !all.empty(); all = Assignments(), ++moves) {
    ASSERT_NE(space().Find(schema::kEvacuation, "a"), nullptr);
    ASSERT_LE(all.size(), 64);
    const auto first = std::get<v1::MoveAssignment>(schema::AssignmentIn(*AssignmentTuples()[0]));
    ASSERT_EQ(first.move().kind(), v1::Move::EXPORT);
    v1::Report report;
    *report.add_products() = first.source().array();
    v1::Transaction done;
    schema::AddPut(done, schema::kReport, broker::KeyOf(first.move()), report);
    Apply(done);
    if (moves == kBuffers / 2) {
      MakeDurable();
      Crash();
    }
  }
  EXPECT_EQ(moves, kBuffers);
  EXPECT_EQ(Count(schema::kMirror), kBuffers);
  EXPECT_EQ(Count(schema::kEvacuation), 0);
}

TEST_F(JobGraph, ACopyFromAnAttemptThatDidNotCountIsNeverUsed) {
  Add("one", {}, "prefer: 'worker=a'");
  AddCopy("stale", "a", KeyOf("one"));
  Report("one", "failure { kind: CRASH }");
  Succeed("one");
  EXPECT_THAT(scheduler().catalog().WorkersWith(*Find("one")), ElementsAre("b"));
  Work();
  EXPECT_THAT(scheduler().catalog().NamesOn("a"), IsEmpty());
}

TEST_F(JobGraph, BuffersGoWithTheirClientUnlessAJobNeedsThem) {
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kHolder, "client", v1::JobName())
      .set_lease(LeaseOf("client"));
  Apply(transaction);
  Add("one", {}, "holder: 'client'");
  Add("spare", {}, "holder: 'client'");
  Work();
  Add("two", {"one"}, "require: 'worker=later'");
  Lose("client");
  Work();
  EXPECT_EQ(Find("spare"), nullptr);
  EXPECT_EQ(Count(schema::kCopy), 1);
  Cancel("two");
  Work();
  EXPECT_EQ(Count(schema::kCopy), 0);
}

// Jobs so brief, on buffers so small, that each may queue behind the one that makes its input.
class BriefJobGraph : public JobGraph {
 protected:
  BriefJobGraph() {
    size_bytes_ = 64;
    for (const char* device : {"a/cpu0", "b/cpu0"}) Teach(device, 0.002);
  }

  void AddChain() {
    Add("first", {}, "require: 'worker=b'");
    Add("second", {"first"});
    Add("third", {"second"});
  }
};

TEST_F(BriefJobGraph, ConsumersAreChainedBehindTheirProducer) {
  AddChain();
  Add("elsewhere", {"first"}, "require: 'worker=a'");
  EXPECT_EQ(Where("third"), "b/cpu0");
  EXPECT_EQ(Assignments().back().inputs(0).array().pooled(), "second:out");
  EXPECT_EQ(Explain("elsewhere").back().verdict(), v1::Decision::NO_INPUT);
  EXPECT_THAT(Work(), ElementsAre("first", "second", "third", "elsewhere"));
  EXPECT_EQ(Job("third").attempts(), 1);
}

TEST_F(BriefJobGraph, ReportsThatArriveTogetherAllCount) {
  AddChain();
  v1::Transaction together;
  for (const std::string id : {"third", "second", "first"}) {
    AddCopy(id, "b", KeyOf(id));
    auto report =
        Proto<v1::Report>("attempt { term: 1 number: 1 } products { buffer: '" + id + "' }");
    if (id == "second") (*report.mutable_foreseen())["first:out"] = "first";
    if (id == "third") (*report.mutable_foreseen())["second:out"] = "second";
    schema::AddRemove(together, schema::kAssignment, KeyOf(id));
    schema::AddPut(together, schema::kReport, KeyOf(id), report);
  }
  Apply(together);
  EXPECT_EQ(Job("third").state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(Job("third").attempts(), 1);
}

TEST_F(BriefJobGraph, AJobThatReadWhatDidNotCountRunsAgain) {
  AddChain();
  Succeed("first");
  Report("second", "foreseen { key: 'first:out' value: 'stale' } products { buffer: 'wrong' }");
  Report("third", "foreseen { key: 'second:out' value: 'wrong' } failure { kind: TIMEOUT }");
  for (const char* id : {"second", "third"}) {
    EXPECT_EQ(Explain(id).at(0).failure().kind(), v1::Failure::RECALLED);
  }
  EXPECT_THAT(Work(), ElementsAre("second", "third"));
  EXPECT_NE(Find("second")->array().buffer(), "wrong");
}

TEST_F(BriefJobGraph, NothingQueuesBehindAnAttemptThatWillNotCount) {
  AddChain();
  Report("first", "failure { kind: RECALLED }");
  Add("fourth", {"third"});
  EXPECT_EQ(Where("fourth"), "");
  Work();
  EXPECT_EQ(Job("fourth").state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(Job("fourth").attempts(), 1);
}

TEST_F(BriefJobGraph, CancellingAProducerRecallsItsChainedConsumers) {
  AddChain();
  Cancel("first");
  EXPECT_THAT(Assignments(), IsEmpty());
  EXPECT_EQ(Job("second").state(), v1::Job::CANCELLED);
  EXPECT_EQ(Job("third").state(), v1::Job::CANCELLED);
}

class RandomJobGraph : public JobGraph, public ::testing::WithParamInterface<int> {};

TEST_P(RandomJobGraph, SurvivesLossesAndCrashesAndLeavesNothingBehind) {
  std::mt19937 random(GetParam());
  if (GetParam() % 2 == 1) size_bytes_ = 64;
  std::vector<std::string> jobs;
  std::vector<std::string> held;
  for (int step = 0; step < 200; ++step) {
    const std::vector<v1::JobAssignment> all = Assignments();
    for (const v1::JobAssignment& assignment : all) {
      for (const v1::BufferLocations& input : assignment.inputs())
        ASSERT_NE(input.sources().empty(), !input.array().has_pooled());
    }
    const size_t roll = random() % 100;
    if (roll < 25) {
      std::vector<std::string> inputs;
      while (!held.empty() && inputs.size() < 3 && random() % 3 != 0)
        inputs.push_back(held[random() % held.size()]);
      Add(held.emplace_back(jobs.emplace_back(absl::StrCat("j", step))), inputs);
    } else if (roll < 75 && !all.empty()) {
      const v1::JobAssignment& any = all[random() % all.size()];
      if (any.has_attempt()) Succeed(any.request().id());
      if (random() % 2 == 0) Discard();
    } else if (roll < 88 && !held.empty()) {
      std::swap(held[random() % held.size()], held.back());
      Drop(held.back());
      held.pop_back();
    } else if (roll < 95) {
      const std::string worker = random() % 2 == 0 ? "a" : "b";
      Lose(worker);
      Join(worker);
    } else {
      MakeDurable();
      Crash();
    }
  }
  Work();
  for (const std::string& job : jobs) {
    ASSERT_EQ(Job(job).state(), v1::Job::SUCCEEDED) << Job(job).DebugString();
  }
  for (const std::string& job : held) Drop(job);
  Work();
  for (const char* type : {schema::kBuffer, schema::kRecipe, schema::kCopy, schema::kRequest}) {
    EXPECT_EQ(Count(type), 0) << type;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomJobGraph, ::testing::Range(0, 30));

}  // namespace
}  // namespace encke::broker
