#include <algorithm>

#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/host_checks.h"
#include "cli/input/connect.h"
#include "cli/output/json.h"
#include "cli/output/table.h"
#include "cli/output/words.h"
#include "sandbox/sandbox.h"

namespace encke::cli {
namespace {

Finding WallFinding(const char* name, const absl::Status& wall, const std::string& promise) {
  return {name, wall.ok() ? "ok" : "failed", wall.ok() ? promise : std::string(wall.message())};
}

// A host need not have a broker, but a token that is refused is a fault.
Finding BrokerFinding(const CommonFlags& flags) {
  absl::StatusOr<client::Client> pool = Connect(flags);
  const absl::StatusOr<v1::BrokerDescription> broker = pool.ok() ? pool->Describe() : pool.status();
  // Only a worker's token is known, and yet denied this.
  if (absl::IsPermissionDenied(broker.status()) && flags.as_user.empty()) {
    return {"broker", "ok", "it knows this token as a worker's"};
  }
  if (!broker.ok()) {
    return {"broker", absl::IsUnavailable(broker.status()) ? "absent" : "failed",
            std::string(broker.status().message())};
  }
  if (broker->store().certificate_hash().empty()) {
    return {"broker", "ok", "it has no authority, so whoever reaches it is an admin"};
  }
  return {"broker", "ok",
          absl::StrCat("it knows you as the ", Word(broker->caller().role()), " ",
                       broker->caller().name())};
}

}  // namespace

Outcome Diagnose(const Flags& flags) {
  const sandbox::Findings walls = sandbox::Examine();
  std::vector<Finding> findings = {
      WallFinding("files", walls.files,
                  absl::StrCat("kernels reach only their runtime's and their own (Landlock ",
                               walls.landlock_version, ")")),
      WallFinding("network", walls.network, "kernels have none (seccomp)"),
      WallFinding("processes", walls.processes, "kernels can signal or trace no other (seccomp)"),
      BrokerFinding(flags.common)};
  for (const std::vector<Finding>& more : {CheckRuntimes(), CheckRdma()}) {
    findings.insert(findings.end() - 1, more.begin(), more.end());
  }
  std::vector<Row> rows;
  for (const Finding& one : findings) {
    rows.push_back({one.check, one.state, one.detail});
    if (!one.remedy.empty()) rows.push_back({"", "", "Remedy: " + one.remedy});
  }
  Print(flags.common.json ? FindingsJson(findings) : FormatTable(rows));
  return std::ranges::count(findings, "failed", &Finding::state) == 0 ? ExitStatus::kDone
                                                                      : ExitStatus::kFailed;
}

}  // namespace encke::cli
