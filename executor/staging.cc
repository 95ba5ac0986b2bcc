#include "executor/staging.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/status.h"
#include "base/units.h"
#include "executor/failure.h"

namespace encke::executor {
namespace {

constexpr uint64_t kMaxSpareBytes = 256 * kMiB;
// Enough for the buffers of a batch of short jobs.
constexpr size_t kMaxSpareRegions = 256;
// Beyond any address space, and far from overflow when rounded up.
constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 60;

}  // namespace

absl::StatusOr<std::vector<HostBuffer>> Staging::Stage(const v1::Call& call,
                                                       std::span<const Fd>& files) {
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
    if (!binding.has_buffer() || binding.buffer().has_pooled()) continue;
    if (binding.buffer().size_bytes() > kMaxBufferBytes) return refused("no memory is so large");
    const auto buffer =
        binding.buffer().has_buffer() ? StageFile(binding, files) : StageInline(binding);
    if (!buffer.ok()) return refused(buffer.status().message());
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
  const std::span<char> bytes = in_use_.front().pages.Last(size_bytes);
  if (array.has_data()) {
    CopyBytesTo(array.data(), bytes.data());
  } else if (reused) {
    std::fill_n(bytes.data(), bytes.size(), '\0');
  }
  return HostBuffer{.bytes = bytes, .zeros = !array.has_data(), .copy_back = binding.returned()};
}

absl::StatusOr<HostBuffer> Staging::StageFile(const v1::Binding& binding,
                                              std::span<const Fd>& files) {
  ENCKE_ASSIGN(const std::span<char> bytes,
               MapNextFile(files, binding.buffer().size_bytes(), binding.written()));
  return HostBuffer{.bytes = bytes,
                    .read_only = !binding.written(),
                    .copy_back = binding.written() && binding.returned()};
}

absl::StatusOr<std::span<char>> Staging::MapNextFile(std::span<const Fd>& files,
                                                     uint64_t size_bytes, bool writable) {
  if (files.empty()) return LaunchRefused("its memory file was not attached");
  const Fd& file = files.front();
  files = files.subspan(1);
  if (size_bytes == 0) return std::span<char>();
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return SystemError("cannot examine its memory file");
  if (static_cast<uint64_t>(info.st_size) < size_bytes) {
    return LaunchRefused("its memory file has ", info.st_size, " of ", size_bytes, " bytes");
  }
  const Key key{WholePages(size_bytes), std::pair(info.st_dev, info.st_ino), writable};
  if (!Reuse(key)) ENCKE_TRY(Map(key, file));
  return in_use_.front().pages.pages().first(size_bytes);
}

bool Staging::Reuse(const Key& key) {
  const auto found = std::ranges::find(spare_, key, &Region::key);
  if (found == spare_.end()) return false;
  in_use_.splice(in_use_.begin(), spare_, found);
  return true;
}

absl::Status Staging::Map(const Key& key, const Fd& file) {
  ENCKE_ASSIGN(GuardedPages pages, GuardedPages::Map(key.size_bytes, file, key.writable));
  in_use_.push_front({key, std::move(pages)});
  return absl::OkStatus();
}

void Staging::Recycle() {
  spare_.splice(spare_.begin(), in_use_);
  uint64_t kept_bytes = 0;
  size_t kept = 0;
  for (auto region = spare_.begin(); region != spare_.end();) {
    if (kept == kMaxSpareRegions || kept_bytes + region->key.size_bytes > kMaxSpareBytes) {
      region = spare_.erase(region);
    } else {
      kept_bytes += region->key.size_bytes;
      ++kept;
      ++region;
    }
  }
}

}  // namespace encke::executor
