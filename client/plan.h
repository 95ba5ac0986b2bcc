// A request, split into what travels in its message and what does not. Private to this folder.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/units.h"
#include "client/request.h"
#include "encke/v1/broker.pb.h"

namespace encke::client {

inline constexpr uint64_t kMaxInlineArrayBytes = 64 * kKiB;
inline constexpr uint64_t kMaxInlineBytes = 1 * kMiB;

// An array that moves by the data path.
struct LargeInput {
  // Its position among the submission's arguments.
  int argument;
  std::string name;
  std::string buffer;
  Array array;
  // Set once the broker's store has it.
  std::string checksum;
};

struct Plan {
  // Reads the small arrays, and checks that the outputs have somewhere to go.
  static absl::StatusOr<Plan> ToSubmit(const Request& request);
  static absl::StatusOr<Plan> ToFollow(const std::string& id, std::vector<Output> outputs);

  bool follows() const { return request().has_wait(); }
  const v1::RunRequest& request() const { return message.requests(0); }
  const v1::Submission& submission() const { return request().submit(); }
  v1::Submission& mutable_submission() { return *message.mutable_requests(0)->mutable_submit(); }
  const std::string& id() const { return follows() ? request().wait().id() : submission().id(); }

  // Fetching an output would change an input, after which the job could not run again.
  bool OverwritesInput() const;

  // One request, ready for the stream.
  v1::RunRequests message;
  // Null if it follows.
  std::unique_ptr<const Kernel> kernel;
  std::vector<LargeInput> inputs;
  std::vector<Output> outputs;
  std::function<void(const std::string&)> on_blocked;
};

}  // namespace encke::client
