// `encke init` creates a pool's certificate authority, and prints the first admin's token.
#include "base/files.h"
#include "cli/commands/common.h"
#include "cli/commands/token.h"
#include "cli/input/daemon_flags.h"
#include "trust/authority.h"

namespace encke::cli {
namespace {

struct InitFlags {
  OptionalText state;
  OptionalText authority;
};

Outcome MakeAuthority(const CommonFlags& common, const InitFlags& flags) {
  ENCKE_ASSIGN(const std::filesystem::path state, StateFolder(flags.state, "broker"));
  const std::filesystem::path file = flags.authority.value_or(state / trust::kAuthorityFile);
  if (!flags.authority) ENCKE_TRY(MakePrivateFolder(state));
  ENCKE_ASSIGN(const v1::Token admin, trust::Authority::Create(file));
  PrintStderr(absl::StrCat("The pool's authority is ", file.string(),
                           ". A broker that is running takes it up when it next starts.\n"));
  return ReportNewToken(admin, common.json);
}

}  // namespace

void AddInitCommand(Syntax& program) {
  auto& flags = program.NewFlags<InitFlags>();
  Syntax init = program.Command("init", "Make a pool's authority, and print an admin's token",
                                MakeAuthority, flags);
  init.Value("--state", "DIR", flags.state, "The broker's folder (as for `encke broker`)");
  init.Value("--authority", "FILE", flags.authority, "Write it here instead");
}

}  // namespace encke::cli
