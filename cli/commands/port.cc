#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/input/request_flags.h"
#include "cli/output/json.h"
#include "client/sources.h"
#include "kernels/read.h"

namespace encke::cli {
namespace {

absl::StatusOr<v1::Reading> ReadHere(const client::KernelOptions& options) {
  ENCKE_ASSIGN(client::Sources sources, client::Sources::Read(options));
  while (true) {
    ENCKE_ASSIGN(v1::Reading reading, kernels::Read(sources.source()));
    if (reading.wanted().empty()) return reading;
    for (const v1::WantedInclude& wanted : reading.wanted()) ENCKE_TRY(sources.Answer(wanted));
  }
}

}  // namespace

Outcome PortKernel(const Flags& flags) {
  ENCKE_ASSIGN(const client::KernelOptions options, KernelOptionsFrom(flags.run));
  ENCKE_ASSIGN(const v1::Reading reading, ReadHere(options));
  if (!reading.refusal().empty()) return Invalid(reading.refusal());
  const v1::Port& port = reading.port();
  if (flags.common.json) {
    Print(PortJson(port));
  } else if (port.has_program()) {
    Print(port.program().files(0).text());
  }
  if (port.has_program()) return ExitStatus::kDone;
  Remark(absl::StrCat(reading.diagnostics(), "encke: ", flags.run.source,
                      " has no port: ", port.refusal(), "\n"));
  return ExitStatus::kFailed;
}

}  // namespace encke::cli
