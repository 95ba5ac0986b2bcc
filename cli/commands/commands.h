// Each function adds one command to the program: it declares the command's flags and help, and
// binds its action. The command's file in this folder also has its text and JSON output.
#pragma once

namespace encke::cli {

class Syntax;

void AddAuditCommand(Syntax& program);
void AddBackupCommands(Syntax& program);
void AddBatchCommands(Syntax& program);
void AddBenchCommand(Syntax& program);
void AddBrokerCommand(Syntax& program);
void AddBufferCommand(Syntax& program);
void AddCancelCommand(Syntax& program);
void AddCcCommand(Syntax& program);
void AddClusterCommand(Syntax& program);
void AddContextsCommand(Syntax& program);
void AddDevicesCommand(Syntax& program);
void AddDoctorCommand(Syntax& program);
void AddDrainCommands(Syntax& program);
void AddExecCommand(Syntax& program);
void AddExplainCommand(Syntax& program);
void AddFabricCommand(Syntax& program);
void AddForgetCommand(Syntax& program);
void AddInitCommand(Syntax& program);
void AddJobsCommand(Syntax& program);
void AddManualCommand(Syntax& program);
void AddModelCommand(Syntax& program);
void AddPortCommand(Syntax& program);
void AddRunCommand(Syntax& program);
void AddTokenCommand(Syntax& program);
void AddTopCommand(Syntax& program);
void AddTraceCommand(Syntax& program);
void AddTuneCommand(Syntax& program);
void AddTuplesCommand(Syntax& program);
void AddUpCommand(Syntax& program);
void AddUsageCommand(Syntax& program);
void AddWaitCommand(Syntax& program);
void AddWorkerCommand(Syntax& program);

}  // namespace encke::cli
