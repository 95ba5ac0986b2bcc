// Synthetic buffers, which workers fetch from each other to measure a rail.
#pragma once

#include <atomic>
#include <string>

#include "base/units.h"
#include "transport/store.h"

namespace encke::transport {

inline constexpr uint64_t kMaxSampleBytes = 64 * kMiB;

std::string SampleName(uint64_t size_bytes);

// Generates a buffer on demand for each SampleName, and forwards all other names to `others`.
class SampleStore final : public Store {
 public:
  explicit SampleStore(Store& others) : others_(others) {}

  absl::StatusOr<std::unique_ptr<Incoming>> BeginPut(const std::string& buffer,
                                                     uint64_t size_bytes) override {
    return others_.BeginPut(buffer, size_bytes);
  }
  absl::StatusOr<std::unique_ptr<Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& buffer) override;

 private:
  Store& others_;
  std::atomic<int> in_use_ = 0;
};

}  // namespace encke::transport
