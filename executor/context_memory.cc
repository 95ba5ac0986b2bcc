#include "executor/context_memory.h"

#include "base/status.h"
#include "executor/failure.h"
#include "executor/queued_call.h"

namespace encke::executor {

absl::Status ContextMemory::Allocate(uint64_t number, uint64_t size_bytes) {
  if (size_bytes == 0 || size_bytes > backend_.memory_bytes()) {
    return LaunchRefused("an array of ", size_bytes, " bytes does not fit this device, which has ",
                         backend_.memory_bytes());
  }
  if (arrays_.try_emplace(number, Array{size_bytes}).second) return absl::OkStatus();
  return LaunchRefused("array ", number, " is allocated twice");
}

absl::Status ContextMemory::Free(uint64_t number) {
  auto freed = arrays_.extract(number);
  if (freed.empty()) return LaunchRefused("there is no array ", number, " to free");
  Array& array = freed.mapped();
  if (array.device && !backend_.shares_host_memory()) resident_bytes_ -= array.size_bytes;
  Retire(array.host);
  return absl::OkStatus();
}

void ContextMemory::Retire(std::optional<GuardedPages>& host) {
  if (host) retired_.push_back(*std::move(host));
  host.reset();
}

absl::StatusOr<std::vector<View>> ContextMemory::Pin(
    std::span<const v1::MemoryRange* const> ranges) {
  ++pins_;
  for (const v1::MemoryRange* range : ranges) {
    const auto found = arrays_.find(range->memory());
    if (found == arrays_.end()) return LaunchRefused("there is no array ", range->memory());
    Array& array = found->second;
    if (range->size_bytes() == 0 || range->size_bytes() > array.size_bytes ||
        range->offset() > array.size_bytes - range->size_bytes()) {
      return LaunchRefused(range->size_bytes(), " bytes from ", range->offset(),
                           " are not part of an array of ", array.size_bytes);
    }
    array.last_pin = pins_;
  }
  std::vector<View> views;
  views.reserve(ranges.size());
  for (const v1::MemoryRange* range : ranges) {
    Array& array = arrays_.at(range->memory());
    if (!array.device) ENCKE_TRY(MoveToDevice(array));
    views.push_back({array.device, range->offset(), range->size_bytes()});
  }
  return views;
}

absl::Status ContextMemory::MoveToDevice(Array& array) {
  if (backend_.shares_host_memory()) {
    ENCKE_ASSIGN(GuardedPages pages, GuardedPages::Map(array.size_bytes));
    ENCKE_ASSIGN(array.device, backend_.Wrap(pages.Last(array.size_bytes), Writers::kAnyCommand));
    array.host.emplace(std::move(pages));
    return absl::OkStatus();
  }
  // Some runtimes report a lack of memory only when it is too late, so make room beforehand.
  for (bool spilled = true; spilled && resident_bytes_ + array.size_bytes > capacity_bytes_;) {
    ENCKE_ASSIGN(spilled, SpillIdlest());
  }
  absl::StatusOr<MemoryPtr> allocated = backend_.Allocate(array.size_bytes, Writers::kAnyCommand);
  for (bool may_help = true; !allocated.ok() && may_help;) {
    // The queue may still hold arrays that have been freed.
    ENCKE_TRY(backend_.queue().Wait());
    ENCKE_ASSIGN(may_help, SpillIdlest());
    allocated = backend_.Allocate(array.size_bytes, Writers::kAnyCommand);
  }
  ENCKE_ASSIGN(array.device, std::move(allocated));
  resident_bytes_ += array.size_bytes;
  const View whole{array.device, 0, array.size_bytes};
  if (!array.host) return FillWithZeros(backend_.queue(), whole);
  const std::span<const char> bytes = array.host->Last(array.size_bytes);
  Retire(array.host);
  return backend_.queue().Write(whole, bytes);
}

absl::StatusOr<bool> ContextMemory::SpillIdlest() {
  Array* idlest = nullptr;
  for (auto& [number, array] : arrays_) {
    if (!array.device || array.last_pin == pins_) continue;
    if (idlest == nullptr || array.last_pin < idlest->last_pin) idlest = &array;
  }
  if (idlest == nullptr) return false;
  ENCKE_TRY(Spill(*idlest));
  return true;
}

absl::Status ContextMemory::Spill(Array& array) {
  ENCKE_ASSIGN(GuardedPages pages, GuardedPages::Map(array.size_bytes));
  Queue& queue = backend_.queue();
  absl::Status read = queue.Read({array.device, 0, array.size_bytes}, pages.Last(array.size_bytes));
  read.Update(queue.Wait());
  ENCKE_TRY(read);
  ReleaseRetired();
  array.host.emplace(std::move(pages));
  array.device = nullptr;
  resident_bytes_ -= array.size_bytes;
  return absl::OkStatus();
}

absl::Status ContextMemory::SpillAll() {
  if (backend_.shares_host_memory()) return absl::OkStatus();
  for (auto& [number, array] : arrays_) {
    if (array.device) ENCKE_TRY(Spill(array));
  }
  backend_.ReleaseSpareMemory();
  return absl::OkStatus();
}

}  // namespace encke::executor
