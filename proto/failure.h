// Builds and classifies the failures of attempts and moves.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "encke/v1/job.pb.h"

namespace encke::schema {

inline v1::Failure MakeFailure(v1::Failure::Kind kind, std::string message) {
  v1::Failure failure;
  failure.set_kind(kind);
  failure.set_message(std::move(message));
  return failure;
}

inline v1::Report FailedReport(v1::Failure::Kind kind, std::string message) {
  v1::Report report;
  *report.mutable_failure() = MakeFailure(kind, std::move(message));
  return report;
}

inline constexpr std::string_view kWorkerHasNoRoom = "the worker has no room for the job's files: ";

// The kind is LAUNCH, so that the job is retried on other devices, identical ones included.
inline v1::Failure MakeDiskFailure(std::string_view cause) {
  return MakeFailure(v1::Failure::LAUNCH, std::string(kWorkerHasNoRoom).append(cause));
}

// Whether the attempt failed because its worker's disk was full, which is not the job's fault.
inline bool IsForLackOfDisk(const v1::Failure& failure) {
  return failure.kind() == v1::Failure::LAUNCH &&
         failure.message().find(kWorkerHasNoRoom) != std::string::npos;
}

}  // namespace encke::schema
