// encke-fabric, the tester of RDMA stacks, which `encke fabric run` and `encke fabric shell` exec.
// Each folder depends only on those listed below it:
// runner/: runs each case in a child process, connects to the peer, and reports.
// interpreter/: embeds Lua, and exposes the commands to scripts.
// commands/: one command for each call of verbs, rdma_cm and uDAPL, and a few for memory.
// core/: options, and the parameters, handles, symbols and results of a command.
#include <csignal>

#include "absl/strings/str_cat.h"
#include "fabric/runner/reports.h"
#include "fabric/runner/run.h"

int main(int argc, char** argv) {
  using namespace encke::fabric;
  std::signal(SIGPIPE, SIG_IGN);
  const std::span arguments(argv + 1, argv + argc);
  const absl::StatusOr<Options> options = ParseOptions(arguments);
  absl::StatusOr<bool> passed = !options.ok()    ? options.status()
                                : options->shell ? RunShell(*options)
                                                 : RunScripts(*options);
  if (passed.ok() && std::ferror(stdout) != 0) {
    passed = absl::InternalError("cannot write to standard output");
  }
  if (passed.ok()) return *passed ? 0 : 1;
  const absl::Status& error = passed.status();
  Print(absl::StrCat("encke: ", error.message(), "\n"), stderr);
  if (std::ranges::count(arguments, std::string("json=")) > 0) Print(ErrorJson(error));
  const bool ran =
      absl::IsAborted(error) || absl::IsDeadlineExceeded(error) || absl::IsInternal(error);
  return ran ? 1 : 2;
}
