#include "executor/command_runner.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "base/bytes.h"
#include "base/status.h"
#include "executor/failure.h"
#include "executor/queued_call.h"
#include "proto/commands.h"

namespace encke::executor {

absl::Status CommandRunner::Run(internal::Done& done) {
  absl::Status refused;
  int queued = 0;
  int data_count = 0;
  if (execute_.launches_ahead() > 0) {
    ENCKE_ASSIGN(wanted_, parts_.staging.MapNextFile(files_, 1, /*writable=*/false));
  }
  for (const v1::Command& command : execute_.commands().commands()) {
    if (command.has_launch() && ShouldYield()) break;
    refused = Enqueue(command);
    if (!refused.ok()) break;
    ++queued;
    data_count = completion_.data_size();
  }
  if (refused.ok() && execute_.spill()) refused = parts_.memory.SpillAll();
  const absl::StatusOr<RunTimes> times = queue_.Finish();
  parts_.memory.ReleaseRetired();
  // A kernel's fault may surface at any later command, as any error. That command is not the cause,
  // and does not show which have ended.
  if (!times.ok() && ToFailure(times.status()).kind() == v1::Failure::CRASH) return times.status();
  if (!refused.ok() && ToFailure(refused).kind() != v1::Failure::LAUNCH) return refused;
  ENCKE_TRY(times.status());
  for (const auto& [from, to] : returned_) CopyBytesTo(from, to.data());
  completion_.set_commands(queued);
  completion_.mutable_data()->DeleteSubrange(data_count, completion_.data_size() - data_count);
  for (const auto& [start_ns, end_ns] : times->launches) {
    completion_.add_launch_starts(start_ns);
    completion_.add_launch_ends(end_ns);
  }
  done.set_build_seconds(done.build_seconds() + times->build_seconds);
  done.set_run_seconds(times->run_seconds);
  done.set_uploaded_bytes(uploaded_bytes_);
  *done.mutable_completion() = std::move(completion_);
  return refused;
}

bool CommandRunner::ShouldYield() {
  const uint32_t ahead = execute_.launches_ahead();
  const uint32_t earlier = launches_++;
  if (ahead == 0 || earlier == 0 || earlier % ahead != 0) return false;
  queue_.WaitForAllBut(ahead);
  return std::atomic_ref(wanted_[0]).load() != 0;
}

absl::Status CommandRunner::Enqueue(const v1::Command& command) {
  switch (command.kind_case()) {
    case v1::Command::kAllocate:
      return parts_.memory.Allocate(command.allocate().memory(), command.allocate().size_bytes());
    case v1::Command::kFree:
      return parts_.memory.Free(command.free());
    case v1::Command::kWrite:
      return Write(command.write());
    case v1::Command::kRead:
      return Read(command.read());
    case v1::Command::kCopy:
      return Copy(command.copy());
    case v1::Command::kFill:
      return Fill(command.fill());
    case v1::Command::kLaunch:
      return Launch(command.launch());
    case v1::Command::kCopyRectangle:
      return CopyRectangle(command.copy_rectangle());
    case v1::Command::kBuild:
      return Describe(command.build());
    case v1::Command::KIND_NOT_SET:
      break;
  }
  return LaunchRefused("the worker does not know this command; upgrade it");
}

absl::StatusOr<View> CommandRunner::Pin(const v1::MemoryRange& range) {
  ENCKE_ASSIGN(std::vector<View> views, parts_.memory.Pin(std::array{&range}));
  return std::move(views[0]);
}

absl::StatusOr<std::span<char>> CommandRunner::AddData(uint64_t size_bytes) {
  if (size_bytes > schema::kMaxCompletionDataBytes - data_bytes_) {
    return LaunchRefused("a batch may read at most ", FormatBytes(schema::kMaxCompletionDataBytes),
                         " inline");
  }
  data_bytes_ += size_bytes;
  std::string& data = *completion_.add_data();
  data.resize(size_bytes);
  return std::span(data);
}

absl::Status CommandRunner::Write(const v1::Command::Move& write) {
  ENCKE_ASSIGN(const View to, Pin(write.range()));
  std::span<const char> bytes = write.data();
  if (write.has_file()) {
    ENCKE_ASSIGN(bytes, parts_.staging.MapNextFile(files_, to.size_bytes, /*writable=*/false));
  }
  if (bytes.size() == to.size_bytes) return queue_.Write(to, bytes);
  return LaunchRefused("a write of ", to.size_bytes, " bytes came with ", bytes.size());
}

absl::Status CommandRunner::Read(const v1::Command::Move& read) {
  ENCKE_ASSIGN(const View from, Pin(read.range()));
  ENCKE_ASSIGN(const std::span<char> bytes,
               read.has_file() ? parts_.staging.MapNextFile(files_, from.size_bytes, true)
                               : AddData(from.size_bytes));
  return queue_.Read(from, bytes);
}

absl::Status CommandRunner::Copy(const v1::Command::Copy& copy) {
  ENCKE_ASSIGN(const auto views, parts_.memory.Pin(std::array{&copy.from(), &copy.to()}));
  if (views[0].size_bytes != views[1].size_bytes || schema::Overlap(copy.from(), copy.to())) {
    return LaunchRefused("a copy needs two ranges of one size that do not overlap");
  }
  return queue_.Copy(views[0], views[1]);
}

absl::Status CommandRunner::CopyRectangle(const v1::Command::CopyRectangle& copy) {
  ENCKE_ASSIGN(const auto views,
               parts_.memory.Pin(std::array{&copy.from().range(), &copy.to().range()}));
  if (schema::IsValid(copy)) return queue_.CopyRectangle(views[0], views[1], copy);
  return LaunchRefused("a rectangle must span each of its two ranges");
}

Kernel* CommandRunner::KernelNamed(const std::string& name) const {
  const size_t position = std::ranges::find(execute_.kernels(), name) - execute_.kernels().begin();
  return position < kernels_.size() ? kernels_[position] : nullptr;
}

absl::Status CommandRunner::Describe(const std::string& program) {
  const Kernel* built = KernelNamed(program);
  if (built == nullptr || built->description() == nullptr) {
    return LaunchRefused("a build is of a whole program or of a compiled object");
  }
  const std::string description = built->description()->SerializeAsString();
  ENCKE_ASSIGN(const std::span<char> place, AddData(description.size()));
  CopyBytesTo(description, place.data());
  return absl::OkStatus();
}

absl::Status CommandRunner::Fill(const v1::Command::Fill& fill) {
  ENCKE_ASSIGN(const View to, Pin(fill.range()));
  if (!schema::PatternFits(fill.pattern().size(), fill.range())) {
    return LaunchRefused("a pattern of ", fill.pattern().size(), " bytes cannot fill this range");
  }
  return queue_.Fill(to, fill.pattern());
}

absl::Status CommandRunner::Launch(const v1::Command::Launch& launch) {
  const v1::Call& call = launch.call();
  Kernel* const kernel = KernelNamed(launch.kernel());
  if (kernel == nullptr || !call.steps().empty() || call.rounds() > 1) {
    return LaunchRefused("a command launches one known kernel, once");
  }
  if (launch.refuse_variables() && kernel->has_variables()) {
    return LaunchRefused("the kernel has __device__ variables, which a context does not keep; ",
                         "give its source too if it only reads them, or else pass them as arrays");
  }
  ENCKE_ASSIGN(std::vector<HostBuffer> host, parts_.staging.Stage(call, files_));
  ENCKE_ASSIGN(const Schedule schedule, Schedule::Of(call, {&kernel, 1}));
  ENCKE_ASSIGN(std::vector<View> views,
               parts_.memory.Pin({launch.ranges().data(), size_t{0} + launch.ranges_size()}));
  QueuedCall queued(parts_.backend, call, host);
  auto view = views.begin();
  for (int position = 0; position < call.bindings_size(); ++position) {
    const v1::Binding& binding = call.bindings(position);
    if (binding.buffer().has_pooled()) {
      if (view == views.end()) return LaunchRefused("a launch has too few ranges");
      queued.Bind(position, std::move(*view++));
    } else if (schema::IsReturnedInline(binding)) {
      ENCKE_ASSIGN(const std::span<char> place, AddData(host[position].bytes.size()));
      returned_.emplace_back(host[position].bytes, place);
    }
  }
  ENCKE_TRY(queued.Enqueue(schedule, parts_.reporter, /*timed=*/true));
  uploaded_bytes_ += queued.uploaded_bytes();
  return absl::OkStatus();
}

}  // namespace encke::executor
