// A request, split into what travels in its message and what does not. Private to this folder.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/units.h"
#include "client/internal/buffer_state.h"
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

struct PreparedRequest {
  // Reads the small arrays, and checks that the outputs have somewhere to go.
  static absl::StatusOr<PreparedRequest> ForSubmit(const Request& request,
                                                   const std::string& buffer_prefix = {});
  static absl::StatusOr<PreparedRequest> ForFollow(const std::string& id,
                                                   std::vector<Output> outputs);

  bool follows() const { return request().has_wait(); }
  const v1::RunRequest& request() const { return message.requests(0); }
  const v1::Submission& submission() const { return request().submit(); }
  v1::Submission& mutable_submission() { return *message.mutable_requests(0)->mutable_submit(); }
  const std::string& id() const { return follows() ? request().wait().id() : submission().id(); }

  // Fetching an output would change an input, after which the job could not run again.
  bool OverwritesInput() const;

  // For a broker that does not know the hashes.
  void AddSources(v1::Submission& submission) const;
  // Tells the kept buffers' holds what the broker made of them.
  void ResolveKeptBuffers(const v1::Job& job, const std::shared_ptr<DropBatcher>& dropper) const;

  // What to tell the broker once the job's outputs are delivered. Unset if there is nothing to
  // tell.
  std::optional<v1::Receipts> ReceiptsFor(const v1::Job& job) const;

  // One request, ready for the stream.
  v1::RunRequests message;
  // Each different one, the job's own first.
  std::vector<Kernel> kernels;
  // The buffers that it takes from the pool, and those that it keeps there.
  std::vector<Buffer> pooled_inputs;
  std::map<std::string, Buffer> kept;
  // The kept ones are to go with the client.
  bool needs_holder = false;
  // The caller chose the id, and can find the job again by it.
  bool has_caller_id = false;
  std::vector<LargeInput> large_inputs;
  std::vector<Output> outputs;
  std::function<void(const std::string&)> on_blocked;

 private:
  // `Part` is a step or a variant.
  template <typename Part>
  absl::Status Describe(const Request& launch, const char* what, Part& part);
  absl::Status AddParts(const Request& request);
  void AddBuffers(const Request& request, const v1::Signature& signature);
};

}  // namespace encke::client
