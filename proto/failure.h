#pragma once

#include <string>
#include <utility>

#include "encke/v1/job.pb.h"

namespace encke::schema {

inline v1::Failure MakeFailure(v1::Failure::Kind kind, std::string message) {
  v1::Failure failure;
  failure.set_kind(kind);
  failure.set_message(std::move(message));
  return failure;
}

}  // namespace encke::schema
