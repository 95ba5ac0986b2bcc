// The program's commands. Each prints its own report, and leaves an error for `main` to print.
#pragma once

#include "absl/status/statusor.h"
#include "cli/flags.h"
#include "cli/output/console.h"

namespace encke::cli {

using Outcome = absl::StatusOr<ExitStatus>;
using Action = Outcome (*)(const Flags&);

Outcome ServeUp(const Flags& flags);
Outcome ServeBroker(const Flags& flags);
Outcome ServeWorker(const Flags& flags);

Outcome RunJob(const Flags& flags);
Outcome WaitForJob(const Flags& flags);
Outcome CancelJob(const Flags& flags);
Outcome ForgetJobs(const Flags& flags);
Outcome ExplainJob(const Flags& flags);
Outcome PortKernel(const Flags& flags);

Outcome ListJobs(const Flags& flags);
Outcome ShowTop(const Flags& flags);
Outcome WriteTrace(const Flags& flags);

Outcome ListDevices(const Flags& flags);
Outcome DrainDevices(const Flags& flags);
Outcome ResumeDevices(const Flags& flags);

Outcome MakeAuthority(const Flags& flags);
Outcome CreateToken(const Flags& flags);
Outcome RevokeToken(const Flags& flags);
Outcome ListTokens(const Flags& flags);
Outcome ListAudit(const Flags& flags);
Outcome Diagnose(const Flags& flags);

Outcome ShowCluster(const Flags& flags);
Outcome BackUpPool(const Flags& flags);
Outcome RestorePool(const Flags& flags);

Outcome PutBuffer(const Flags& flags);
Outcome CopyBuffer(const Flags& flags);
Outcome GetBuffer(const Flags& flags);
Outcome ListBuffers(const Flags& flags);
Outcome DropBuffers(const Flags& flags);

Outcome ShowModels(const Flags& flags);
Outcome ExportModels(const Flags& flags);
Outcome ImportModels(const Flags& flags);
Outcome PredictTimes(const Flags& flags);

Outcome WriteTuple(const Flags& flags);
Outcome ReadTuples(const Flags& flags);
Outcome TakeTuples(const Flags& flags);
Outcome WatchTuples(const Flags& flags);
Outcome SettleTuple(const Flags& flags);
Outcome ManageLease(const Flags& flags);
Outcome ApplyTransaction(const Flags& flags);

Outcome RunFabricScripts(const Flags& flags);
Outcome OpenFabricShell(const Flags& flags);
Outcome CheckFabric(const Flags& flags);

Outcome RunBench(const Flags& flags);

}  // namespace encke::cli
