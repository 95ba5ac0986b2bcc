#include "tests/executor/harness.h"

#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/mapping.h"

namespace encke::testing {
namespace {

absl::Time Deadline() { return After(absl::Minutes(2)); }

}  // namespace

internal::Discovery DiscoverWith(const std::string& api, const Environment& environment) {
  auto [channel, socket] = Must(Channel::Pair());
  const Process process = Must(Process::Start({.program = HelperProgram("encke-executor-" + api),
                                               .arguments = {"discover"},
                                               .environment = environment,
                                               .descriptors = {{3, socket.get()}}}));
  socket = Fd();
  internal::Discovery discovery;
  Must(channel.Receive(discovery, Deadline()));
  EXPECT_EQ(Must(process.Wait(Deadline())).code, 0);
  return discovery;
}

ExecutorProcess::ExecutorProcess(const std::string& api, int device_index,
                                 const std::filesystem::path& cache, const Environment& environment)
    : output_(Must(CreateMemoryFile("output", kOutputBytes))),
      ends_(Must(Channel::Pair())),
      process_(
          Must(Process::Start({.program = HelperProgram("encke-executor-" + api),
                               .arguments = {"serve", absl::StrCat(device_index), cache},
                               .environment = environment,
                               .descriptors = {{1, output_.get()}, {3, ends_.second.get()}}}))) {
  ends_.second = Fd();
}

Outcome ExecutorProcess::Run(const v1::Program& program, const v1::Call& call,
                             const std::vector<int>& files) {
  internal::Execute execute;
  *execute.mutable_call() = call;
  return Run(std::vector{program}, std::move(execute), files);
}

Outcome ExecutorProcess::Run(const std::vector<v1::Program>& programs, internal::Execute execute,
                             const std::vector<int>& files) {
  for (const v1::Program& program : programs)
    execute.add_kernels(Digest(program.SerializeAsString()));
  Must(channel().Send(execute, Deadline(), files));
  std::vector<std::string> frames;
  internal::Progress progress;
  while (!progress.has_done()) {
    if (!channel().Receive(progress, Deadline()).ok()) {
      frames.emplace_back("lost");
      break;
    }
    frames.push_back(progress.GetDescriptor()->FindFieldByNumber(progress.kind_case())->name());
    if (progress.need_program()) {
      execute.mutable_programs()->Add(programs.begin(), programs.end());
      Must(channel().Send(execute, Deadline(), files));
    }
  }
  std::string printed(lseek(output_.get(), 0, SEEK_CUR), '\0');
  Must(ReadAt(output_.get(), 0, printed));
  lseek(output_.get(), 0, SEEK_SET);
  return {absl::StrJoin(frames, " "), progress.done(), printed};
}

Exit ExecutorProcess::AwaitExit() const { return Must(process_.Wait(Deadline())); }

v1::Program MakeProgram(const std::string& entry, const std::string& source,
                        const std::map<std::string, std::string>& headers) {
  v1::Program program;
  program.set_entry(entry);
  const auto add = [&](const std::string& name, const std::string& text) {
    v1::ProgramFile& file = *program.add_files();
    file.set_name(name);
    file.set_text(text);
  };
  add("main", source);
  for (const auto& [name, text] : headers) add(name, text);
  return program;
}

v1::Call MakeCall(const std::string& launch, const std::vector<v1::Binding>& bindings) {
  v1::Call call;
  ParseTextProto(launch, *call.mutable_launch());
  for (const v1::Binding& binding : bindings) *call.add_bindings() = binding;
  return call;
}

internal::Execute WithResidence(const v1::Call& call, const std::string& before,
                                const std::string& after) {
  internal::Execute execute;
  *execute.mutable_call() = call;
  internal::Residence& residence = *execute.add_residences();
  residence.set_before(before);
  residence.set_after(after);
  return execute;
}

std::string ToBytes(const Ints& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int32_t)};
}

Ints ToInts(absl::string_view bytes) {
  Ints values(bytes.size() / sizeof(int32_t));
  std::copy_n(bytes.data(), values.size() * sizeof(int32_t),
              reinterpret_cast<char*>(values.data()));
  return values;
}

v1::Binding Value(const Ints& values) {
  v1::Binding binding;
  binding.set_bytes(ToBytes(values));
  return binding;
}

v1::Binding Input(const Ints& values) {
  v1::Binding binding;
  binding.mutable_buffer()->set_data(ToBytes(values));
  binding.mutable_buffer()->set_size_bytes(values.size() * sizeof(int32_t));
  return binding;
}

v1::Binding InOut(const Ints& values) {
  v1::Binding binding = Input(values);
  binding.set_written(true);
  binding.set_returned(true);
  return binding;
}

v1::Binding Zeros(size_t count) {
  v1::Binding binding = InOut({});
  binding.mutable_buffer()->set_zeros(true);
  binding.mutable_buffer()->set_size_bytes(count * sizeof(int32_t));
  return binding;
}

v1::Binding Attached(uint64_t size_bytes, bool written) {
  v1::Binding binding;
  binding.mutable_buffer()->set_buffer("attached");
  binding.mutable_buffer()->set_size_bytes(size_bytes);
  binding.set_written(written);
  binding.set_returned(written);
  return binding;
}

::testing::AssertionResult Returned(const Outcome& outcome, const std::vector<Ints>& expected) {
  if (!outcome.frames.ends_with("done") || outcome.done.has_failure()) {
    return ::testing::AssertionFailure()
           << outcome.frames << ": " << outcome.done.failure().DebugString();
  }
  std::vector<Ints> actual;
  for (const std::string& buffer : outcome.done.buffers()) actual.push_back(ToInts(buffer));
  if (actual == expected) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "it returned " << ::testing::PrintToString(actual);
}

::testing::AssertionResult FailedAs(const Outcome& outcome, v1::Failure::Kind kind,
                                    const std::string& part) {
  const v1::Failure& failure = outcome.done.failure();
  if (failure.kind() == kind && absl::StrContains(failure.message() + failure.log(), part)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << outcome.frames << ": " << failure.DebugString();
}

std::map<std::filesystem::path, uint64_t> CacheEntries(const std::filesystem::path& cache) {
  std::map<std::filesystem::path, uint64_t> entries;
  for (const auto& entry : std::filesystem::directory_iterator(cache / "builds")) {
    struct stat info {};
    EXPECT_EQ(stat(entry.path().c_str(), &info), 0);
    entries[entry.path()] = info.st_ino;
  }
  return entries;
}

}  // namespace encke::testing
