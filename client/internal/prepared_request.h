// A Request, split into the message for the broker and the large arrays that travel separately.
#pragma once

#include <map>

#include "client/internal/buffer_state.h"
#include "client/request.h"

namespace encke::client {

struct LargeInput {
  // Its position among the submission's arguments.
  int argument;
  std::string name;
  std::string buffer;
  Array array;
  // Set once the broker's store has the buffer.
  std::string checksum;
};

struct PreparedRequest {
  // Reads the small arrays, and checks that the outputs have somewhere to go.
  static absl::StatusOr<PreparedRequest> ForSubmit(const Request& request,
                                                   const std::string& buffer_prefix = {});
  static absl::StatusOr<PreparedRequest> ForFollow(const std::string& id,
                                                   std::vector<Output> outputs);

  bool follows() const { return message.requests(0).has_wait(); }
  const v1::Submission& submission() const { return message.requests(0).submit(); }
  v1::Submission& mutable_submission() { return *message.mutable_requests(0)->mutable_submit(); }
  std::string id() const { return follows() ? message.requests(0).wait().id() : submission().id(); }
  bool stages_inputs() const { return submission().staged() && !large_inputs.empty(); }

  // Whether fetching an output would change an input, after which the job could not run again.
  bool OverwritesInput() const;
  bool HasUnconfirmedInput() const;
  // Adds the kernels' sources, for a broker that does not know their hashes.
  void AddSources(v1::Submission& submission) const;
  // Copies the large inputs' names and checksums into the submission.
  void UseStagedInputs();
  // Copies the pool inputs' present ids into the submission. Only for a job that was never sent.
  void RenameInputs();
  // Sets the outcome of each kept buffer from the broker's answer.
  void ResolveKeptBuffers(const v1::Job& job, const std::shared_ptr<DropBatcher>& drops) const;
  // The MarkFetched request to send once the outputs are in place, if one is needed.
  std::optional<v1::Receipts> ReceiptsFor(const v1::Job& job) const;

  // Holds one request, ready for the Run stream.
  v1::RunRequests message;
  // Each distinct kernel, with the job's own first.
  std::vector<Kernel> kernels;
  std::vector<Buffer> pooled_inputs;
  // The position of each among the submission's arguments.
  std::vector<int> pooled_arguments;
  std::map<std::string, Buffer> kept;
  // The kept buffers are to be freed when the client goes away.
  bool needs_holder = false;
  // It follows a job, and takes all its outputs without marking them as fetched.
  bool peeks = false;
  // The caller chose the id, and can find the job again by it.
  bool has_caller_id = false;
  std::vector<LargeInput> large_inputs;
  std::vector<Output> outputs;
  std::function<void(const std::string&)> on_blocked;

 private:
  // `Part` is a step or a variant.
  template <typename Part>
  absl::Status AddLaunch(const Request& launch, const char* what, Part& part);
  absl::Status AddStepsAndVariants(const Request& request);
  void AddBuffers(const Request& request, const v1::Signature& signature);
};

}  // namespace encke::client
