// The words for the protocol's values, which tables and JSON share.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "encke/v1/access.pb.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/tuples.pb.h"

namespace encke::cli {

// In lower case: succeeded, gpu, opencl, no_device.
std::string Word(v1::Job::State state);
std::string Word(v1::Device::Kind kind);
std::string Word(v1::Device::State state);
std::string Word(v1::Api api);
std::string Word(v1::Decision::Verdict verdict);
std::string Word(v1::Failure::Kind kind);
std::string Word(v1::Buffer::State state);
std::string Word(v1::Traffic::Transport transport);
std::string Word(v1::Change::Kind kind);
std::string Word(v1::Extra::Kind kind);
std::string Word(v1::Token::Role role);
std::string Word(v1::RailTrial::Cause cause);
// good, expired or revoked.
std::string TokenState(const v1::Token& token);

// The message, then the log on lines of its own. No final newline.
std::string DescribeFailure(const v1::Failure& failure);

// "1 attempt", "2 attempts".
std::string Counted(uint64_t count, absl::string_view noun);

}  // namespace encke::cli
