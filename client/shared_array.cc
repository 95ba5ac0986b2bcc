#include "client/shared_array.h"

#include <map>
#include <mutex>

#include "base/status.h"
#include "client/internal/contexts/host_bytes.h"

namespace encke::client {
namespace {

// The shared arrays, by their addresses.
struct SharedArrays {
  // Never destroyed, since an array may be freed as the program exits.
  static SharedArrays& All() {
    static auto* const all = new SharedArrays;
    return *all;
  }

  std::mutex mutex;
  std::map<const char*, HostBytesPtr> by_address;
};

}  // namespace

absl::StatusOr<std::shared_ptr<char>> AllocateShared(uint64_t count, uint64_t element_bytes) {
  uint64_t size_bytes = 0;
  if (__builtin_mul_overflow(count, element_bytes, &size_bytes) || size_bytes == 0) {
    return Invalid("a shared array of ", count, " elements is empty or too large");
  }
  ENCKE_ASSIGN(const HostBytesPtr bytes, HostBytes::InFile(size_bytes));
  SharedArrays& all = SharedArrays::All();
  const std::lock_guard lock(all.mutex);
  all.by_address[bytes->bytes().data()] = bytes;
  return std::shared_ptr<char>(bytes->bytes().data(), [&all](const char* address) {
    const std::lock_guard erasing(all.mutex);
    all.by_address.erase(address);
  });
}

HostBytesPtr FindSharedArray(std::span<const char> bytes) {
  SharedArrays& all = SharedArrays::All();
  const std::lock_guard lock(all.mutex);
  const auto found = all.by_address.find(bytes.data());
  const bool whole = found != all.by_address.end() && found->second->bytes().size() == bytes.size();
  return whole ? found->second : nullptr;
}

}  // namespace encke::client
