// An array in shared memory, which a job on this host can use without a copy.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

#include "absl/status/statusor.h"

namespace encke::client {

// Zeroed bytes that start on a page. Each allocation holds a file descriptor.
absl::StatusOr<std::shared_ptr<char>> AllocateShared(uint64_t count, uint64_t element_bytes);

// Use it like a vector, with Array::View and Output::Into. A short job whose worker is on this host
// then reads an input, or writes a Zeros or Like output, in place. Elsewhere it is copied like any
// memory. Such an output may hold anything until its job has succeeded. Copies share the elements.
template <typename T>
requires std::is_trivially_copyable_v<T>
class SharedArray {
 public:
  static absl::StatusOr<SharedArray> Zeros(size_t count) {
    absl::StatusOr<std::shared_ptr<char>> bytes = AllocateShared(count, sizeof(T));
    if (!bytes.ok()) return bytes.status();
    return SharedArray(*std::move(bytes), count);
  }

  size_t size() const { return count_; }
  T* data() const { return reinterpret_cast<T*>(bytes_.get()); }
  T* begin() const { return data(); }
  T* end() const { return data() + count_; }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  SharedArray(std::shared_ptr<char> bytes, size_t count)
      : bytes_(std::move(bytes)), count_(count) {}

  std::shared_ptr<char> bytes_;
  size_t count_;
};

}  // namespace encke::client
