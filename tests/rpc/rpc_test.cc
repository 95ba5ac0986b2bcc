#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "base/units.h"
#include "encke/v1/broker.pb.h"
#include "rpc/connection.h"
#include "rpc/server.h"
#include "rpc/status.h"
#include "tests/support/support.h"
#include "transport/port_router.h"

namespace encke::rpc {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;

constexpr absl::Duration kTimeout = absl::Seconds(120);
const char* const kMethod = "encke.v1.Broker.Run";

// Any message with a repeated field will do.
v1::Endpoint Note(const std::string& text) {
  v1::Endpoint note;
  note.add_addresses(text);
  return note;
}

Stream::Handlers Echoing(const std::shared_ptr<Stream>& stream) {
  return {.on_message =
              [stream](const std::string& bytes) {
                v1::Endpoint note;
                note.ParseFromString(bytes);
                stream->Send(note);
              },
          .on_half_close = [stream] { stream->Finish(absl::OkStatus()); }};
}

// The client's side of one call.
struct Received {
  std::vector<std::string> notes;
  int messages = 0;
  std::optional<absl::Status> end;
};

class Rpc : public ::testing::Test {
 protected:
  void Serve(Acceptor acceptor) { ServeAt(socket_, std::move(acceptor)); }

  void ServeAt(Address address, Acceptor acceptor) {
    server_ = Must(Server::Start(loop_, {address}, {{kMethod, std::move(acceptor)}}));
    if (address.is_tcp()) {
      ports_->Serve(transport::Preamble::Service::kNone,
                    [this](const transport::Arrival& arrival) { server_->Adopt(arrival.socket); });
      address.port = Must(ports_->Listen(Must(transport::Resolve(address.host, 0)).front())).port();
    }
    address_ = address;
    connection_.emplace(loop_, address);
  }

  std::shared_ptr<Stream> Open(const std::string& method = kMethod,
                               absl::Time deadline = absl::InfiniteFuture()) {
    return connection_->Open(method,
                             {.on_message =
                                  [this](const std::string& bytes) {
                                    v1::Endpoint note;
                                    note.ParseFromString(bytes);
                                    ++received_.messages;
                                    for (auto& text : note.addresses())
                                      received_.notes.push_back(text);
                                  },
                              .on_close = [this](const absl::Status& end) { received_.end = end; }},
                             deadline);
  }

  // A loop can run only once, so a test may call this only once.
  void RunUntil(const std::function<bool()>& done) {
    const absl::Time deadline = After(kTimeout);
    loop_.AfterEachTurn([&] {
      if (done() || Now() >= deadline) loop_.Stop();
      return deadline;
    });
    loop_.Run();
    if (!done()) throw std::runtime_error("timed out");
  }

  absl::Status RunToEnd() {
    RunUntil([this] { return received_.end.has_value(); });
    return *received_.end;
  }

  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  Address socket_{.path = folder_.path() / "a b%#.sock"};
  Received received_;
  Loop loop_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<transport::PortRouter> ports_ = Must(transport::PortRouter::Start());
  Address address_;
  std::optional<Connection> connection_;
};

TEST_F(Rpc, EchoesInOrderOverAPrivateUnixSocket) {
  Serve(Echoing);
  struct stat found {};
  ASSERT_EQ(stat(socket_.path.c_str(), &found), 0);
  EXPECT_EQ(found.st_mode & (S_IRWXG | S_IRWXO), 0);
  const auto stream = Open();
  for (const char* text : {"one", "two", "three"}) stream->Send(Note(text));
  stream->Send(v1::Endpoint());
  stream->Finish(absl::OkStatus());
  Must(RunToEnd());
  EXPECT_THAT(received_.notes, ElementsAre("one", "two", "three"));
  EXPECT_EQ(received_.messages, 4);
}

TEST_F(Rpc, CarriesTheLargestMessageOverTcp) {
  ServeAt({.host = "127.0.0.1"}, Echoing);
  const auto stream = Open();
  const v1::Endpoint note = Note(std::string(64 * kMiB - 5, 'x'));
  ASSERT_EQ(note.ByteSizeLong(), 64 * kMiB);
  stream->Send(note);
  stream->Finish(absl::OkStatus());
  Must(RunToEnd());
  ASSERT_EQ(received_.notes.size(), 1);
  EXPECT_TRUE(received_.notes.front() == note.addresses(0));
}

// The system's resolver reads this short form of 127.0.0.1 itself. To c-ares it is a name in DNS.
TEST_F(Rpc, ResolvesNamesAsTheSystemDoes) {
  ServeAt({.host = "127.1"}, Echoing);
  Open()->Finish(absl::OkStatus());
  Must(RunToEnd());
  EXPECT_EQ(GetEnv("GRPC_DNS_RESOLVER"), "");
}

TEST_F(Rpc, RefusesALargerMessage) {
  Serve(Echoing);
  Open()->Send(Note(std::string(64 * kMiB, 'x')));
  EXPECT_TRUE(FailsWith(RunToEnd(), "exceeds the limit of 64 MiB"));
}

TEST_F(Rpc, JoinsWhatOneTurnSends) {
  Serve(Echoing);
  const auto stream = Open();
  std::vector<std::string> sent;
  loop_.Post([&] {
    for (int i = 0; i < 1000; ++i) stream->SendBatched(Note(sent.emplace_back(std::to_string(i))));
    stream->Finish(absl::OkStatus());
  });
  Must(RunToEnd());
  EXPECT_EQ(received_.notes, sent);
  EXPECT_EQ(received_.messages, 1);
}

TEST_F(Rpc, KeepsEachSendingThreadsOrder) {
  constexpr int kNotes = 2000;
  Serve(Echoing);
  const auto stream = Open();
  const auto send = [&](char name) {
    for (int i = 0; i < kNotes; ++i) stream->SendBatched(Note(name + std::to_string(i)));
  };
  const std::jthread first(send, 'a');
  const std::jthread second(send, 'b');
  RunUntil([this] { return received_.notes.size() == 2 * kNotes; });
  std::map<char, int> next;
  for (const std::string& note : received_.notes) {
    ASSERT_EQ(note.substr(1), std::to_string(next[note.front()]++));
  }
}

TEST_F(Rpc, DeliversAnErrorAfterTheMessagesAndCutsALongOneShort) {
  Serve([](const std::shared_ptr<Stream>& stream) {
    stream->Send(Note("first"));
    stream->Finish(absl::NotFoundError("café " + std::string(100'000, '\n')));
    return Stream::Handlers{};
  });
  Open();
  const absl::Status end = RunToEnd();
  EXPECT_TRUE(absl::IsNotFound(end)) << end.code();
  EXPECT_TRUE(FailsWith(end, "café"));
  EXPECT_TRUE(FailsWith(end, "[cut short]"));
  EXPECT_THAT(received_.notes, ElementsAre("first"));
}

TEST_F(Rpc, TellsTheServerOfACancellationAndNotOfAHalfClose) {
  std::shared_ptr<Stream> client;
  std::optional<absl::Status> server_end;
  bool half_closed = false;
  Serve([&](const std::shared_ptr<Stream>&) {
    return Stream::Handlers{.on_message = [&](const std::string&) { client->Cancel(); },
                            .on_close = [&](const absl::Status& end) { server_end = end; },
                            .on_half_close = [&] { half_closed = true; }};
  });
  client = Open();
  client->Send(Note("hello"));
  RunUntil([&] { return server_end && received_.end; });
  EXPECT_TRUE(absl::IsCancelled(*server_end));
  EXPECT_TRUE(absl::IsCancelled(*received_.end));
  EXPECT_FALSE(half_closed);
}

TEST_F(Rpc, NamesAnUnknownMethod) {
  Serve(Echoing);
  Open("encke.v1.Broker.Absent");
  EXPECT_TRUE(FailsWith(RunToEnd(), "no method /encke.v1.Broker/Absent"));
}

TEST_F(Rpc, EndsACallAtItsDeadline) {
  Serve(Echoing);
  Open(kMethod, After(absl::Milliseconds(20)));
  EXPECT_TRUE(absl::IsDeadlineExceeded(RunToEnd()));
}

TEST_F(Rpc, AnAbsentServerIsUnavailable) {
  connection_.emplace(loop_, socket_);
  Open();
  EXPECT_TRUE(absl::IsUnavailable(RunToEnd()));
}

TEST_F(Rpc, AServerThatGoesAwayIsUnavailable) {
  bool told = false;
  Serve([&](const std::shared_ptr<Stream>&) {
    return Stream::Handlers{.on_message = [this](const std::string&) { server_.reset(); },
                            .on_close = [&](const absl::Status&) { told = true; }};
  });
  Open()->Send(Note("hello"));
  const absl::Status end = RunToEnd();
  EXPECT_TRUE(absl::IsUnavailable(end)) << end;
  EXPECT_FALSE(told);
}

TEST_F(Rpc, AHandlerMayDestroyItsConnection) {
  bool server_told = false;
  Serve([&](const std::shared_ptr<Stream>& stream) {
    stream->Send(Note("one"));
    stream->Send(Note("two"));
    return Stream::Handlers{.on_close = [&](const absl::Status&) { server_told = true; }};
  });
  int calls = 0;
  const auto stream = connection_->Open(kMethod, {.on_message =
                                                      [&](const std::string&) {
                                                        connection_.reset();
                                                        ++calls;
                                                      },
                                                  .on_close = [&](auto&) { ++calls; }});
  RunUntil([&] { return server_told; });
  stream->Send(Note("late"));
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(stream->backlog_bytes(), 0);
}

TEST_F(Rpc, EndsACallWhoseBacklogIsTooLarge) {
  Serve(Echoing);
  const auto stream = Open();
  const v1::Endpoint note = Note(std::string(60 * kMiB, 'x'));
  for (int i = 0; i < 5; ++i) stream->Send(note);
  EXPECT_TRUE(FailsWith(RunToEnd(), "the receiver is too slow"));
}

TEST_F(Rpc, AServerReadsNoFasterThanItsAnswersLeave) {
  const v1::Endpoint answer = Note(std::string(4 * kMiB, 'x'));
  size_t most_bytes = 0;
  Serve([&](const std::shared_ptr<Stream>& stream) {
    return Stream::Handlers{.on_message = [&, stream](const std::string&) {
      most_bytes = std::max(most_bytes, stream->backlog_bytes());
      stream->Send(answer);
    }};
  });
  const auto stream = Open();
  for (int i = 0; i < 30; ++i) stream->Send(Note("ask"));
  RunUntil([this] { return received_.messages == 30; });
  EXPECT_LT(most_bytes, 16 * kMiB);
}

TEST_F(Rpc, RefusesAnAddressInUse) {
  const auto first = Must(Server::Start(loop_, {socket_}, {}));
  EXPECT_TRUE(FailsWith(Server::Start(loop_, {socket_}, {}), "in use"));
}

TEST_F(Rpc, ReplacesAStaleSocketButNoOtherFile) {
  const Address file{.path = folder_.path() / "notes"};
  Must(WriteFile(file.path, "kept"));
  EXPECT_TRUE(FailsWith(Server::Start(loop_, {file}, {}), "not a socket"));
  EXPECT_EQ(Must(ReadFile(file.path, kKiB)), "kept");

  ASSERT_EQ(mknod(socket_.path.c_str(), S_IFSOCK | S_IRWXU, 0), 0);
  Serve(Echoing);
  Open()->Finish(absl::OkStatus());
  Must(RunToEnd());
}

TEST_F(Rpc, RunsTasksAndTimersInOrderOnItsOwnThread) {
  std::vector<std::string> order;
  const std::thread::id loop_thread = std::this_thread::get_id();
  Timer early(loop_, [&] { order.emplace_back("early"); });
  Timer late(loop_, [&] { order.emplace_back("late"); });
  Timer cancelled(loop_, [&] { order.emplace_back("cancelled"); });
  const std::jthread other([&] {
    loop_.Post(
        [&] { order.emplace_back(std::this_thread::get_id() == loop_thread ? "task" : ""); });
    loop_.Post([&] {
      const absl::Time now = Now();
      cancelled.Set(now);
      late.Set(now);
      late.Set(now + absl::Milliseconds(10));
      early.Set(now + absl::Milliseconds(5));
      cancelled.Set(absl::InfiniteFuture());
    });
  });
  RunUntil([&] { return order.size() == 3; });
  EXPECT_THAT(order, ElementsAre("task", "early", "late"));
}

// Runs a program, and returns its standard output.
std::string OutputOf(Command command, const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "output";
  const Fd output(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRWXU));
  command.descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, STDERR_FILENO}};
  const Exit exit = Must(Must(Process::Start(command)).Wait(After(kTimeout)));
  EXPECT_EQ(exit.code, 0) << command.program << " " << exit.Describe();
  return Must(ReadFile(path, kMiB));
}

TEST_F(Rpc, AnswersAStockClientsHealthChecksAndReflection) {
  if (!std::filesystem::exists(GRPC_PROTO_FOLDER)) {
    GTEST_SKIP() << "a stock client needs gRPC's own .proto files, from the package grpc-proto";
  }
  // Reflection describes what is linked in.
  ASSERT_NE(v1::RunRequests::descriptor(), nullptr);
  ServeAt({.host = "127.0.0.1"}, Echoing);
  const std::string folder = folder_.path();
  const std::string protos = "-I" GRPC_PROTO_FOLDER "/grpc/";
  OutputOf({PROTOC,
            {protos + "health/v1", protos + "reflection/v1alpha", "--python_out=" + folder,
             "health.proto", "reflection.proto"}},
           folder);
  std::string output;
  std::jthread client([&] {
    output = OutputOf(
        {"/usr/bin/python3",
         {testing::SourceRoot() / "tests/rpc/stock_client.py", address_.ToString(), folder}},
        folder);
    loop_.Stop();
  });
  loop_.Run();
  client.join();
  EXPECT_THAT(output, HasSubstr("health of '': SERVING\n"
                                "health of 'encke.v1.Broker': SERVING\n"
                                "health of 'absent': NOT_FOUND\n"));
  EXPECT_THAT(output, HasSubstr("encke.v1.Broker.Run takes encke.v1.RunRequests\n"));
  EXPECT_THAT(output, HasSubstr("grpc.health.v1.Health.Check takes"));
  EXPECT_THAT(output, HasSubstr("absent symbol: 5\n"));
}

TEST(Addresses, ReadsEachForm) {
  std::vector<std::string> read;
  for (const Address& address : Must(ParseAddresses("lab-2:7, [::1]:80,UNIX:///a/b\r\n", true))) {
    read.push_back(address.ToString());
  }
  EXPECT_THAT(read, ElementsAre("lab-2:7", "[::1]:80", "unix:/a/b"));
  EXPECT_EQ(Must(ParseAddresses("unix:s", false)).front().path,
            std::filesystem::current_path() / "s");
}

TEST(Addresses, NamesWhatIsWrong) {
  EXPECT_TRUE(FailsWith(ParseAddresses("lab:7", false), "--insecure"));
  EXPECT_TRUE(FailsWith(ParseAddresses("lab", true), "HOST:PORT"));
  EXPECT_TRUE(FailsWith(ParseAddresses("::1:80", true), "[IPV6]:PORT"));
  EXPECT_TRUE(FailsWith(ParseAddresses("lab:65536", true), "from 0 to 65535"));
  EXPECT_TRUE(FailsWith(ParseAddresses("unix:", true), "needs the path"));
  EXPECT_TRUE(FailsWith(ParseAddresses("unix:/" + std::string(200, 'a'), true), "shorter"));
}

TEST(Addresses, TheDefaultIsInAPrivateFolder) {
  const TemporaryFolder runtime = Must(TemporaryFolder::Create());
  setenv("XDG_RUNTIME_DIR", runtime.path().c_str(), 1);
  EXPECT_EQ(Must(ParseAddresses("", false)).front().path, runtime.path() / "encke/broker.sock");
  std::filesystem::permissions(runtime.path() / "encke", std::filesystem::perms::all);
  EXPECT_TRUE(FailsWith(ParseAddresses("", false), "nobody else can open"));
  unsetenv("XDG_RUNTIME_DIR");
}

TEST(Refusals, CarryAStatus) {
  EXPECT_EQ(FromRefusal(ToRefusal(absl::AbortedError("a\xff"))), absl::AbortedError("a?"));
  EXPECT_EQ(FromRefusal({}), absl::OkStatus());
  EXPECT_EQ(FromRefusal(testing::Proto<v1::Refusal>("code: 99 message: 'new'")),
            absl::UnknownError("new"));
}

}  // namespace
}  // namespace encke::rpc
