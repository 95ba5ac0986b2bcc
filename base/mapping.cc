#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/status.h"
#include "base/units.h"

namespace encke {

absl::StatusOr<Fd> CreateMemoryFile(const char* name, uint64_t size_bytes) {
  Fd file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size_bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return SystemError("cannot allocate ", FormatBytes(size_bytes), " of shared memory");
  }
  return file;
}

void PreferHugePages(std::span<char> mapped) {
  // The last page may be mostly unused, which then wastes at most a sixteenth.
  if (mapped.size() >= 32 * kMiB) madvise(mapped.data(), mapped.size(), MADV_HUGEPAGE);
}

absl::StatusOr<Mapping> Mapping::Create(int fd, uint64_t size_bytes) {
  if (size_bytes == 0) return Mapping({});
  void* address = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) return SystemError("cannot map ", FormatBytes(size_bytes));
  const std::span bytes(static_cast<char*>(address), size_bytes);
  PreferHugePages(bytes);
  return Mapping(bytes);
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace encke
