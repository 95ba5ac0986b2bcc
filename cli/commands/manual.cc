// `encke manual` prints the man page or the completion script for bash.
#include "cli/commands/common.h"

namespace encke::cli {
namespace {

Outcome PrintManual(const CommonFlags& /*common*/, const std::string& kind, const CLI::App& app) {
  if (kind != "man" && kind != "bash") return Invalid("the manual is `man` or `bash`");
  return PrintResult(kind == "man" ? ManPage(app) : BashCompletion(app));
}

}  // namespace

void AddManualCommand(Syntax& program) {
  auto& kind = program.NewFlags<std::string>();
  Syntax manual = program.Command("manual", "Print the man page, or bash's completion", PrintManual,
                                  kind, program.app());
  manual.HideCommonFlags(/*keep_json=*/false);
  manual.Value("kind", "man|bash", kind, "Which")->required();
}

}  // namespace encke::cli
