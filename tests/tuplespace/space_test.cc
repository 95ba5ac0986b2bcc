#include <random>

#include "tests/tuplespace/fixtures.h"
#include "tests/tuplespace/model.h"
#include "tuplespace/service/template_index.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {
namespace {

// Generates random operations from few names and values, so that they meet each other's tuples.
class Generator {
 public:
  Generator(int seed, const Model& model) : random_(seed), model_(model) {}

  int Below(size_t bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(int count) { return Below(count) == 0; }

  // Picks an id from the map, or now and then an id that does not exist.
  template <typename Map>
  uint64_t IdIn(const Map& map) {
    return map.empty() || OneIn(20) ? 7 : std::next(map.begin(), Below(map.size()))->first;
  }

  v1::Template Template() {
    v1::Template pattern;
    pattern.set_type(absl::StrCat("t", Below(2)));
    if (OneIn(8)) pattern.set_key(absl::StrCat("k", Below(12)));
    if (OneIn(12)) pattern.set_id(IdIn(model_.tuples));
    if (OneIn(8)) pattern.set_after_id(IdIn(model_.tuples));
    for (int count = Below(3); count > 0; --count) {
      v1::Condition& condition = *pattern.add_conditions();
      condition.set_field(absl::StrCat("f", Below(3)));
      if (OneIn(3)) *condition.mutable_equals() = Value();
      if (OneIn(3)) *condition.mutable_lower() = Bound();
      if (OneIn(3)) *condition.mutable_upper() = Bound();
    }
    return pattern;
  }

  v1::Transaction Transaction() {
    v1::Transaction transaction;
    for (int count = 1 + Below(4); count > 0; --count) Fill(*transaction.add_operations());
    return transaction;
  }

 private:
  v1::Value Value() {
    v1::Value value;
    const int kind = Below(6);
    if (kind < 2) value.set_integer(Below(5) - 2);
    if (kind == 2 || kind == 3) value.set_real((Below(7) - 3) * (kind == 2 ? 0.5 : -1.0));
    if (kind == 4) value.set_text(std::string(Below(3), 'a'));
    if (kind == 5) value.set_flag(OneIn(2));
    return value;
  }

  v1::Bound Bound() {
    v1::Bound bound;
    *bound.mutable_value() = Value();
    bound.set_exclusive(OneIn(2));
    return bound;
  }

  void Fill(v1::Out& out) {
    out.set_replace(!OneIn(4));
    v1::Tuple& tuple = *out.mutable_tuple();
    tuple.set_type(absl::StrCat("t", Below(2)));
    if (OneIn(3)) tuple.set_key(absl::StrCat("k", Below(12)));
    if (OneIn(5)) tuple.set_lease(IdIn(model_.leases));
    tuple.mutable_body()->set_value(absl::StrCat(random_()));
    for (const char* name : {"f0", "f1", "f2"}) {
      if (OneIn(4)) continue;
      v1::Field& field = *tuple.add_fields();
      field.set_name(name);
      *field.mutable_value() = Value();
    }
  }

  void Fill(v1::Operation& operation) {
    const int kind = Below(12);
    if (kind < 5) return Fill(*operation.mutable_out());
    if (kind == 5) {
      const auto tuple = model_.tuples.find(IdIn(model_.tuples));
      const bool held = tuple != model_.tuples.end() && tuple->second.taken_by() != 0;
      operation.mutable_settle()->set_id(held ? tuple->first : IdIn(model_.tuples));
      operation.mutable_settle()->set_lease(held && !OneIn(4) ? tuple->second.taken_by()
                                                              : IdIn(model_.leases));
      return;
    }
    v1::Match& match = kind < 8 ? *operation.mutable_rd() : *operation.mutable_in();
    *match.mutable_template_() = Template();
    if (kind == 6) match.mutable_template_()->clear_type();
    match.set_limit(Below(operation.has_rd() ? 30 : 4));
    match.set_optional(!OneIn(3));
    if (kind == 8 || kind == 9) match.set_lease(IdIn(model_.leases));
    match.set_even_taken(kind == 10);
  }

  std::mt19937 random_;
  const Model& model_;
};

using Contents = std::map<uint64_t, std::string>;

Contents ContentsOf(const Space& space) {
  Contents contents;
  for (const TuplePtr& tuple : space.Read({}, SIZE_MAX))
    contents[tuple->id()] = tuple->SerializeAsString();
  return contents;
}

class RandomSpace : public StoredSpace, public ::testing::WithParamInterface<int> {
 protected:
  RandomSpace() { model_.last_id = FirstId() - 1; }

  uint64_t FirstId() const { return (space_->term() << 40) + 1; }

  void Transact() {
    const v1::Transaction original = generator_.Transaction();
    v1::Transaction transaction = original;
    Model::Results expected;
    const absl::StatusCode code = model_.Apply(original, expected);
    const absl::StatusOr<Space::Outcome> outcome = space_->Attempt(transaction, {});
    ++codes_[code];
    ASSERT_EQ(outcome.status().code(), code) << original.DebugString();
    if (!outcome.ok()) {
      ASSERT_EQ(transaction.SerializeAsString(), original.SerializeAsString());
      return;
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(outcome->results[i].size(), expected[i].size()) << original.DebugString();
      for (size_t j = 0; j < expected[i].size(); ++j) {
        ASSERT_EQ(outcome->results[i][j]->SerializeAsString(), expected[i][j].SerializeAsString());
      }
    }
  }

  void ChangeLeases() {
    const uint64_t lease = generator_.IdIn(model_.leases);
    const auto known = model_.leases.find(lease);
    const int action = generator_.Below(6);
    if (action < 2) {
      const absl::Duration ttl = absl::Seconds(1 + generator_.Below(20));
      ASSERT_EQ(Must(space_->GrantLease(ttl, now_)), ++model_.last_id);
      model_.leases[model_.last_id] = {ttl, now_ + ttl};
    } else if (known == model_.leases.end()) {
      ASSERT_TRUE(FailsWith(space_->RenewLease(lease, now_), "has ended"));
    } else if (action == 2) {
      space_->RevokeLease(lease);
      model_.leases.erase(known);
    } else if (action == 3) {
      space_->ShortenLease(lease, now_ + absl::Seconds(5));
      known->second.deadline = std::min(known->second.deadline, now_ + absl::Seconds(5));
    } else {
      Must(space_->RenewLease(lease, now_));
      known->second.deadline = now_ + known->second.ttl;
    }
    now_ += absl::Seconds(generator_.Below(2));
    space_->ExpireLeases(now_);
    model_.Expire(now_);
  }

  void Crash() {
    Reopen();
    model_ = stored_;
    model_.last_id = FirstId() - 1;
    for (auto& [id, lease] : model_.leases) lease.deadline = now_ + lease.ttl;
    observed_.clear();
    space_->Replay([this](const Change& change) { Follow({change}); });
  }

  void Follow(const std::vector<Change>& changes) {
    for (const Change& change : changes) {
      const uint64_t id = change.tuple->id();
      ASSERT_EQ(observed_.erase(id), change.kind == v1::Change::WRITTEN ? 0U : 1U);
      if (change.kind == v1::Change::REMOVED || change.kind == v1::Change::EXPIRED) continue;
      observed_[id] = change.tuple->SerializeAsString();
    }
  }

  void CheckAgreement() {
    Contents expected;
    uint64_t bytes = 0;
    for (const auto& [id, tuple] : model_.tuples) expected[id] = tuple.SerializeAsString();
    const Contents actual = ContentsOf(*space_);
    for (const TuplePtr& tuple : space_->Read({}, SIZE_MAX)) bytes += Footprint(*tuple);
    ASSERT_EQ(actual, expected);
    ASSERT_EQ(observed_, expected);
    // Taking a tuple does not change what it is charged.
    ASSERT_NEAR(space_->bytes(), bytes, 8 * actual.size());
  }

  Model model_;
  Model stored_;
  Space replica_;
  Contents observed_;
  std::map<absl::StatusCode, int> codes_;
  Generator generator_{GetParam(), model_};
};

TEST_P(RandomSpace, AgreesWithANaiveModelThroughCommitsAndCrashes) {
  for (int step = 0; step < 1500 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    space_->set_parsed_tuples(8);
    replica_.set_parsed_tuples(0);
    generator_.OneIn(5) ? ChangeLeases() : Transact();
    Follow(space_->TakeChanges());
    if (generator_.OneIn(30)) {
      const Batch batch = space_->TakeBatch();
      Must(store_->Commit(batch));
      Must(replica_.Follow(batch.writes));
      EXPECT_EQ(ContentsOf(replica_), ContentsOf(*space_));
      stored_ = model_;
    }
    if (generator_.OneIn(200)) Crash();
    CheckAgreement();
  }
  EXPECT_GT(codes_[absl::StatusCode::kOk], 300);
  EXPECT_EQ(codes_.size(), 4U);
}

TEST_P(RandomSpace, FindsTheTemplatesThatATupleMatches) {
  while (model_.tuples.size() < 30 && !HasFailure()) Transact();
  std::map<uint64_t, v1::Template> patterns;
  TemplateIndex index;
  for (uint64_t subscriber = 0; subscriber < 600; ++subscriber) {
    v1::Template& pattern = patterns[subscriber] = generator_.Template();
    if (generator_.OneIn(10)) pattern.clear_type();
    index.Insert(subscriber, pattern);
    if (generator_.OneIn(4)) {
      index.Erase(subscriber, pattern);
      patterns.erase(subscriber);
    }
  }
  for (const auto& [id, tuple] : model_.tuples) {
    std::vector<uint64_t> expected;
    for (const auto& [subscriber, pattern] : patterns) {
      if (Model::Fits(pattern, tuple)) expected.push_back(subscriber);
    }
    int64_t fields_left = INT64_MAX;
    EXPECT_EQ(index.Match(tuple, fields_left), expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomSpace, ::testing::Range(1, 5));

using SpaceTest = StoredSpace;

TEST_F(SpaceTest, ASearchDoesNotGrowWithTheBacklog) {
  v1::Transaction out = Ops(OutOp("job", "", R"(fields { name: 'n' value { integer: 0 } }
                                                fields { name: 'queue' value { text: 'a' } })"));
  v1::Tuple& tuple = *out.mutable_operations(0)->mutable_out()->mutable_tuple();
  for (int n = 0; n < 10000; ++n) {
    tuple.mutable_fields(0)->mutable_value()->set_integer(n);
    Must(space_->Apply(out));
  }
  const uint64_t lease = Must(space_->GrantLease(absl::Hours(1), now_));
  Must(space_->Apply(Ops(MatchOp("in", "job", absl::StrCat("limit: 5000 lease: ", lease)))));

  const std::string common = "conditions { field: 'queue' equals { text: 'a' } }";
  const std::map<std::string, int> first_matches = {
      {"", 5000},
      {common, 5000},
      {"conditions { field: 'n' }", 5000},
      {"conditions { field: 'n' lower { value { integer: 0 } } }", 5000},
      {common + "conditions { field: 'n' equals { real: 9000 } }", 9000},
      {common + "conditions { field: 'n' lower { value { real: 9995.5 } } }", 9996}};
  for (const auto& [conditions, n] : first_matches) {
    const uint64_t before = space_->examined_count();
    const Space::Results results = Must(
        space_->Apply(Ops("in { template { type: 'job' " + conditions + "}}", OutOp("done", ""))));
    EXPECT_GE(results[0][0]->fields(0).value().integer(), n) << conditions;
    EXPECT_LE(results[0][0]->fields(0).value().integer(), n + 3) << conditions;
    EXPECT_LE(space_->examined_count() - before, 12U) << conditions;
  }
}

TEST_F(SpaceTest, IntegersPastADoublesPrecisionCompareExactly) {
  Must(space_->Apply(
      Ops(OutOp("n", "", "fields { name: 'v' value { integer: 9007199254740993 } }"))));
  const auto count = [&](const std::string& test) {
    return space_->Read(Proto<v1::Template>("conditions { field: 'v' " + test + "}"), 9).size();
  };
  EXPECT_EQ(count("equals { real: 9007199254740992 }"), 0U);
  EXPECT_EQ(count("lower { value { real: 9007199254740992 } exclusive: true }"), 1U);
  EXPECT_EQ(count("upper { value { real: inf } }"), 1U);
}

TEST_F(SpaceTest, ATupleThatComesAndGoesBetweenBatchesIsNeverStored) {
  Must(space_->Apply(Ops(OutOp("a", "k"))));
  EXPECT_TRUE(space_->dirty());
  Must(space_->Apply(Ops(MatchOp("in", "a"))));
  EXPECT_FALSE(space_->dirty());
  EXPECT_EQ(space_->dirty_bytes(), 0U);
  EXPECT_EQ(space_->bytes(), 0U);
}

TEST_F(SpaceTest, ChangesSayHowATupleWent) {
  const uint64_t lease = Must(space_->GrantLease(absl::Hours(1), now_));
  const uint64_t id = Must(space_->Apply(Ops(OutOp("a", "k"), OutOp("b", "k"))))[0][0]->id();
  space_->TakeChanges();
  Must(space_->Apply(Ops(MatchOp("in", "a", absl::StrCat("lease: ", lease)),
                         absl::StrCat("settle { id: ", id, " lease: ", lease, "}"),
                         "out { tuple { type: 'b' key: 'k' } replace: true }")));
  std::vector<std::string> seen;
  for (const Change& change : space_->TakeChanges()) {
    seen.push_back(absl::StrCat(change.sequence, v1::Change::Kind_Name(change.kind),
                                change.settled ? " settled" : "",
                                change.replaced ? " replaced" : ""));
  }
  EXPECT_THAT(
      seen, ::testing::ElementsAre("2TAKEN", "3REMOVED settled", "4REMOVED replaced", "5WRITTEN"));
}

TEST_F(SpaceTest, MalformedOperationsNameTheirFaultAndChangeNothing) {
  const std::string field = "fields { name: 'f' value { flag: true } }";
  const std::map<std::string, std::string> faults = {
      {"", "must be out, rd, in or settle"},
      {OutOp("", "k"), "needs a type"},
      {OutOp("a", std::string(513, 'k')), "the limit is 512"},
      {OutOp("a", "", field + field), "given twice"},
      {OutOp("a", "", "fields { name: 'f' }"), "value is missing"},
      {OutOp("a", "", "fields { name: 'f' value { real: nan } }"), "NaN"},
      {OutOp("a", "\\xff"), "not UTF-8"},
      {MatchOp("in", ""), "needs a type"},
      {MatchOp("rd", "a", "lease: 1"), "needs no lease"},
      {MatchOp("in", "a", "lease: 1 even_taken: true"), "cannot be combined"},
      {"settle { id: 1 }", "the lease that took it"}};
  for (const auto& [operation, fault] : faults) {
    EXPECT_TRUE(FailsWith(space_->Apply(Ops(OutOp("good", ""), operation)), fault));
  }
  EXPECT_TRUE(FailsWith(space_->Apply(OutOfSize("a", "", kMaxTupleBytes)), "in a buffer"));
  EXPECT_TRUE(FailsWith(space_->GrantLease(absl::Milliseconds(1), now_), "from 100ms to 24h"));
  EXPECT_FALSE(space_->dirty());
}

}  // namespace
}  // namespace encke::tuplespace
