#include "executor/queued_call.h"

#include <array>
#include <numeric>

#include "base/status.h"
#include "executor/failure.h"

namespace encke::executor {

absl::Status FillWithZeros(Queue& queue, const View& view) {
  // The widest pattern that fits: some runtimes fill one pattern at a time.
  static constexpr std::array<char, 128> kZeros{};
  const size_t width = std::gcd(std::gcd(view.offset, view.size_bytes), kZeros.size());
  return queue.Fill(view, std::span(kZeros).first(width));
}

QueuedCall::QueuedCall(Backend& backend, const v1::Call& call, std::span<HostBuffer> host)
    : backend_(backend), host_(host), buffers_(host.size()) {
  for (size_t position = 0; position < host.size(); ++position) {
    buffers_[position] = {
        .view = {.size_bytes = host[position].bytes.size()},
        .written = call.bindings(static_cast<int>(position)).written() || host[position].copy_back};
  }
}

absl::Status QueuedCall::Enqueue(const Schedule& schedule, Reporter& reporter, bool timed) {
  Queue& queue = backend_.queue();
  ENCKE_ASSIGN(Launcher* const launcher, queue.Prepare(schedule, buffers_, timed));
  for (size_t position = 0; position < host_.size(); ++position) {
    if (!host_[position].bytes.empty()) ENCKE_TRY(CopyIn(position, *launcher));
  }
  const auto launch = [&](size_t step, const Slots& slots) {
    ENCKE_TRY(ZeroBefore(*schedule.steps()[step].call, slots));
    return launcher->Launch(step, slots, buffers_, reporter);
  };
  ENCKE_TRY(schedule.ForEachLaunch(launch));
  for (size_t position = 0; position < host_.size(); ++position) {
    HostBuffer& host = host_[position];
    if (!host.copy_back || host.bytes.empty()) continue;
    ENCKE_TRY(queue.Read(buffers_[position].view, host.bytes));
    host.overwritten = true;
  }
  return absl::OkStatus();
}

absl::Status QueuedCall::ZeroBefore(const v1::Call& step, const Slots& slots) {
  for (int position = 0; position < step.bindings_size(); ++position) {
    const std::optional<uint32_t> slot = slots[position];
    if (!step.bindings(position).zeroed() || !slot) continue;
    const auto& [view, written] = buffers_[*slot];
    if (!written) return LaunchRefused("only a buffer that is written can be zeroed");
    if (view.size_bytes > 0) ENCKE_TRY(FillWithZeros(backend_.queue(), view));
  }
  return absl::OkStatus();
}

absl::Status QueuedCall::CopyIn(uint32_t slot, Launcher& launcher) {
  HostBuffer& host = host_[slot];
  View& view = buffers_[slot].view;
  if (host.block) {
    view.memory = host.block;
    return absl::OkStatus();
  }
  if (backend_.shares_host_memory()) {
    ENCKE_ASSIGN(view.memory,
                 backend_.Wrap(host.bytes, host.read_only ? Writers::kNobody : Writers::kKernels));
    return absl::OkStatus();
  }
  // A later job may write what stays on the device.
  const Writers writers = host.read_only && !host.retain ? Writers::kNobody : Writers::kAnyCommand;
  ENCKE_ASSIGN(view.memory, backend_.Allocate(view.size_bytes, writers));
  launcher.Introduce(slot, view);
  if (host.retain) host.block = view.memory;
  if (host.zeros) return FillWithZeros(backend_.queue(), view);
  uploaded_bytes_ += view.size_bytes;
  return backend_.queue().Write(view, host.bytes);
}

}  // namespace encke::executor
