#include "client/internal/prepared_request.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "client/internal/outputs.h"
#include "proto/buffers.h"

namespace encke::client {
namespace {

// The limit for all of a request's inline arrays together, and separately for its symbols.
constexpr uint64_t kMaxTotalInlineBytes = 1 * kMiB;

using NamedArray = std::pair<std::string, Array>;

// An argument with this name must exist.
int PositionOf(const google::protobuf::RepeatedPtrField<v1::Argument>& arguments,
               const std::string& name) {
  return static_cast<int>(std::ranges::find(arguments, name, &v1::Argument::name) -
                          arguments.begin());
}

absl::Status PlaceArrays(const std::vector<NamedArray>& arrays, const std::string& buffer_prefix,
                         PreparedRequest& prepared) {
  // Smallest first, so that a struct, which must travel inline, always finds room.
  std::vector<const NamedArray*> by_size;
  by_size.reserve(arrays.size());
  for (const NamedArray& entry : arrays) by_size.push_back(&entry);
  std::ranges::sort(by_size, {}, [](const NamedArray* entry) {
    return std::pair<uint64_t, const std::string&>(entry->second.size_bytes(), entry->first);
  });

  auto& arguments = *prepared.mutable_submission().mutable_arguments();
  uint64_t total_bytes = 0;
  for (const NamedArray* entry : by_size) {
    const auto& [name, array] = *entry;
    const int position = PositionOf(arguments, name);
    v1::Array& described = *arguments[position].mutable_array();
    total_bytes += array.size_bytes();
    if (array.size_bytes() <= schema::kMaxInlineBytes && total_bytes <= kMaxTotalInlineBytes) {
      absl::StatusOr<std::string> bytes = array.Read();
      if (!bytes.ok()) return Annotate(bytes.status(), "argument ", name);
      described.set_data(*std::move(bytes));
    } else {
      described.set_buffer(buffer_prefix + RandomId());
      prepared.large_inputs.push_back({position, name, described.buffer(), array});
    }
  }
  return absl::OkStatus();
}

// `Launch` is a submission, a step or a variant.
template <typename Launch>
absl::Status PlaceSymbols(const std::vector<NamedArray>& symbols, Launch& launch) {
  uint64_t total_bytes = 0;
  for (const auto& [name, array] : symbols) {
    total_bytes += array.size_bytes();
    if (total_bytes > kMaxTotalInlineBytes) {
      return Invalid("with ", name, " the symbols pass the limit of ",
                     FormatBytes(kMaxTotalInlineBytes), "; pass it as a buffer instead");
    }
    v1::SymbolValue& symbol = *launch.add_symbols();
    symbol.set_name(name);
    symbol.set_dtype(array.layout().dtype);
    ENCKE_ASSIGN(*symbol.mutable_data(), array.Read());
  }
  return absl::OkStatus();
}

// A job names its outputs after their parameters, even those that were asked for by position.
std::string ParameterName(const v1::Signature& signature, const std::string& name) {
  int position = 0;
  if (!absl::SimpleAtoi(name, &position) || position < 0 ||
      position >= signature.parameters_size() || signature.parameters(position).name().empty()) {
    return name;
  }
  return signature.parameters(position).name();
}

}  // namespace

absl::StatusOr<PreparedRequest> PreparedRequest::ForSubmit(const Request& request,
                                                           const std::string& buffer_prefix) {
  PreparedRequest prepared;
  prepared.outputs = request.outputs_;
  prepared.on_blocked = request.on_blocked_;
  v1::Submission& submission = *prepared.message.add_requests()->mutable_submit();
  submission = request.submission_;
  prepared.has_caller_id = !submission.id().empty();
  submission.set_staged(submission.detached() || prepared.has_caller_id);
  if (!prepared.has_caller_id) submission.set_id(RandomId());
  ENCKE_TRY(CheckName("the job id", submission.id()));
  if (!request.device_arrays_.empty()) {
    return Invalid("argument ", request.device_arrays_[0].first,
                   " is in a context; give the request to that context's Launch");
  }
  if (request.rounds_ == 0) return Invalid("a job has at least one round");
  if (request.rounds_ > 1) submission.set_rounds(request.rounds_);
  if (request.kernel_.has_value() != request.steps_.empty()) {
    return Invalid("a job is one kernel, or a Sequence with at least one step");
  }
  if (request.kernel_) {
    submission.set_kernel_hash(prepared.kernels.emplace_back(*request.kernel_).prepared().hash());
  }
  const v1::Signature& signature =
      request.kernel_ ? request.kernel_->prepared().signature() : v1::Signature::default_instance();
  ENCKE_TRY(prepared.AddStepsAndVariants(request));
  prepared.AddBuffers(request, signature);

  for (Output& output : prepared.outputs) {
    output.name = ParameterName(signature, output.name);
    submission.add_outputs(output.name);
  }
  submission.set_return_written(prepared.outputs.empty() && !request.only_named_outputs_);
  if (submission.detached()) prepared.outputs.clear();
  ENCKE_TRY(CheckDestinations(prepared.outputs));
  ENCKE_TRY(PlaceArrays(request.arrays_, buffer_prefix, prepared));
  ENCKE_TRY(PlaceSymbols(request.symbols_, submission));
  if (!prepared.kept.empty() && !prepared.large_inputs.empty() && !submission.staged()) {
    // A lost buffer can be recomputed only if the broker has the job's inputs.
    submission.set_staged(true);
    submission.set_ends_with_client(true);
  }

  // A larger message would end the stream, and every other job with it.
  constexpr uint64_t kMaxSubmissionBytes = 4 * kMiB;
  if (submission.ByteSizeLong() > kMaxSubmissionBytes) {
    return Invalid("without its large arrays, a request may take at most ",
                   FormatBytes(kMaxSubmissionBytes));
  }
  return prepared;
}

template <typename Part>
absl::Status PreparedRequest::AddLaunch(const Request& launch, const char* what, Part& part) {
  if (!launch.kernel_ || !launch.steps_.empty() || !launch.variants_.empty() ||
      launch.rounds_ != 1) {
    return Invalid("a ", what, " is one launch of one kernel; only the job itself repeats");
  }
  if (launch.submission_.has_tuning()) return Invalid("a ", what, " cannot be tuned");
  part.set_kernel_hash(launch.kernel_->prepared().hash());
  const auto hash_of = [](const Kernel& kernel) { return kernel.prepared().hash(); };
  if (std::ranges::count(kernels, part.kernel_hash(), hash_of) == 0) {
    kernels.push_back(*launch.kernel_);
  }
  if (launch.submission_.has_launch()) *part.mutable_launch() = launch.submission_.launch();
  auto& arguments = *part.mutable_arguments() = launch.submission_.arguments();
  const auto misplaced = [&](const std::string& name) {
    return Invalid("argument ", name, " is a buffer: give it to the job, and name it in the ", what,
                   " with Same");
  };
  if (!launch.device_arrays_.empty()) return misplaced(launch.device_arrays_[0].first);
  if (!launch.buffers_.empty()) return misplaced(launch.buffers_[0].first);
  for (const auto& [name, array] : launch.arrays_) {
    if (array.size_bytes() > schema::kMaxInlineBytes) return misplaced(name);
    ENCKE_ASSIGN(*arguments[PositionOf(arguments, name)].mutable_array()->mutable_data(),
                 array.Read());
  }
  return PlaceSymbols(launch.symbols_, part);
}

absl::Status PreparedRequest::AddStepsAndVariants(const Request& request) {
  for (const Request& launch : request.steps_) {
    ENCKE_TRY(AddLaunch(launch, "step", *mutable_submission().add_steps()));
  }
  for (int i = 0; i < submission().variants_size(); ++i) {
    v1::Variant& variant = *mutable_submission().mutable_variants(i);
    *variant.mutable_require() = request.variants_[i].submission_.require();
    ENCKE_TRY(AddLaunch(request.variants_[i], "variant", variant));
  }
  return absl::OkStatus();
}

void PreparedRequest::AddBuffers(const Request& request, const v1::Signature& signature) {
  for (const auto& [name, buffer] : request.buffers_) {
    pooled_inputs.push_back(buffer);
    pooled_arguments.push_back(PositionOf(submission().arguments(), name));
  }
  RenameInputs();
  for (const std::string& given : submission().keep()) {
    const std::string name = ParameterName(signature, given);
    kept.emplace(name, std::make_shared<BufferState>(absl::StrCat(id(), ":", name), std::nullopt));
  }
  needs_holder = !kept.empty() && !request.lasting_ && !submission().staged();
}

void PreparedRequest::AddSources(v1::Submission& submission) const {
  for (const Kernel& kernel : kernels) {
    const bool own = submission.steps().empty() && &kernel == &kernels.front();
    *(own ? submission.mutable_source() : submission.add_step_sources()) = kernel.source();
  }
}

void PreparedRequest::UseStagedInputs() {
  for (const LargeInput& input : large_inputs) {
    v1::Array& array = *mutable_submission().mutable_arguments(input.argument)->mutable_array();
    array.set_buffer(input.buffer);
    array.set_checksum(input.checksum);
  }
}

void PreparedRequest::RenameInputs() {
  for (size_t i = 0; i < pooled_inputs.size(); ++i) {
    v1::Argument& argument = *mutable_submission().mutable_arguments(pooled_arguments[i]);
    argument.mutable_array()->set_pooled(pooled_inputs[i].id());
  }
}

bool PreparedRequest::HasUnconfirmedInput() const {
  return std::ranges::any_of(pooled_inputs, [](const Buffer& input) {
    const std::optional<absl::Status> outcome = input.state().outcome();
    return !outcome || !outcome->ok();
  });
}

void PreparedRequest::ResolveKeptBuffers(const v1::Job& job,
                                         const std::shared_ptr<DropBatcher>& drops) const {
  for (const v1::Output& output : job.kept()) {
    const auto found = kept.find(output.name());
    if (found == kept.end()) continue;
    const std::string& id = output.array().pooled();
    if (id == found->second.id()) {
      found->second.state().Confirm(needs_holder ? drops : nullptr);
      continue;
    }
    // The broker gave another id: the kernel only read the buffer, or it is kept under two names.
    std::optional<Buffer> same;
    for (const Buffer& input : pooled_inputs) {
      if (input.id() == id) same = input;
    }
    for (const auto& [name, sibling] : kept) {
      if (absl::StrCat(job.id(), ":", name) == id) same = sibling;
    }
    found->second.state().Alias(id, std::move(same));
  }
}

// Only outputs that were asked for by name count: merely waiting for a job does not fetch it.
std::optional<v1::Receipts> PreparedRequest::ReceiptsFor(const v1::Job& job) const {
  if (!job.staged() || submission().detached()) return std::nullopt;
  v1::Receipts receipts;
  v1::Receipt& receipt = *receipts.add_receipts();
  receipt.set_id(job.id());
  receipt.set_finished_unix_us(job.finished_unix_us());
  for (const v1::Output& output : job.outputs()) {
    const bool has_name = std::ranges::count(outputs, output.name(), &Output::name) > 0;
    if (has_name || (job.attached() && !follows())) receipt.add_outputs(output.name());
  }
  // An attached job's result does not wait to be fetched, but its large outputs take up disk space.
  const bool worth_sending =
      job.attached() ? HasLargeOutput(job) : job.outputs().empty() || !outputs.empty();
  return worth_sending ? std::optional(receipts) : std::nullopt;
}

absl::StatusOr<PreparedRequest> PreparedRequest::ForFollow(const std::string& id,
                                                           std::vector<Output> outputs) {
  ENCKE_TRY(CheckName("the job id", id));
  ENCKE_TRY(CheckDestinations(outputs));
  PreparedRequest prepared;
  prepared.outputs = std::move(outputs);
  prepared.message.add_requests()->mutable_wait()->set_id(id);
  return prepared;
}

bool PreparedRequest::OverwritesInput() const {
  constexpr std::less<const char*> kBefore;
  for (const Output& output : outputs) {
    for (const LargeInput& input : large_inputs) {
      const auto* to = std::get_if<std::span<char>>(&output.destination);
      const auto* from = std::get_if<std::span<const char>>(&input.array.source());
      if (to != nullptr && from != nullptr && kBefore(to->data(), from->data() + from->size()) &&
          kBefore(from->data(), to->data() + to->size())) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace encke::client
