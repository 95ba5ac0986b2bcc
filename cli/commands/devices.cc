#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/input/flag_values.h"
#include "cli/output/job_summary.h"
#include "cli/output/json.h"

namespace encke::cli {
namespace {

Outcome ReportDevices(const absl::StatusOr<std::vector<v1::Device>>& devices, const Flags& flags) {
  ENCKE_TRY(devices.status());
  Print(flags.common.json ? DevicesJson(*devices) : DevicesTable(*devices));
  return ExitStatus::kDone;
}

}  // namespace

Outcome ListDevices(const Flags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  return ReportDevices(pool.ListDevices(), flags);
}

Outcome DrainDevices(const Flags& flags) {
  ENCKE_TRY(CheckUtf8("the name", flags.subject));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  return ReportDevices(pool.Drain(flags.subject), flags);
}

Outcome ResumeDevices(const Flags& flags) {
  ENCKE_TRY(CheckUtf8("the name", flags.subject));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  return ReportDevices(pool.Resume(flags.subject), flags);
}

}  // namespace encke::cli
