#include "client/internal/chains/fused_sequence.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/ids.h"
#include "base/units.h"
#include "proto/buffers.h"

namespace encke::client {
namespace {

// All are well within the broker's limits for a sequence.
constexpr int kMaxFusedSteps = 4096;
constexpr size_t kMaxFusedKernels = 16;
constexpr int kMaxFusedArrays = 32;
constexpr uint64_t kMaxFusedMessageBytes = 1 * kMiB;
// A sequence needs more memory than one of its jobs, which must not keep it off their device.
constexpr uint64_t kMaxFusedBytes = 1 * kGiB;
// Past either of these the jobs are sent one by one, and then get the limits that they asked for.
constexpr double kFusedTimeoutSeconds = 10;
constexpr double kFusedDeviceTimeoutSeconds = 1;

// What decides where and when a job runs.
v1::Submission SettingsOf(const v1::Submission& job) {
  v1::Submission settings;
  *settings.mutable_require() = job.require();
  *settings.mutable_prefer() = job.prefer();
  settings.set_priority(job.priority());
  settings.set_no_port(job.no_port());
  settings.set_rdma_only(job.rdma_only());
  settings.set_timeout_seconds(job.timeout_seconds());
  settings.set_holder(job.holder());
  return settings;
}

std::string ArrayName(int array) { return absl::StrCat("array", array); }

// The call was bound from this argument, so it has such a binding.
const v1::Binding& BindingOf(const v1::Call& call, const v1::Argument& argument) {
  if (int position = 0; absl::SimpleAtoi(argument.name(), &position)) {
    return call.bindings(position);
  }
  return *std::ranges::find(call.bindings(), argument.name(), &v1::Binding::name);
}

// Null unless the binding is a pool buffer.
const Buffer* InputOf(const PreparedRequest& job, const v1::Binding& binding) {
  size_t position = 0;
  if (!absl::SimpleAtoi(binding.buffer().pooled(), &position)) return nullptr;
  return &job.pooled_inputs[position];
}

}  // namespace

int FusedSequence::ReadersOf(const BufferState& buffer) const {
  const auto found = readers_.find(&buffer);
  return found == readers_.end() ? 0 : found->second;
}

bool FusedSequence::Fits(const PreparedRequest& job, const v1::Call& call) const {
  if (bytes_ + call.workload().bytes() > kMaxFusedBytes) return false;
  const auto arrays = std::ranges::count_if(call.bindings(), &v1::Binding::has_buffer);
  if (sequence_.kernels.empty()) return arrays <= kMaxFusedArrays;
  const v1::Submission& sequence = sequence_.submission();
  return sequence.steps_size() < kMaxFusedSteps && sequence_.kernels.size() < kMaxFusedKernels &&
         sequence.arguments_size() + arrays <= kMaxFusedArrays &&
         message_bytes_ < kMaxFusedMessageBytes &&
         job.kernels[0].source().api() == sequence_.kernels[0].source().api() &&
         SettingsOf(job.submission()).SerializeAsString() == settings_;
}

bool FusedSequence::OwnsItsBuffers(const PreparedRequest& job, const v1::Call& call) const {
  for (const auto& [name, buffer] : job.kept) {
    // The job's own request has one handle.
    if (buffer.state().weak_from_this().use_count() != 1 + ReadersOf(buffer.state())) return false;
  }
  // A step writes in place, so no later job may need the bytes that were there.
  return std::ranges::none_of(call.bindings(), [&](const v1::Binding& binding) {
    const Buffer* input = InputOf(job, binding);
    const auto value = input != nullptr ? values_.find(&input->state()) : values_.end();
    return binding.written() && value != values_.end() && value->second.is_product &&
           value->second.readers > 1;
  });
}

bool FusedSequence::TryAdd(const ChainLink& link) {
  const PreparedRequest& job = link.job->request;
  if (!link.call || !link.job->abandoned || job.kept.empty() || !link.CanBeStep() ||
      !Fits(job, *link.call) || !OwnsItsBuffers(job, *link.call)) {
    return false;
  }
  if (sequence_.kernels.empty()) Start(job.submission());
  const auto hash_of = [](const Kernel& kernel) -> auto& { return kernel.prepared().hash(); };
  if (std::ranges::count(sequence_.kernels, job.submission().kernel_hash(), hash_of) == 0) {
    sequence_.kernels.push_back(job.kernels[0]);
  }
  AddStep(job, *link.call);
  return true;
}

void FusedSequence::Start(const v1::Submission& first) {
  v1::Submission& sequence = *sequence_.message.add_requests()->mutable_submit();
  sequence = SettingsOf(first);
  settings_ = sequence.SerializeAsString();
  sequence.set_id(RandomId());
  if (first.timeout_seconds() == 0 || first.timeout_seconds() > kFusedTimeoutSeconds) {
    sequence.set_timeout_seconds(kFusedTimeoutSeconds);
  }
  sequence.set_device_timeout_seconds(kFusedDeviceTimeoutSeconds);
  sequence_.needs_holder = true;
}

int FusedSequence::AddArray(v1::Array array) {
  const int position = sequence_.submission().arguments_size();
  bytes_ += array.size_bytes();
  message_bytes_ += array.ByteSizeLong();
  v1::Argument& argument = *sequence_.mutable_submission().add_arguments();
  argument.set_name(ArrayName(position));
  *argument.mutable_array() = std::move(array);
  return position;
}

int FusedSequence::TakeInput(const Buffer& input, const v1::Binding& binding) {
  const auto value = values_.find(&input.state());
  if (value != values_.end() && (value->second.is_product || !binding.written())) {
    return value->second.array;
  }
  // The worker copies an input that is written, so that one gets an array of its own.
  v1::Array array = binding.buffer();
  array.set_pooled(input.id());
  const int position = AddArray(std::move(array));
  sequence_.pooled_inputs.push_back(input);
  sequence_.pooled_arguments.push_back(position);
  if (!binding.written()) values_[&input.state()] = {.array = position};
  return position;
}

int FusedSequence::TakeConstant(const v1::Array& array) {
  const auto [constant, added] = constants_.try_emplace(array.SerializeAsString());
  if (added) constant->second = AddArray(array);
  return constant->second;
}

std::optional<int> FusedSequence::TakeSpare(const v1::Array& zeros) {
  const auto spare = spares_.find(schema::LayoutOf(zeros).SerializeAsString());
  return spare == spares_.end() ? std::nullopt : std::optional(spares_.extract(spare).mapped());
}

void FusedSequence::AddSpare(int array) {
  const v1::Array& described = sequence_.submission().arguments(array).array();
  spares_.emplace(schema::LayoutOf(described).SerializeAsString(), array);
}

void FusedSequence::AddStep(const PreparedRequest& job, const v1::Call& call) {
  v1::Step step;
  step.set_kernel_hash(job.submission().kernel_hash());
  *step.mutable_launch() = job.submission().launch();
  *step.mutable_arguments() = job.submission().arguments();
  // These become spare only after the step, or two of its arguments could get one array.
  std::vector<int> dead;
  for (v1::Argument& argument : *step.mutable_arguments()) {
    const v1::Binding& binding = BindingOf(call, argument);
    if (!binding.has_buffer()) continue;
    if (binding.buffer().has_data()) {
      argument.set_same(ArrayName(TakeConstant(binding.buffer())));
      continue;
    }
    const Buffer* input = InputOf(job, binding);
    const std::optional<int> spare = input == nullptr ? TakeSpare(binding.buffer()) : std::nullopt;
    int array = spare.value_or(0);
    if (!spare) array = input != nullptr ? TakeInput(*input, binding) : AddArray(binding.buffer());
    spare ? argument.set_zeroed(ArrayName(array)) : argument.set_same(ArrayName(array));

    bool is_dead = input == nullptr || binding.written();
    const auto value = input != nullptr ? values_.find(&input->state()) : values_.end();
    if (value != values_.end() && value->second.is_product && --value->second.readers == 0) {
      values_.erase(value);
      is_dead = true;
    }
    BufferState* const product = binding.kept() ? &job.kept.at(binding.name()).state() : nullptr;
    if (product != nullptr && ReadersOf(*product) > 0) {
      values_[product] = {.array = array, .readers = ReadersOf(*product), .is_product = true};
    } else if (is_dead) {
      dead.push_back(array);
    }
  }
  for (const int array : dead) AddSpare(array);
  message_bytes_ += step.ByteSizeLong();
  *sequence_.mutable_submission().add_steps() = std::move(step);
}

PreparedRequest FusedSequence::Finish(std::vector<Product>& products) && {
  for (const auto& [original, value] : values_) {
    if (!value.is_product) continue;
    const std::string name = ArrayName(value.array);
    sequence_.mutable_submission().add_keep(name);
    const Buffer kept(
        std::make_shared<BufferState>(absl::StrCat(sequence_.id(), ":", name), std::nullopt));
    sequence_.kept.emplace(name, kept);
    products.push_back({original, kept});
  }
  return std::move(sequence_);
}

}  // namespace encke::client
