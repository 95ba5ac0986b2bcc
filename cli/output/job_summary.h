// Jobs, devices and decisions as a person reads them. All of it is safe to show on a terminal.
#pragma once

#include <string>
#include <vector>

#include "encke/v1/broker.pb.h"

namespace encke::cli {

// One line with the job's id, state, device and time, and below it the failure if there is one.
std::string JobSummary(const v1::Job& job);

std::string JobsTable(const std::vector<v1::Job>& jobs, bool with_users = false);
std::string DevicesTable(const std::vector<v1::Device>& devices);
std::string ModelsTable(const std::vector<v1::ModelSummary>& models);
std::string BuffersTable(const std::vector<v1::Buffer>& buffers);
std::string ClusterText(const v1::ClusterState& state);
// The bytes on each rail, and any failovers.
std::string TrafficText(const v1::Traffic& traffic);

// The job's summary, unless this is a dry run, then a table for each decision.
std::string ExplanationText(const v1::Explanation& explanation);

}  // namespace encke::cli
