#include <unistd.h>

#include <algorithm>

#include "base/process.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/flag_values.h"
#include "cli/json.h"
#include "cli/rail_report.h"

namespace encke::cli {
namespace {

// Becomes the program that holds Lua, which fabric/core/options.h describes these words for.
Outcome BecomeTester(const char* mode, const Flags& flags) {
  const FabricFlags& given = flags.fabric;
  Words words = {HelperProgram("encke-fabric"), mode};
  const auto add = [&](const char* key, const std::string& value) {
    words.push_back(absl::StrCat(key, "=", value));
  };
  for (const std::string& script : given.scripts) add("script", script);
  for (const std::string& text : given.only) add("only", text);
  ENCKE_TRY(NamedFlags("--set", "NAME=VALUE", given.settings).status());
  for (const std::string& setting : given.settings) add("set", setting);
  for (const auto& [key, value] : {std::pair{"listen", given.listen},
                                   {"connect", given.connect},
                                   {"address", given.address},
                                   {"junit", given.junit},
                                   {"timeout", given.timeout},
                                   {"case-timeout", given.case_timeout}}) {
    if (value) add(key, *value);
  }
  for (const auto& [key, on] : {std::pair{"both", given.both},
                                {"strict", given.strict},
                                {"list", given.list},
                                {"json", flags.common.json}}) {
    if (on) add(key, "");
  }
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(pointers[0], pointers.data());
  return absl::InternalError(SystemError("cannot start ", words[0]).message());
}

}  // namespace

Outcome RunFabricScripts(const Flags& flags) { return BecomeTester("run", flags); }

Outcome OpenFabricShell(const Flags& flags) { return BecomeTester("shell", flags); }

Outcome CheckFabric(const Flags& flags) {
  v1::RailCheck check;
  for (const std::string& worker : flags.fabric.workers) {
    ENCKE_TRY(CheckUtf8("a worker's name", worker));
    check.add_workers(worker);
  }
  if (flags.fabric.timeout) {
    ENCKE_ASSIGN(const absl::Duration timeout, DurationFlag("--timeout", *flags.fabric.timeout));
    if (timeout == absl::ZeroDuration()) return Invalid("--timeout must be more than 0");
    check.set_patience_seconds(absl::ToDoubleSeconds(timeout));
  }
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const auto show_progress = [&](const v1::RailFindings& so_far) {
    if (!on_terminal || so_far.trials().empty()) return;
    const v1::RailTrial& last = *so_far.trials().rbegin();
    Remark(absl::StrCat("Tried ", last.from(), " to ", last.to(), "\n"));
  };
  ENCKE_ASSIGN(v1::RailFindings findings, pool.CheckRails(check, show_progress));
  // They come in the order in which they end.
  std::ranges::sort(*findings.mutable_surveys(), {}, &v1::RailSurvey::worker);
  std::ranges::stable_sort(*findings.mutable_trials(), {}, [](const v1::RailTrial& trial) {
    return std::tie(trial.from(), trial.to());
  });
  Print(flags.common.json ? RailsJson(findings) : RailsText(findings));
  const auto works = [](const v1::RailTrial& trial) { return trial.failure().empty(); };
  return std::ranges::all_of(findings.trials(), works) ? ExitStatus::kDone : ExitStatus::kFailed;
}

}  // namespace encke::cli
