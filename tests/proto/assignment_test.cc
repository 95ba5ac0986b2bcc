#include "proto/assignment.h"

#include "tests/support/support.h"

namespace encke::schema {
namespace {

using testing::Proto;

template <typename Message>
void ExpectRoundTrip(const std::string& text) {
  v1::Transaction transaction;
  // The key is that of an attempt, so only the body can tell the kind.
  AddAssignment(transaction, "ann/job", Proto<Message>(text), "lab");
  const Assignment read = AssignmentIn(transaction.operations(0).out().tuple());
  ASSERT_TRUE(std::holds_alternative<Message>(read)) << text;
  EXPECT_EQ(std::get<Message>(read).DebugString(), Proto<Message>(text).DebugString());
}

TEST(Assignment, IsReadAsTheKindThatWasWritten) {
  ExpectRoundTrip<v1::JobAssignment>("device: 'lab/cpu0' attempt { number: 2 }");
  ExpectRoundTrip<v1::JobAssignment>("device: 'lab/cpu0' prefetch: true");
  ExpectRoundTrip<v1::MoveAssignment>("move { kind: COPY }");
  ExpectRoundTrip<v1::DiscardAssignment>("names: 'x'");
  ExpectRoundTrip<v1::RailCheckAssignment>("errand { patience_seconds: 3 }");
}

// The bytes are those of version 1's message encke.v1.Assignment.
template <typename Message>
Message Stored(const std::string& key, const std::string& bytes) {
  v1::Tuple tuple;
  tuple.set_key(key);
  tuple.mutable_body()->set_type_url("type.googleapis.com/encke.v1.Assignment");
  tuple.mutable_body()->set_value(bytes);
  return std::get<Message>(AssignmentIn(tuple));
}

TEST(Assignment, OfEachKindOpensAsVersion1StoredIt) {
  EXPECT_EQ(Stored<v1::JobAssignment>("ann/job", "\x12\x02\x10\x01").attempt().number(), 1);
  EXPECT_EQ(Stored<v1::JobAssignment>("ann/job^", "\x12\x02\x10\x02").attempt().number(), 2);
  EXPECT_TRUE(Stored<v1::JobAssignment>("ann/job+", "\x28\x01").prefetch());
  EXPECT_EQ(Stored<v1::MoveAssignment>("ann/b@lab/2", "\x32\x02\x08\x02").move().kind(),
            v1::Move::COPY);
  EXPECT_THAT(Stored<v1::DiscardAssignment>("lab~", "\x3a\x01x\x3a\x01y").names(),
              ::testing::ElementsAre("x", "y"));
  EXPECT_TRUE(Stored<v1::RailCheckAssignment>("1.1?", std::string("\x5a\0", 2)).has_errand());
}

}  // namespace
}  // namespace encke::schema
