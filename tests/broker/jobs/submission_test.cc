#include "broker/jobs/submission.h"

#include "broker/access/pool_tuple_acl.h"
#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

using testing::FailsWith;
using testing::Must;
using testing::Proto;

absl::StatusOr<v1::Request> MakeTestRequest(const std::string& text,
                                            const std::string& array = "buffer: 'b1'") {
  const auto reading = Proto<v1::Reading>(R"(program { api: API_OPENCL } signature { name: 'f'
      parameters { name: 'x' kind: BUFFER scalar: 'float32' lanes: 1 element_bytes: 4 written: true }
  })");
  auto submission = Proto<v1::Submission>(
      "id: 'j' launch { global: 8 } arguments { name: 'x' array { size_bytes: 400000 " + array +
      "}}");
  submission.MergeFrom(Proto<v1::Submission>(text));
  submission.set_kernel_hash(SimulatedPool::kKernel);
  return MakeRequest(
      submission, schema::kDefaultUser, [&](const std::string&) { return &reading; },
      absl::UnixEpoch());
}

TEST(Admission, RefusesWhatItCouldNotHonour) {
  EXPECT_TRUE(FailsWith(MakeTestRequest("id: 'a/b'"), "id"));
  EXPECT_TRUE(FailsWith(MakeTestRequest("prefer: 'kind=tpu'"), "--prefer"));
  EXPECT_TRUE(FailsWith(MakeTestRequest("timeout_seconds: nan"), "--timeout"));
  EXPECT_TRUE(FailsWith(MakeTestRequest("device_timeout_seconds: -1"), "--device-timeout"));
  EXPECT_TRUE(FailsWith(MakeTestRequest("", "buffer: '../b'"), "buffer's name"));
  EXPECT_TRUE(FailsWith(MakeTestRequest("detached: true"), "needs its checksum"));
}

TEST(Admission, OnlyAnAttachedJobGivesUpOnDevicesByDefault) {
  EXPECT_EQ(Must(MakeTestRequest("")).device_timeout_seconds(), 30);
  EXPECT_FALSE(Must(MakeTestRequest("detached: true", "buffer: 'b' checksum: 'c'"))
                   .has_device_timeout_seconds());
}

TEST(Admission, TheSameContentIsTheSameJobWhateverItsBuffersAreCalled) {
  SimulatedPool pool;
  const auto classify = [&](const std::string& text, const std::string& array) {
    return ClassifySubmission(pool.space(), Must(MakeTestRequest(text, array)));
  };
  pool.Apply(Admit(pool.space(),
                   Must(MakeTestRequest("detached: true", "buffer: 'b1' checksum: 'c1'")),
                   SubmissionKind::kNew, 0));
  EXPECT_EQ(Must(classify("staged: true outputs: 'x'", "buffer: 'b2' checksum: 'c1'")),
            SubmissionKind::kRepeated);
  EXPECT_TRUE(FailsWith(classify("staged: true", "buffer: 'b1' checksum: 'c2'"), "other content"));
  EXPECT_TRUE(FailsWith(classify("staged: true priority: 1", "buffer: 'b1' checksum: 'c1'"),
                        "other content"));
}

// Digests are stored, so if they changed, a resubmission would no longer match its job.
TEST(Admission, DigestsDoNotChangeBetweenReleases) {
  EXPECT_EQ(
      Must(MakeTestRequest("detached: true require: 'fp64'", "buffer: 'b' checksum: 'c'")).digest(),
      "b6bd648674cb06bcab06ffd82dbe5005-e3f5de0b750e98de32c8015c1230e043");
}

TEST(Admission, ARelayRunsAgainAJobWhoseOutputsCouldNotBeFetched) {
  SimulatedPool pool;
  pool.AddDevice("a/cpu0");
  pool.Apply(Admit(pool.space(), Must(MakeTestRequest("")), SubmissionKind::kNew, 0));
  pool.Report("j");
  const v1::Request relay =
      Must(MakeTestRequest("staged: true relay_reason: 'no route'", "buffer: 'b2' checksum: 'c'"));
  ASSERT_EQ(Must(ClassifySubmission(pool.space(), relay)), SubmissionKind::kRelayed);
  pool.Apply(Admit(pool.space(), relay, SubmissionKind::kRelayed, 0));
  EXPECT_EQ(Must(ClassifySubmission(pool.space(), relay)), SubmissionKind::kRepeated);
  pool.Report("j");
  EXPECT_TRUE(pool.Job("j").staged());
  EXPECT_THAT(pool.Explain("j").at(1).fallback(), ::testing::HasSubstr("no route"));
}

TEST(PoolTupleAcl, UsersReadThePoolsTuplesAndWriteOnlyTheirOwn) {
  const auto check = [](const std::string& text, bool in_session) {
    return CheckPoolTupleAccess(Proto<v1::Operation>(text), in_session);
  };
  Must(check("rd { template { type: 'result' } }", false));
  Must(check("out { tuple { type: 'note' } }", false));
  Must(check("in { template { type: 'assignment' } lease: 1 }", true));
  for (const char* text :
       {"out { tuple { type: 'result' } }", "in { template { type: 'request' } }",
        "in { template { type: 'assignment' } }"}) {
    EXPECT_TRUE(FailsWith(check(text, true), "belong to the pool")) << text;
  }
  EXPECT_TRUE(FailsWith(check("in { template { type: 'device' } }", false), "belong to the pool"));
}

TEST(PoolTupleAcl, AWorkersTuplesMustBeWellFormed) {
  const auto check = [](const std::string& key, const google::protobuf::Message& body) {
    v1::Transaction transaction;
    schema::AddPut(transaction, schema::kDevice, key, body).set_lease(1);
    return CheckPoolTupleAccess(transaction.operations(0), true);
  };
  const auto device = Proto<v1::Device>("id: 'a/cpu0' worker: 'a' runtimes {}");
  Must(check("a/cpu0", device));
  EXPECT_TRUE(FailsWith(check("b/cpu0", device), "key is its id"));
  EXPECT_TRUE(FailsWith(check("a/cpu0", v1::Model()), "encke.v1.Device"));
  EXPECT_TRUE(FailsWith(check("a/cpu0", Proto<v1::Device>("id: 'a/cpu0' worker: 'a'")), "runtime"));
}

}  // namespace
}  // namespace encke::broker
