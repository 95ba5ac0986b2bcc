#include "executor/serve.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "base/channel.h"
#include "base/clock.h"
#include "base/host_memory.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "executor/arguments.h"
#include "executor/command_runner.h"
#include "executor/failure.h"
#include "executor/job_runner.h"
#include "executor/kernel_cache.h"
#include "executor/preloader.h"
#include "sandbox/resources.h"
#include "sandbox/supervisor.h"

namespace encke::executor {
namespace {

constexpr int kWorkerSocket = 3;
constexpr absl::Duration kSendTimeout = absl::Minutes(1);
constexpr absl::Duration kIdleTimeout = absl::Seconds(1);

void PrepareProcess() {
  DieWithParent();
  // Disable core dumps. Linux ignores a limit of 0 if dumps are piped to a program, but 1 stops
  // both kinds. PR_SET_DUMPABLE would also take away /proc/self, which drivers need.
  const rlimit no_core = {1, 1};
  setrlimit(RLIMIT_CORE, &no_core);
  // A kernel that prints too much loses the rest of its output, not its results.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // A linker that a runtime starts must not keep the socket open after a crash.
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
}

absl::Status EnterSandbox(const sandbox::Paths& paths) {
  sandbox::VolunteerForOomKiller();
  sandbox::LimitMemory(PhysicalMemoryBytes());
  // Compilers look for headers in the current folder, and some leave files there.
  if (const char* home = std::getenv("HOME"); home == nullptr || chdir(home) != 0) {
    return SystemError("cannot enter the sandbox's folder");
  }
  sandbox::AcceptSupervision();
  return sandbox::Confine(paths);
}

// Output that cannot be written now is dropped, so that it neither blocks nor joins the next job's.
void FlushOutput() {
  for (FILE* stream : {stdout, stderr}) {
    if (std::fflush(stream) != 0) __fpurge(stream);
    std::clearerr(stream);
  }
  std::cout.clear();
  std::cerr.clear();
}

bool WantsAnswer(const internal::Execute& execute) {
  return !execute.kernels().empty() || execute.self_test() || execute.has_commands() ||
         execute.preload().has_begin();
}

class Server {
 public:
  Server(Channel& channel, Backend& backend, const Arguments& arguments)
      : channel_(channel),
        backend_(backend),
        build_memory_bytes_(arguments.build_memory_bytes),
        kernels_(backend, BuildCache(arguments.cache)) {}

  // Returns why the connection ended.
  absl::Status Serve() {
    while (true) {
      if (!AwaitFd(channel_.fd(), POLLIN, After(kIdleTimeout)).ok()) {
        staging_.Release();
        backend_.ReleaseSpareMemory();
      }
      internal::Execute execute;
      std::vector<Fd> files;
      ENCKE_TRY(channel_.Receive(execute, absl::InfiniteFuture(), &files));
      if (execute.forget_all()) jobs_.FreeDevice();
      for (const std::string& name : execute.forget()) jobs_.residents().Forget(name);
      if (execute.has_preload() && !execute.preload().has_begin()) {
        preloader_.Continue(execute.preload());
      }
      if (!WantsAnswer(execute)) continue;
      ENCKE_TRY(channel_.Send(Answer(execute, files), After(kSendTimeout)));
      staging_.Recycle();
    }
  }

 private:
  internal::Progress Answer(const internal::Execute& execute, std::span<const Fd> files) {
    internal::Progress answer;
    std::vector<Kernel*> kernels;
    for (const std::string& name : execute.kernels()) kernels.push_back(kernels_.Find(name));
    if (std::ranges::count(kernels, nullptr) > 0 &&
        execute.programs_size() != execute.kernels_size()) {
      answer.set_need_program(true);
      return answer;
    }
    internal::Done& done = *answer.mutable_done();
    Reporter reporter(channel_);
    absl::Status status = BuildMissing(execute, kernels, files, reporter, done);
    if (execute.has_preload()) {
      *done.mutable_preload() = preloader_.Begin(execute.preload().begin(), files);
    } else if (status.ok() && execute.has_commands()) {
      status =
          CommandRunner({backend_, arrays_, staging_, reporter}, execute, kernels, files).Run(done);
    } else if (status.ok()) {
      status = jobs_.Run(execute, kernels, files, reporter, done);
    }
    if (!status.ok()) *done.mutable_failure() = ToFailure(status);
    if (execute.spill()) backend_.ReleaseSpareMemory();
    done.set_spare_bytes(backend_.spare_bytes());
    done.set_resident_bytes(jobs_.residents().size_bytes() + arrays_.resident_bytes() +
                            preloader_.pending_bytes());
    FlushOutput();
    return answer;
  }

  absl::Status BuildMissing(const internal::Execute& execute, std::span<Kernel*> kernels,
                            std::span<const Fd> files, Reporter& reporter, internal::Done& done) {
    for (int i = 0; i < execute.kernels_size(); ++i) {
      if (kernels[i] != nullptr) continue;
      reporter.Preparing();
      const absl::Time start = Now();
      const auto build = [&] {
        const std::jthread watch = sandbox::WatchGrowth(build_memory_bytes_);
        return kernels_.Build(execute.kernels(i), execute.programs(i), files, execute.transient());
      };
      absl::StatusOr<Kernel*> built = build();
      if (!built.ok() && jobs_.MakeRoom(built.status())) built = build();
      done.set_build_seconds(done.build_seconds() + SecondsSince(start));
      ENCKE_ASSIGN(kernels[i], built);
    }
    return absl::OkStatus();
  }

  Channel& channel_;
  Backend& backend_;
  const uint64_t build_memory_bytes_;
  KernelCache kernels_;
  Staging staging_;
  // An executor serves either jobs, which may come as commands, or one context.
  JobRunner jobs_{backend_, staging_};
  Preloader preloader_{backend_, jobs_.residents()};
  ContextMemory arrays_{backend_};
};

// For a device that does not open. An answer tells the job's owner more than an exit status could.
absl::Status RefuseEveryJob(Channel& channel, const absl::Status& reason) {
  internal::Progress answer;
  v1::Failure& failure = *answer.mutable_done()->mutable_failure();
  failure = ToFailure(reason);
  failure.set_kind(v1::Failure::DEVICE);
  while (true) {
    internal::Execute execute;
    ENCKE_TRY(channel.Receive(execute, absl::InfiniteFuture()));
    if (WantsAnswer(execute)) ENCKE_TRY(channel.Send(answer, After(kSendTimeout)));
  }
}

[[noreturn]] void ExitWith(const absl::Status& status) {
  // The worker ends an executor by closing the socket.
  const bool normal = status.ok() || absl::IsUnavailable(status);
  if (!normal) Log(status.message());
  FlushOutput();
  std::_Exit(normal ? 0 : 1);
}

}  // namespace

void Main(const Api& api, std::span<char*> words) {
  const std::optional<Arguments> arguments = Arguments::Parse(words);
  if (!arguments || fcntl(kWorkerSocket, F_GETFD) < 0) {
    std::fputs("This program is started by 'encke worker'. 'encke devices' lists the devices.\n",
               stderr);
    std::_Exit(2);
  }
  PrepareProcess();
  if (arguments->sandbox) {
    if (const absl::Status status = EnterSandbox(*arguments->sandbox); !status.ok())
      ExitWith(status);
  }
  Channel channel{Fd(kWorkerSocket)};
  if (!arguments->device_key) {
    const internal::Discovery discovery = api.discover(arguments->known);
    ExitWith(channel.Send(discovery, After(kSendTimeout)));
  }
  const absl::StatusOr<std::unique_ptr<Backend>> backend = api.open(*arguments->device_key);
  if (!backend.ok()) ExitWith(RefuseEveryJob(channel, backend.status()));
  Server server(channel, **backend, *arguments);
  ExitWith(server.Serve());
}

}  // namespace encke::executor
