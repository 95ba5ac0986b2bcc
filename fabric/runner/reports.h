// Formats the results of a run as text, JSON and JUnit XML.
#pragma once

#include <string>
#include <vector>

#include "fabric/interpreter/interpreter.h"

namespace encke::fabric {

// A case departs if all of its failures are known departures from the specification.
enum class Status { kPassed, kFailed, kDeparts, kSkipped };

struct CaseResult {
  std::string script;
  std::string name;
  double seconds;
  Status status;
  Outcome outcome;
};
using Results = std::vector<CaseResult>;

Status StatusOf(const Outcome& outcome, bool strict);
int Count(const Results& results, Status status);

std::string FailureText(const Failure& failure, const std::string& indent);
std::string MeasurementText(const Outcome::Measurement& measurement);
std::string CaseText(const CaseResult& result);
std::string SummaryText(const Results& results);
std::string ResultsJson(const Results& results);
std::string NamesJson(const Results& results);
std::string ErrorJson(const absl::Status& error);
std::string ResultsJunit(const Results& results);

// Prints the text with its control characters escaped, and flushes the stream.
void Print(const std::string& text, std::FILE* stream = stdout);

}  // namespace encke::fabric
