#include "client/internal/direct/direct_job.h"

#include <algorithm>

#include "client/internal/contexts/launch_command.h"
#include "client/internal/direct/job_kinds.h"
#include "client/internal/outputs.h"
#include "proto/buffers.h"
#include "proto/commands.h"

namespace encke::client {
namespace {

constexpr int kMaxLargeArrays = 4;
constexpr uint64_t kMaxLargeBytes = 256 * kMiB;
// A direct job that stalls is given to the broker well within this, which then enforces the limit.
constexpr double kLeastTimeoutSeconds = 3;

bool NeedsBroker(const PreparedRequest& request) {
  if (request.follows()) return true;
  const v1::Submission& job = request.submission();
  const auto is_file = [](const Output& output) {
    return std::holds_alternative<std::filesystem::path>(output.destination);
  };
  return job.staged() || !job.keep().empty() || !request.pooled_inputs.empty() ||
         !job.steps().empty() || !job.variants().empty() || job.has_tuning() || job.rounds() > 1 ||
         !job.swaps().empty() || job.priority() != 0 || job.rdma_only() ||
         (job.timeout_seconds() != 0 && !(job.timeout_seconds() >= kLeastTimeoutSeconds)) ||
         std::ranges::any_of(request.outputs, is_file);
}

// A large array of zeros that nobody reads is simply made on the device.
bool TravelsInFile(const v1::Binding& binding) {
  return binding.buffer().has_buffer() || (schema::IsBulk(binding.buffer()) && binding.returned());
}

}  // namespace

std::optional<DirectJob> DirectJob::Of(const PreparedRequest& request) {
  if (NeedsBroker(request)) return std::nullopt;
  absl::StatusOr<v1::Call> call = BindCall(request.kernels[0], request.submission());
  if (!call.ok() || std::ranges::any_of(call->bindings(), &v1::Binding::has_same_as)) {
    return std::nullopt;
  }
  const auto large_arrays = std::ranges::count_if(call->bindings(), TravelsInFile);
  if (large_arrays > kMaxLargeArrays || call->workload().bytes() > kMaxLargeBytes) {
    return std::nullopt;
  }
  DirectJob job;
  v1::Command::Launch& launch = *job.command_.mutable_launch();
  launch.set_kernel(request.submission().kernel_hash());
  *launch.mutable_call() = *std::move(call);
  job.kind_ = KindOf(launch, request.submission());
  job.has_large_arrays_ = large_arrays > 0;
  return job;
}

absl::StatusOr<HostBytesPtr> DirectJob::FileFor(const v1::Binding& binding,
                                                const PreparedRequest& request, HostMemory& memory,
                                                std::vector<HostBytesPtr>& lent) const {
  const v1::Array& array = binding.buffer();
  if (array.has_buffer()) {
    const transport::Source& source =
        std::ranges::find(request.large_inputs, array.buffer(), &LargeInput::buffer)
            ->array.source();
    // An input that the kernel writes is copied, since the job may have to run again.
    const auto* bytes = std::get_if<std::span<const char>>(&source);
    HostBytesPtr file = bytes != nullptr && !binding.written() ? FindSharedArray(*bytes) : nullptr;
    if (file) return file;
    ENCKE_ASSIGN(file, memory.AllocateInFile(array.size_bytes()));
    ENCKE_TRY(CopySource(source, file->bytes()));
    return file;
  }
  HostBytesPtr file;
  const auto output = std::ranges::find(request.outputs, binding.name(), &Output::name);
  if (output != request.outputs.end() && !request.OverwritesInput()) {
    const auto* into = std::get_if<std::span<char>>(&output->destination);
    if (into != nullptr && into->size() == array.size_bytes()) file = FindSharedArray(*into);
  }
  if (file && std::ranges::count(lent, file) == 0) {
    lent.push_back(file);
  } else {
    ENCKE_ASSIGN(file, memory.AllocateInFile(array.size_bytes()));
  }
  ZeroBytes(file->bytes());
  return file;
}

absl::Status DirectJob::AddTo(CommandLink& link, const PreparedRequest& request, HostMemory& memory,
                              std::vector<HostBytesPtr>& lent) {
  CommandLink::Launch launch;
  for (v1::Binding& binding : *command_.mutable_launch()->mutable_call()->mutable_bindings()) {
    if (TravelsInFile(binding)) {
      ENCKE_ASSIGN(launch.files.emplace_back(), FileFor(binding, request, memory, lent));
      binding.mutable_buffer()->set_buffer(absl::StrCat(files_.size()));
      files_[binding.buffer().buffer()] = launch.files.back();
    } else if (schema::IsReturnedInline(binding)) {
      ++launch.data_count;
      launch.data_bytes += binding.buffer().size_bytes();
    }
  }
  launch.encoded = command_.SerializeAsString();
  link.AddLaunch(std::move(launch));
  return absl::OkStatus();
}

absl::StatusOr<Result> DirectJob::ResultOf(v1::Job job, CommandResult result,
                                           const PreparedRequest& request) {
  auto data = result.data.begin();
  for (v1::Binding& binding : *command_.mutable_launch()->mutable_call()->mutable_bindings()) {
    if (!binding.returned()) continue;
    if (schema::IsReturnedInline(binding)) {
      if (data->size() != binding.buffer().size_bytes()) {
        return absl::DataLossError("the worker returned an output of another size");
      }
      binding.mutable_buffer()->set_data(std::move(*data++));
    }
    v1::Output& output = *job.add_outputs();
    output.set_name(std::move(*binding.mutable_name()));
    output.mutable_array()->Swap(binding.mutable_buffer());
  }
  const auto fetch = [this](const v1::Array& array, const transport::Sink& sink) {
    const std::span<char> from = files_.at(array.buffer())->bytes();
    const std::span<char> to = std::get<std::span<char>>(sink);
    if (from.data() != to.data()) CopyBytes(from, to);
    return absl::OkStatus();
  };
  return WriteOutputs(std::move(job),
                      {.outputs = request.outputs, .all_outputs = true, .fetch = fetch});
}

}  // namespace encke::client
