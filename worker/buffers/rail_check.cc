#include "worker/buffers/rail_check.h"

#include "transport/check/trials.h"

namespace encke::worker {

v1::Report RunRailCheck(const TaskContext& path, Task& task) {
  const v1::RailErrand& errand = std::get<v1::RailCheckAssignment>(task.assignment).errand();
  transport::PeerOptions options = path.peer_options;
  options.trusts_fabric = path.session.trusts_fabric();
  options.timeout = absl::Seconds(errand.patience_seconds());
  if (const auto broker = path.session.broker()) options.default_host = broker->host;
  v1::Report report;
  v1::RailFindings& findings = *report.mutable_rail_findings();
  if (!errand.has_node()) {
    *findings.add_surveys() = transport::SurveyHost(path.endpoint, options);
    return report;
  }
  for (v1::RailTrial& trial :
       transport::TryRails(errand.node(), options, task.recall().get_token())) {
    *findings.add_trials() = std::move(trial);
  }
  return report;
}

}  // namespace encke::worker
