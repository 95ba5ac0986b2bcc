// encke-fabric: `encke fabric run` and `encke fabric shell` become this program.
#include <csignal>

#include "absl/strings/str_cat.h"
#include "fabric/runner/reports.h"
#include "fabric/runner/run.h"

int main(int argc, char** argv) {
  using namespace encke::fabric;
  std::signal(SIGPIPE, SIG_IGN);
  const std::span words(argv + 1, argv + argc);
  const absl::StatusOr<Options> options = ParseOptions(words);
  absl::StatusOr<bool> passed = !options.ok()    ? options.status()
                                : options->shell ? RunShell(*options)
                                                 : RunScripts(*options);
  if (passed.ok() && std::ferror(stdout) != 0) {
    passed = absl::InternalError("cannot write to standard output");
  }
  if (passed.ok()) return *passed ? 0 : 1;
  const absl::Status& error = passed.status();
  Print(absl::StrCat("encke: ", error.message(), "\n"), stderr);
  if (std::ranges::count(words, std::string("json=")) > 0) Print(ErrorJson(error));
  const bool ran =
      absl::IsAborted(error) || absl::IsDeadlineExceeded(error) || absl::IsInternal(error);
  return ran ? 1 : 2;
}
