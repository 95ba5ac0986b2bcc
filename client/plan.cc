#include "client/plan.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/ids.h"
#include "base/status.h"
#include "client/delivery.h"

namespace encke::client {
namespace {

using NamedArray = std::pair<std::string, Array>;

absl::Status PlaceArrays(const std::vector<NamedArray>& arrays, Plan& plan) {
  // Smallest first, so that a struct, which must travel inline, always finds room.
  std::vector<const NamedArray*> by_size;
  by_size.reserve(arrays.size());
  for (const NamedArray& entry : arrays) by_size.push_back(&entry);
  std::ranges::sort(by_size, {}, [](const NamedArray* entry) {
    return std::pair<uint64_t, const std::string&>(entry->second.size_bytes(), entry->first);
  });

  auto& arguments = *plan.mutable_submission().mutable_arguments();
  uint64_t total_bytes = 0;
  for (const NamedArray* entry : by_size) {
    const auto& [name, array] = *entry;
    int position = 0;
    while (arguments[position].name() != name) ++position;
    v1::Array& described = *arguments[position].mutable_array();
    total_bytes += array.size_bytes();
    if (array.size_bytes() <= kMaxInlineArrayBytes && total_bytes <= kMaxInlineBytes) {
      absl::StatusOr<std::string> bytes = array.Read();
      if (!bytes.ok()) return Annotate(bytes.status(), "argument ", name);
      described.set_data(*std::move(bytes));
    } else {
      described.set_buffer(RandomId());
      plan.inputs.push_back({position, name, described.buffer(), array});
    }
  }
  return absl::OkStatus();
}

absl::Status PlaceSymbols(const std::vector<NamedArray>& symbols, v1::Submission& submission) {
  uint64_t total_bytes = 0;
  for (const auto& [name, array] : symbols) {
    total_bytes += array.size_bytes();
    if (total_bytes > kMaxInlineBytes) {
      return Invalid("with ", name, " the symbols pass the limit of ", FormatBytes(kMaxInlineBytes),
                     "; pass it as a buffer instead");
    }
    v1::SymbolValue& symbol = *submission.add_symbols();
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

absl::StatusOr<Plan> Plan::ToSubmit(const Request& request) {
  Plan plan;
  plan.kernel = std::make_unique<const Kernel>(request.kernel_);
  plan.outputs = request.outputs_;
  plan.on_blocked = request.on_blocked_;
  v1::Submission& submission = *plan.message.add_requests()->mutable_submit();
  submission = request.submission_;
  submission.set_staged(submission.detached() || !submission.id().empty());
  if (submission.id().empty()) submission.set_id(RandomId());
  ENCKE_TRY(CheckName("the job id", submission.id()));
  submission.set_kernel_hash(request.kernel_.prepared().hash());

  for (Output& output : plan.outputs) {
    output.name = ParameterName(request.kernel_.prepared().signature(), output.name);
    submission.add_outputs(output.name);
  }
  submission.set_return_written(plan.outputs.empty() && !request.only_named_outputs_);
  if (submission.detached()) plan.outputs.clear();
  ENCKE_TRY(CheckDestinations(plan.outputs));
  ENCKE_TRY(PlaceArrays(request.arrays_, plan));
  ENCKE_TRY(PlaceSymbols(request.symbols_, submission));

  // A larger message would end the stream, and every other job with it.
  constexpr uint64_t kMaxSubmissionBytes = 4 * kMiB;
  if (submission.ByteSizeLong() > kMaxSubmissionBytes) {
    return Invalid("without its large arrays, a request may take at most ",
                   FormatBytes(kMaxSubmissionBytes));
  }
  return plan;
}

absl::StatusOr<Plan> Plan::ToFollow(const std::string& id, std::vector<Output> outputs) {
  ENCKE_TRY(CheckName("the job id", id));
  ENCKE_TRY(CheckDestinations(outputs));
  Plan plan;
  plan.outputs = std::move(outputs);
  plan.message.add_requests()->mutable_wait()->set_id(id);
  return plan;
}

bool Plan::OverwritesInput() const {
  constexpr std::less<const char*> kBefore;
  for (const Output& output : outputs) {
    for (const LargeInput& input : inputs) {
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
