#include "worker/run/input_preloader.h"

#include <array>

#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "worker/executors/device_checksums.h"

namespace encke::worker {
namespace {

using transport::kBlockBytes;

constexpr absl::Duration kBeginTimeout = absl::Minutes(1);
constexpr absl::Duration kDirectSuspension = absl::Minutes(10);
constexpr uint64_t kBytesPerStep = 8 * kMiB;

// Tells the executor of the blocks that have reached the host's memory.
class ArrivedBlocks {
 public:
  ArrivedBlocks(ExecutorProcess& executor, uint64_t size_bytes)
      : executor_(executor), size_bytes_(size_bytes) {}

  void Add(uint64_t block, bool on_device) {
    any_on_device_ |= on_device;
    if (on_device) return;
    const uint64_t offset = block * kBlockBytes;
    auto& ranges = *step_.mutable_preload()->mutable_arrived();
    if (ranges.empty() || ranges.rbegin()->offset() + ranges.rbegin()->size_bytes() != offset) {
      ranges.Add()->set_offset(offset);
    }
    internal::Preload::Range& last = *ranges.rbegin();
    last.set_size_bytes(last.size_bytes() + std::min(kBlockBytes, size_bytes_ - offset));
    if (++blocks_ % (kBytesPerStep / kBlockBytes) == 0) executor_.Tell(std::exchange(step_, {}));
  }

  void End(bool whole) {
    step_.mutable_preload()->set_keep(whole);
    executor_.Tell(step_);
  }

  bool any_on_device() const { return any_on_device_; }

 private:
  ExecutorProcess& executor_;
  const uint64_t size_bytes_;
  internal::Execute step_;
  uint64_t blocks_ = 0;
  bool any_on_device_ = false;
};

internal::Preload::Answer BeginPreload(ExecutorProcess& executor, const InputPreloader::Job& job,
                                       bool direct) {
  const uint64_t size_bytes = job.region.bytes().size();
  internal::Execute message;
  internal::Preload::Begin& begin = *message.mutable_preload()->mutable_begin();
  begin.set_name(job.array.buffer());
  begin.set_size_bytes(size_bytes);
  if (direct) begin.set_exported_bytes(size_bytes / kBlockBytes * kBlockBytes);
  const std::array files = {job.region.fd()};
  return executor.Execute(job.task, {message, files, kBeginTimeout}).done.preload();
}

// The last block always comes through the host if it is short.
absl::Status VerifyOnDevice(ExecutorProcess& executor, const InputPreloader::Job& job) {
  ENCKE_ASSIGN(std::vector<uint64_t> checksums,
               ChecksumsOnDevice(executor, job.task, job.array.buffer(), job.region));
  const std::span rest = job.region.bytes().subspan(checksums.size() * kBlockBytes);
  if (!rest.empty()) checksums.push_back(Checksum(rest));
  if (transport::ChecksumOfBlocks(checksums) == job.array.checksum()) return absl::OkStatus();
  return absl::DataLossError("a buffer reached the device with the wrong checksum");
}

}  // namespace

absl::StatusOr<v1::Arrival::DeviceCopy> InputPreloader::Fetch(const Job& job,
                                                              const InputGatherer::Get& get) {
  const auto through_host = [&]() -> absl::StatusOr<v1::Arrival::DeviceCopy> {
    ENCKE_TRY(get({}));
    return v1::Arrival::DEVICE_COPY_UNSPECIFIED;
  };
  ExecutorProcess* const executor = executors_.Acquire(job.executor).value_or(nullptr);
  if (executor == nullptr) return through_host();
  const bool direct = Now() >= direct_from_ && job.executor.first == v1::API_CUDA &&
                      !job.needs_host_copy && !job.array.checksum().empty();
  const internal::Preload::Answer answer = BeginPreload(*executor, job, direct);
  if (direct && answer.already_resident()) return v1::Arrival::DIRECT;
  if (executor->needs_replacing()) {
    executors_.Stop(job.executor);
    return through_host();
  }
  if (!answer.begun()) return through_host();

  const Fd dma_buf = answer.has_dma_buf() ? executor->CopyDescriptor(answer.dma_buf()) : Fd();
  if (direct && !dma_buf) {
    SuspendDirect(answer.has_dma_buf() ? "the system refuses pidfd_getfd"
                                       : "the driver exports no dma-buf for this GPU");
  }
  ArrivedBlocks blocks(*executor, job.region.bytes().size());
  absl::Status status =
      get({direct ? dma_buf.get() : -1, std::bind_front(&ArrivedBlocks::Add, &blocks)});
  blocks.End(status.ok());
  ENCKE_TRY(status);
  if (!blocks.any_on_device()) return v1::Arrival::OVERLAPPED;
  status = VerifyOnDevice(*executor, job);
  if (status.ok()) return v1::Arrival::DIRECT;
  // The executor has the wrong bytes under the buffer's name, and must not serve another job.
  executors_.Stop(job.executor);
  if (!job.task.recalled()) SuspendDirect(status.message());
  return through_host();
}

void InputPreloader::SuspendDirect(absl::string_view why) {
  direct_from_ = After(kDirectSuspension);
  Log("GPUDirect is suspended for ", absl::FormatDuration(kDirectSuspension), ": ", why);
}

}  // namespace encke::worker
