// What the client does without a broker: it gathers sources, prepares requests and writes outputs.
#include "client/request.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "client/client.h"
#include "client/files/sources.h"
#include "client/internal/outputs.h"
#include "client/internal/prepared_request.h"
#include "tests/support/support.h"

namespace encke::client {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using testing::FailsWith;
using testing::Must;
using testing::Proto;

Request BlankRequest() {
  return Request(Kernel({}, Proto<v1::PreparedKernel>(R"(
      hash: "h" signature { parameters { name: "x" } parameters { name: "y" } })")));
}

Array BytesOf(size_t size) { return Array::Of(std::vector<uint8_t>(size, 7)); }

TEST(PreparedRequestTest, NumbersKeepEveryDigitAndALaterValueReplacesAnEarlierOne) {
  const PreparedRequest prepared = Must(PreparedRequest::ForSubmit(BlankRequest()
                                                                       .Arg("a", BytesOf(kMiB))
                                                                       .Arg("a", 0.1F)
                                                                       .Arg("b", 1.0 / 3)
                                                                       .Arg("c", UINT64_MAX)
                                                                       .Arg("d", int8_t{-3})
                                                                       .Arg("e", true)
                                                                       .Text("f", "\xff")));
  std::vector<std::string> texts;
  for (const v1::Argument& given : prepared.submission().arguments()) texts.push_back(given.text());
  EXPECT_THAT(texts,
              ElementsAre("0.1", "0.3333333333333333", "18446744073709551615", "-3", "1", "?"));
  EXPECT_TRUE(prepared.large_inputs.empty());
}

TEST(PreparedRequestTest, ArraysTravelInlineUpToEachLimit) {
  const PreparedRequest two = Must(PreparedRequest::ForSubmit(
      BlankRequest().Arg("x", BytesOf(64 * kKiB)).Arg("y", BytesOf(64 * kKiB + 1))));
  EXPECT_EQ(two.submission().arguments(0).array().data(), std::string(64 * kKiB, 7));
  ASSERT_EQ(two.large_inputs.size(), 1);
  EXPECT_EQ(two.submission().arguments(1).array().buffer(), two.large_inputs[0].buffer);
  EXPECT_EQ(two.submission().arguments(1).array().size_bytes(), 64 * kKiB + 1);

  Request many = BlankRequest();
  for (int i = 0; i < 16; ++i) many.Arg(std::to_string(i), BytesOf(64 * kKiB));
  EXPECT_TRUE(Must(PreparedRequest::ForSubmit(many)).large_inputs.empty());
  const PreparedRequest over = Must(PreparedRequest::ForSubmit(many.Arg("struct", BytesOf(8))));
  EXPECT_EQ(over.large_inputs.size(), 1);
  EXPECT_TRUE(over.submission().arguments(16).array().has_data());
}

TEST(PreparedRequestTest, OnlyJobsThatMayBeAwaitedLaterAreStaged) {
  const PreparedRequest plain = Must(PreparedRequest::ForSubmit(BlankRequest()));
  EXPECT_FALSE(plain.submission().staged());
  EXPECT_NE(plain.id(), Must(PreparedRequest::ForSubmit(BlankRequest())).id());
  EXPECT_TRUE(Must(PreparedRequest::ForSubmit(BlankRequest().Id("mine"))).submission().staged());
  EXPECT_TRUE(Must(PreparedRequest::ForSubmit(BlankRequest().Detach())).submission().staged());
}

TEST(PreparedRequestTest, OutputsAreNamedAfterTheirParameters) {
  EXPECT_TRUE(Must(PreparedRequest::ForSubmit(BlankRequest())).submission().return_written());
  const PreparedRequest prepared =
      Must(PreparedRequest::ForSubmit(BlankRequest().Out(Output("1"))));
  EXPECT_THAT(prepared.submission().outputs(), ElementsAre("y"));
  EXPECT_FALSE(prepared.submission().return_written());
}

TEST(PreparedRequestTest, SeesAnOutputThatGoesOverAnInput) {
  std::vector<char> memory(2 * kMiB);
  const auto overwrites = [&](size_t output_offset) {
    const std::span<char> all(memory);
    return Must(PreparedRequest::ForSubmit(
                    BlankRequest()
                        .Arg("x", Array::View(all.first(kMiB)))
                        .Out(Output::Into("y", all.subspan(output_offset, kMiB)))))
        .OverwritesInput();
  };
  EXPECT_TRUE(overwrites(kMiB - 1));
  EXPECT_FALSE(overwrites(kMiB));
}

class FolderTest : public ::testing::Test {
 protected:
  fs::path Path(const std::string& name) const { return folder_.path() / name; }
  std::string Content(const std::string& name) const { return Must(ReadFile(Path(name), kMiB)); }
  fs::path Write(const std::string& name, const std::string& content) const {
    fs::create_directories(Path(name).parent_path());
    Must(WriteFile(Path(name), content));
    return Path(name);
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
};

TEST_F(FolderTest, ARequestThatCannotWorkIsRefusedBeforeItIsSent) {
  const auto refusal = [](const Request& request) {
    return PreparedRequest::ForSubmit(request).status();
  };
  const auto saved = [](const fs::path& path) {
    return BlankRequest().Out(Output::ToFile("x", path));
  };
  EXPECT_TRUE(FailsWith(refusal(saved(Path("absent/x.npy"))), "No such file"));
  EXPECT_TRUE(FailsWith(refusal(saved(folder_.path())), "name of a file"));
  EXPECT_TRUE(FailsWith(refusal(saved(Path("a")).Out(Output::ToFile("y", Path("./a")))), "two"));
  EXPECT_TRUE(FailsWith(refusal(saved(Path("a")).Out(Output("0"))), "named twice"));
  EXPECT_TRUE(FailsWith(refusal(BlankRequest().Id("a b")), "job id"));
  EXPECT_TRUE(FailsWith(refusal(BlankRequest().Symbol("s", BytesOf(2 * kMiB))), "limit"));
  EXPECT_TRUE(FailsWith(refusal(BlankRequest().Text("a", std::string(5 * kMiB, '1'))), "at most"));
  const Array shrunk = Must(Array::Open(Write("input", "abcd")));
  fs::resize_file(Path("input"), 2);
  EXPECT_TRUE(FailsWith(refusal(BlankRequest().Arg("x", shrunk)), "argument x: the file is short"));
}

TEST_F(FolderTest, HeadersAreSoughtBesideTheirIncluderAndThenInOrder) {
  Write("src/both.h", "beside");
  Write("first/both.h", "first");
  Write("second/both.h", "second");
  Write("second/last.h", "last");
  Sources sources = Must(Sources::Read(
      {.path = Write("src/k.CL", "main"), .include_dirs = {Path("first"), Path("second")}}));
  const auto find = [&](uint32_t file, const std::string& spelling, bool angled) {
    v1::WantedInclude wanted;
    wanted.set_file(file);
    wanted.set_spelling(spelling);
    wanted.set_angled(angled);
    Must(sources.Answer(wanted));
    const v1::Include& answer = *sources.source().files(file).includes().rbegin();
    return answer.has_file() ? sources.source().files(answer.file()).text() : "none";
  };
  EXPECT_EQ(find(0, "both.h", false), "beside");
  EXPECT_EQ(find(0, "last.h", false), "last");
  EXPECT_EQ(find(2, "both.h", false), "second");
  EXPECT_EQ(find(1, "both.h", true), "first");
  EXPECT_EQ(find(0, "stdio.h", true), "none");
  EXPECT_EQ(find(0, "../second", false), "none");
  EXPECT_EQ(find(2, "../src/both.h", false), "beside");
  EXPECT_EQ(sources.source().files_size(), 5) << "a file that is reached twice is sent once";
  EXPECT_EQ(sources.source().api(), v1::API_OPENCL);
  EXPECT_TRUE(FailsWith(sources.Answer(Proto<v1::WantedInclude>("file: 9")), "was not sent"));
}

TEST_F(FolderTest, NamesWhyASourceCannotBeRead) {
  EXPECT_TRUE(FailsWith(Sources::Read({.path = Write("k.txt", "")}), "cannot tell the language"));
  EXPECT_TRUE(FailsWith(Sources::Read({.path = Path("absent.cu")}), "No such file"));
  EXPECT_TRUE(FailsWith(Sources::Read({.path = "/dev/zero", .api = v1::API_CUDA}), "limit"));
  EXPECT_TRUE(FailsWith(Sources::Read({.path = Write("k.cl", ""), .forced_includes = {"gone.h"}}),
                        "gone.h"));
}

v1::Job FinishedJob() {
  return Proto<v1::Job>(R"(
      id: "j" state: SUCCEEDED
      outputs { name: "x" array { dtype: "|u1" shape: 3 data: "new" } }
      outputs { name: "y" array { dtype: "|u1" shape: 2 size_bytes: 2 zeros: true } }
      outputs { name: "z" array { size_bytes: 100000 buffer: "b" } })");
}

TEST_F(FolderTest, NoFileIsReplacedUnlessEveryOutputArrives) {
  const auto gone = [](const v1::Array&, const transport::Sink&) {
    return absl::UnavailableError("gone");
  };
  const Output x = Output::ToFile("x", Write("x", "old"));
  EXPECT_TRUE(FailsWith(
      WriteOutputs(FinishedJob(), {.outputs = {x, Output::ToFile("z", Path("z"))}, .fetch = gone}),
      "output z: gone"));
  EXPECT_TRUE(
      FailsWith(WriteOutputs(FinishedJob(), {{x, Output("w")}}), "named w; it has x, y, z"));
  std::vector<char> short_memory(1);
  EXPECT_TRUE(
      FailsWith(WriteOutputs(FinishedJob(), {{x, Output::Into("y", short_memory)}}), "2 bytes"));
  v1::Job failed = FinishedJob();
  failed.set_state(v1::Job::FAILED);
  EXPECT_FALSE(Must(WriteOutputs(failed, {{x}})).succeeded());

  EXPECT_EQ(Content("x"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(FolderTest, AReplacedFileKeepsItsLinkAndItsPermissions) {
  fs::permissions(Write("private", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("private", Path("link"));
  const Result result = Must(WriteOutputs(
      FinishedJob(), {{Output::ToFile("x", Path("link")), Output::ToFile("y", Path("y.npy"))}}));
  EXPECT_EQ(Content("private"), "new");
  EXPECT_EQ(fs::status(Path("private")).permissions() & fs::perms::others_all, fs::perms::none);
  EXPECT_EQ(Must(Must(Array::Open(Path("y.npy"))).Read()), std::string(2, '\0'));
  EXPECT_TRUE(FailsWith(result.Find("z"), "no array named z"));
}

TEST_F(FolderTest, APipeIsWrittenToOnceItHasAReader) {
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  OutputOptions options{.outputs = {Output::ToFile("x", Path("pipe"))}};
  options.interrupted = [] { return true; };
  EXPECT_TRUE(FailsWith(WriteOutputs(FinishedJob(), options), "nothing reads"));
  options.interrupted = [] { return false; };
  const Process reader =
      Must(Process::Start({"/bin/sh", {"-c", R"(cat "$0" > "$1")", Path("pipe"), Path("copy")}}));
  Must(WriteOutputs(FinishedJob(), options));
  Must(reader.Wait(After(absl::Minutes(1))));
  EXPECT_EQ(Content("copy"), "new");
}

TEST_F(FolderTest, WithNoBrokerTheErrorNamesEveryAddress) {
  const absl::Status status =
      Client::Connect({"unix:" + Path("one").string() + ",unix:" + Path("two").string()}).status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_TRUE(FailsWith(status, "/one (No such file or directory) or unix:"));
  EXPECT_TRUE(FailsWith(status, "encke up"));
}

}  // namespace
}  // namespace encke::client
