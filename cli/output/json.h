// What --json prints: one object on one line, in ASCII, with its newline.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace encke::v1 {
class Buffer;
class Change;
class ClusterState;
class Device;
class Explanation;
class Job;
class ModelSummary;
class PoolOverview;
class Port;
class RailFindings;
class Traffic;
class AuditRecord;
class Token;
class Tuple;
}  // namespace encke::v1

namespace encke::predictors {
struct Prediction;
}  // namespace encke::predictors

namespace encke::bench {
struct ChainRun;
struct Report;
}  // namespace encke::bench

namespace encke::cli {

std::string JobJson(const v1::Job& job);
std::string ForgottenJson(const std::vector<std::string>& ids);
std::string JobsJson(const std::vector<v1::Job>& jobs, const std::string& next_page,
                     bool with_users);
std::string OverviewJson(const v1::PoolOverview& pool);
std::string DevicesJson(const std::vector<v1::Device>& devices);
std::string ClusterJson(const v1::ClusterState& state);
std::string BackupJson(uint64_t tuples, uint64_t buffers, uint64_t buffer_bytes, uint64_t missing);
std::string ExplanationJson(const v1::Explanation& explanation);
std::string PortJson(const v1::Port& port);
std::string BuffersJson(const std::vector<v1::Buffer>& buffers);
std::string MovedJson(const std::string& id, uint64_t size_bytes);
std::string CopiedJson(const std::string& id, const std::string& worker, const v1::Traffic& traffic,
                       double seconds);
std::string ModelsJson(const std::vector<v1::ModelSummary>& models);
std::string PredictionsJson(const std::vector<predictors::Prediction>& predictions);
std::string TuplesJson(const std::vector<v1::Tuple>& tuples);
std::string ChangeJson(const v1::Change& change);
std::string TokenJson(const v1::Token& token);
std::string TokensJson(const std::vector<v1::Token>& tokens);
std::string AuditJson(const std::vector<v1::AuditRecord>& records);
std::string RailsJson(const v1::RailFindings& findings);

// One of the checks of `encke doctor`.
struct Finding {
  std::string check;
  // ok, limited, absent or failed.
  std::string state;
  std::string detail;
  std::string remedy;
};
std::string FindingsJson(const std::vector<Finding>& findings);

std::string BenchJson(const bench::Report& report);
std::string ChainJson(const std::vector<bench::ChainRun>& runs);
std::string NumberJson(const std::string& name, uint64_t number);
std::string TraceJson(uint64_t runs, uint64_t models, uint64_t present);
std::string ErrorJson(const absl::Status& status);

}  // namespace encke::cli
