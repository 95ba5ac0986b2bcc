#include "executor/staging.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "base/units.h"
#include "executor/failure.h"
#include "executor/geometry.h"

namespace encke::executor {
namespace {

// Wider than a page, to catch an overrun by whole rows. It costs only address space.
constexpr uint64_t kGuardBytes = kMiB;
// The alignment of OpenCL's widest type, double16.
constexpr uint64_t kAlignmentBytes = 128;
constexpr uint64_t kMaxSpareBytes = 256 * kMiB;
constexpr size_t kMaxSpareRegions = 32;
// Beyond any address space, and far from overflow when rounded up.
constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 60;

uint64_t WholePages(uint64_t bytes) { return RoundUp(bytes, getpagesize()); }

absl::Status CannotMap(uint64_t size_bytes) {
  return LaunchRefused(SystemError("cannot map ", FormatBytes(size_bytes)).message());
}

}  // namespace

Staging::Region::~Region() { munmap(reservation_, key_.size_bytes + 2 * kGuardBytes); }

std::span<char> Staging::Region::pages() const {
  return {reservation_ + kGuardBytes, key_.size_bytes};
}

absl::StatusOr<std::vector<HostBuffer>> Staging::Stage(const v1::Call& call,
                                                       std::span<const Fd> files) {
  std::vector<HostBuffer> buffers(call.bindings_size());
  for (int position = 0; position < call.bindings_size(); ++position) {
    const v1::Binding& binding = call.bindings(position);
    const auto refused = [&](absl::string_view why) {
      return LaunchRefused(ArgumentLabel(position, binding.name()), ": ", why);
    };
    if (binding.value_case() == v1::Binding::VALUE_NOT_SET) return refused("it has no value");
    if (binding.has_same_as() &&
        (binding.same_as() >= buffers.size() || !call.bindings(binding.same_as()).has_buffer())) {
      return refused("it is an alias of something that is not a buffer");
    }
    if (!binding.has_buffer()) continue;
    if (binding.buffer().size_bytes() > kMaxBufferBytes) return refused("no memory is so large");
    const bool attached = binding.buffer().has_buffer();
    if (attached && files.empty()) return refused("its memory file was not attached");
    const auto buffer = attached ? StageFile(binding, files.front()) : StageInline(binding);
    if (!buffer.ok()) return refused(buffer.status().message());
    if (attached) files = files.subspan(1);
    buffers[position] = *buffer;
  }
  return buffers;
}

absl::StatusOr<HostBuffer> Staging::StageInline(const v1::Binding& binding) {
  const v1::Array& array = binding.buffer();
  const uint64_t size_bytes = array.has_data() ? array.data().size() : array.size_bytes();
  if (size_bytes == 0) return HostBuffer{};
  const Key key{.size_bytes = WholePages(size_bytes)};
  const bool reused = Reuse(key);
  if (!reused) ENCKE_TRY(Map(key, Fd()));
  // The buffer ends as close to the guard as alignment allows.
  const std::span<char> bytes =
      in_use_.front().pages().last(RoundUp(size_bytes, kAlignmentBytes)).first(size_bytes);
  if (array.has_data()) {
    std::ranges::copy(array.data(), bytes.data());
  } else if (reused) {
    std::fill_n(bytes.data(), bytes.size(), '\0');
  }
  return HostBuffer{.bytes = bytes, .zeros = !array.has_data(), .copy_back = binding.returned()};
}

absl::StatusOr<HostBuffer> Staging::StageFile(const v1::Binding& binding, const Fd& file) {
  const uint64_t size_bytes = binding.buffer().size_bytes();
  if (size_bytes == 0) return HostBuffer{};
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return SystemError("cannot examine its memory file");
  if (static_cast<uint64_t>(info.st_size) < size_bytes) {
    return Invalid("its memory file has ", info.st_size, " of ", size_bytes, " bytes");
  }
  const Key key{.size_bytes = WholePages(size_bytes),
                .file = std::pair(info.st_dev, info.st_ino),
                .writable = binding.written()};
  if (!Reuse(key)) ENCKE_TRY(Map(key, file));
  return HostBuffer{.bytes = in_use_.front().pages().first(size_bytes),
                    .read_only = !binding.written(),
                    .copy_back = binding.written() && binding.returned()};
}

bool Staging::Reuse(const Key& key) {
  const auto found = std::ranges::find(spare_, key, &Region::key);
  if (found == spare_.end()) return false;
  in_use_.splice(in_use_.begin(), spare_, found);
  return true;
}

absl::Status Staging::Map(const Key& key, const Fd& file) {
  void* reservation = mmap(nullptr, key.size_bytes + 2 * kGuardBytes, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reservation == MAP_FAILED) return CannotMap(key.size_bytes);
  const std::span<char> pages = in_use_.emplace_front(key, static_cast<char*>(reservation)).pages();
  // Filling in the page table at once is several times quicker than a fault for each page. It is
  // not done for the largest files, of which a kernel may touch little.
  const int populate = key.size_bytes <= kGiB ? MAP_POPULATE : 0;
  if (mmap(pages.data(), pages.size(), key.writable ? PROT_READ | PROT_WRITE : PROT_READ,
           MAP_FIXED | (file ? MAP_SHARED | populate : MAP_PRIVATE | MAP_ANONYMOUS), file.get(),
           0) == MAP_FAILED) {
    absl::Status error = CannotMap(key.size_bytes);
    in_use_.pop_front();
    return error;
  }
  return absl::OkStatus();
}

void Staging::Recycle() {
  spare_.splice(spare_.begin(), in_use_);
  uint64_t kept_bytes = 0;
  size_t kept = 0;
  for (auto region = spare_.begin(); region != spare_.end();) {
    if (kept == kMaxSpareRegions || kept_bytes + region->key().size_bytes > kMaxSpareBytes) {
      region = spare_.erase(region);
    } else {
      kept_bytes += region->key().size_bytes;
      ++kept;
      ++region;
    }
  }
}

}  // namespace encke::executor
