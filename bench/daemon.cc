#include "bench/daemon.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "base/status.h"
#include "base/units.h"

namespace encke::bench {
namespace {

// Runs `script` with the command's program as $0. The script reads end-of-file on descriptor 3 when
// `lifeline` closes, which happens however this process ends.
absl::StatusOr<Process> StartShell(const std::string& script, Command command, Fd& lifeline) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const Fd watched(ends[0]);
  lifeline = Fd(ends[1]);
  command.descriptors[3] = watched.get();
  command.arguments.insert(command.arguments.begin(), {"-c", script, command.program});
  command.program = "/bin/sh";
  return Process::Start(command);
}

}  // namespace

absl::StatusOr<Daemon> Daemon::Start(Command command, const std::filesystem::path& log) {
  const Fd file(open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
  if (!file) return SystemError("cannot create ", log.string());
  command.descriptors[STDOUT_FILENO] = command.descriptors[STDERR_FILENO] = file.get();
  Fd lifeline;
  // The shell becomes the daemon, and leaves a watcher in the daemon's own process group.
  ENCKE_ASSIGN(Process process,
               StartShell(R"({ read -r _ <&3; kill -s KILL -- "-$$"; } & exec "$0" "$@" 3<&-)",
                          std::move(command), lifeline));
  return Daemon(std::move(lifeline), std::move(process), log);
}

std::string Daemon::Log() const {
  const absl::StatusOr<std::string> text = ReadFile(log_, 64 * kMiB);
  return text.ok() ? *text : std::string(text.status().message());
}

absl::Status Daemon::Await(absl::string_view what, const std::function<bool()>& ready) const {
  const absl::Time deadline = After(absl::Minutes(1));
  while (!ready()) {
    const absl::StatusOr<Exit> exit = process_.Wait(After(absl::Milliseconds(10)));
    if (!exit.ok() && Now() < deadline) continue;
    return absl::InternalError(absl::StrCat(
        "waited for ", what, ", but ", log_.stem().string(), " ",
        exit.ok() ? exit->Describe() : "took more than a minute", ". It printed:\n", Log()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Daemon::AwaitAddress() const {
  const std::string marker = "listening on ";
  std::string address;
  ENCKE_TRY(Await("an address to connect to", [&] {
    const std::string text = Log();
    const size_t start = text.find(marker);
    if (text.find('\n', start) == std::string::npos) return false;
    const size_t end = text.find_first_of(",\n", start);
    address = text.substr(start + marker.size(), end - start - marker.size());
    return true;
  }));
  return address;
}

absl::StatusOr<ScratchFolder> ScratchFolder::Create() {
  ENCKE_ASSIGN(TemporaryFolder folder, TemporaryFolder::Create());
  Fd lifeline;
  // The pause lets the daemons that write there die first.
  ENCKE_ASSIGN(Process remover,
               StartShell(R"(read -r _ <&3; exec >&- 2>&-; sleep 1; rm -rf -- "$0")",
                          {.program = folder.path()}, lifeline));
  return ScratchFolder(std::move(lifeline), std::move(remover), std::move(folder));
}

}  // namespace encke::bench
