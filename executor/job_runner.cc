#include "executor/job_runner.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "executor/failure.h"
#include "executor/queued_call.h"
#include "proto/commands.h"

namespace encke::executor {
namespace {

// Done must fit in a frame.
constexpr uint64_t kMaxReturnedBytes = 63 * kMiB;

absl::Status CheckReturnedSize(const v1::Call& call, std::span<const HostBuffer> buffers) {
  uint64_t total_bytes = 0;
  for (int position = 0; position < call.bindings_size(); ++position) {
    if (!schema::IsReturnedInline(call.bindings(position))) continue;
    total_bytes += buffers[position].bytes.size();
  }
  if (total_bytes <= kMaxReturnedBytes) return absl::OkStatus();
  return LaunchRefused("the inline results come to ", FormatBytes(total_bytes), "; the limit is ",
                       FormatBytes(kMaxReturnedBytes));
}

}  // namespace

absl::Status JobRunner::Run(const internal::Execute& execute, std::span<Kernel* const> kernels,
                            std::span<const Fd> files, Reporter& reporter, internal::Done& done) {
  const v1::Call& call = execute.call();
  const absl::Time start = Now();
  ENCKE_ASSIGN(std::vector<HostBuffer> buffers, staging_.Stage(call, files));
  const double staging_seconds = SecondsSince(start);
  for (const uint32_t position : execute.zeroed()) {
    if (position < buffers.size()) buffers[position].zeros = true;
  }
  ENCKE_TRY(CheckReturnedSize(call, buffers));
  ENCKE_ASSIGN(const Schedule schedule, Schedule::Of(call, kernels));
  residents_.Assign(execute, buffers);
  for (const HostBuffer& buffer : buffers) {
    if (!buffer.only_on_device || buffer.block) continue;
    return Failed(v1::Failure::TRANSFER, "an input that came by GPUDirect has left the device");
  }
  absl::Status status = RunOnce(call, schedule, buffers, reporter, done);
  const auto is_on_host = [](const HostBuffer& it) {
    return !it.overwritten && !it.only_on_device;
  };
  if (!status.ok() && std::ranges::all_of(buffers, is_on_host) && MakeRoom(status)) {
    for (HostBuffer& buffer : buffers) buffer.block.reset();
    status = RunOnce(call, schedule, buffers, reporter, done);
  }
  ENCKE_TRY(status);
  residents_.Keep(execute, buffers);
  done.set_transfer_seconds(done.transfer_seconds() + staging_seconds);
  for (int position = 0; position < call.bindings_size(); ++position) {
    if (!schema::IsReturnedInline(call.bindings(position))) continue;
    const std::span<char> bytes = buffers[position].bytes;
    done.add_buffers()->assign(bytes.data(), bytes.size());
  }
  return absl::OkStatus();
}

absl::Status JobRunner::RunOnce(const v1::Call& call, const Schedule& schedule,
                                std::span<HostBuffer> buffers, Reporter& reporter,
                                internal::Done& done) {
  QueuedCall queued(backend_, call, buffers);
  const absl::Status enqueued = queued.Enqueue(schedule, reporter, /*timed=*/false);
  const absl::StatusOr<RunTimes> times = backend_.queue().Finish();
  // A kernel's fault is the cause of any later command's error, and the better explanation.
  if (!times.ok() && ToFailure(times.status()).kind() == v1::Failure::CRASH) return times.status();
  ENCKE_TRY(enqueued);
  ENCKE_TRY(times.status());
  done.set_build_seconds(done.build_seconds() + times->build_seconds);
  done.set_run_seconds(times->run_seconds);
  done.set_transfer_seconds(times->transfer_seconds);
  done.set_tuned_local_size(times->tuned_local_size);
  done.set_uploaded_bytes(queued.uploaded_bytes());
  return absl::OkStatus();
}

void JobRunner::FreeDevice() {
  residents_.ForgetAll();
  backend_.ReleaseSpareMemory();
}

bool JobRunner::MakeRoom(const absl::Status& error) {
  if (residents_.size_bytes() == 0 || ToFailure(error).kind() != v1::Failure::LAUNCH) return false;
  FreeDevice();
  return true;
}

}  // namespace encke::executor
