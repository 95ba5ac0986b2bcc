#include "worker/contexts/slicer.h"

#include <algorithm>

#include "base/saturating.h"
#include "base/status.h"
#include "proto/commands.h"

namespace encke::worker {
namespace {

constexpr int kMaxKernelsInSlice = 16;
// Rough figures suffice, since they only decide where to cut.
constexpr double kCommandSeconds = 2e-6;
constexpr double kCopiedBytesPerSecond = 5e9;

double CopySeconds(const v1::Command& command) {
  const auto bytes = [](const v1::MemoryRange& range) {
    return static_cast<double>(range.size_bytes());
  };
  return (bytes(command.write().range()) + bytes(command.read().range()) +
          bytes(command.copy().to()) + bytes(command.copy_rectangle().to().range()) +
          bytes(command.fill().range())) /
         kCopiedBytesPerSecond;
}

}  // namespace

size_t FilesOf(const v1::Command& command) {
  const auto is_file = [](const v1::Binding& binding) { return binding.buffer().has_buffer(); };
  if (command.write().has_file() || command.read().has_file()) return 1;
  return std::ranges::count_if(command.launch().call().bindings(), is_file);
}

uint64_t TemporaryBytes(const v1::Command& command) {
  uint64_t bytes = 0;
  for (const v1::Binding& binding : command.launch().call().bindings()) {
    if (!binding.buffer().has_pooled()) bytes = SaturatingAdd(bytes, binding.buffer().size_bytes());
  }
  return bytes;
}

void Slicer::Cut(v1::CommandBatch& batch, int& next, double seconds,
                 internal::Execute& slice) const {
  auto& commands = *slice.mutable_commands()->mutable_commands();
  commands.Clear();
  slice.clear_kernels();
  bool has_untimed = false;
  double launch_seconds = 0;
  double launches = 0;
  slice.clear_launches_ahead();
  for (; next < batch.commands_size(); ++next) {
    v1::Command& command = *batch.mutable_commands(next);
    double cost = kCommandSeconds;
    if (command.has_launch()) {
      const v1::Command::Launch& launch = command.launch();
      const std::optional<double> timed =
          batch.single_step() ? std::nullopt : times_.Find(schema::LaunchTimes::KeyOf(launch));
      cost += timed.value_or(0);
      const bool is_new = std::ranges::count(slice.kernels(), launch.kernel()) == 0;
      if (!slice.kernels().empty() && (has_untimed || !timed || cost > seconds ||
                                       (is_new && slice.kernels_size() == kMaxKernelsInSlice))) {
        return;
      }
      has_untimed = !timed;
      launch_seconds += cost;
      if (++launches > 1 && launch_seconds > 2 * schema::kTurnSeconds) {
        const double in_turn = launches * schema::kTurnSeconds / launch_seconds;
        slice.set_launches_ahead(static_cast<uint32_t>(std::max(1.0, in_turn)));
      }
      if (is_new) slice.add_kernels(launch.kernel());
    } else if (command.has_build()) {
      if (!slice.kernels().empty()) return;
      has_untimed = true;
      slice.add_kernels(command.build());
    } else {
      cost += CopySeconds(command);
      // Small commands join the slice in any case, since another turn would cost more.
      if (!commands.empty() && cost > std::max(seconds, 50 * kCommandSeconds)) return;
    }
    seconds -= cost;
    commands.Add()->Swap(&command);
  }
}

absl::Status Slicer::Account(const v1::Command& command) {
  if (command.has_free()) {
    if (const auto freed = arrays_.extract(command.free())) bytes_ -= freed.mapped();
  }
  if (!command.has_allocate()) return absl::OkStatus();
  const v1::MemoryRange& array = command.allocate();
  if (arrays_.size() == schema::kMaxArraysInContext ||
      array.size_bytes() > schema::kMaxArrayBytes ||
      !arrays_.try_emplace(array.memory(), array.size_bytes()).second) {
    return Invalid("a context has at most ", schema::kMaxArraysInContext,
                   " arrays, each with a number of its own and of a size that a device could have");
  }
  bytes_ += array.size_bytes();
  return absl::OkStatus();
}

void Slicer::NoteTimes(const internal::Execute& slice, const v1::Completion& completion,
                       absl::FunctionRef<void(const v1::Command::Launch&, double)> on_launch) {
  int position = 0;
  for (const v1::Command& command : slice.commands().commands()) {
    if (position == completion.launch_starts_size()) return;
    if (!command.has_launch()) continue;
    const double seconds = schema::LaunchSeconds(completion, position++);
    times_.Note(schema::LaunchTimes::KeyOf(command.launch()), seconds);
    on_launch(command.launch(), seconds);
  }
}

}  // namespace encke::worker
