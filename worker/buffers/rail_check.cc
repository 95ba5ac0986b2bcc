#include "worker/buffers/rail_check.h"

#include "transport/check/trials.h"

namespace encke::worker {

v1::Report RunRailCheck(const TaskContext& context, Task& task) {
  const v1::RailErrand& check = std::get<v1::RailCheckAssignment>(task.assignment).errand();
  transport::PeerOptions options = context.CurrentPeerOptions();
  options.timeout = absl::Seconds(check.patience_seconds());
  v1::Report report;
  v1::RailFindings& findings = *report.mutable_rail_findings();
  if (!check.has_node()) {
    *findings.add_surveys() = transport::SurveyHost(context.endpoint, options);
    return report;
  }
  for (v1::RailTrial& trial :
       transport::TryRails(check.node(), options, task.recall().get_token())) {
    *findings.add_trials() = std::move(trial);
  }
  return report;
}

}  // namespace encke::worker
