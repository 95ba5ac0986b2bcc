// Lets an error carry the kind of its failure, which FailureKindOf reads.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/cord.h>

#include "encke/v1/failure.pb.h"

namespace encke::client {

inline constexpr char kFailureKindUrl[] = "encke.v1.Failure.Kind";

inline absl::Status WithFailureKind(absl::Status error, v1::Failure::Kind kind) {
  error.SetPayload(kFailureKindUrl, absl::Cord(v1::Failure::Kind_Name(kind)));
  return error;
}

}  // namespace encke::client
