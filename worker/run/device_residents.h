// The executors that keep data in one device's own memory. An executor can free only its own, so
// the worker has the others spill theirs when one needs room. Thread-safe.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "proto/commands.h"

namespace encke::worker {

class DeviceResidents {
 public:
  // Registered while it lives.
  class Resident {
   public:
    // `spill` runs on the thread that has the device's turn.
    Resident(DeviceResidents& all, std::function<void()> spill)
        : all_(all), spill_(std::move(spill)) {
      const std::lock_guard lock(all_.mutex_);
      all_.residents_.push_back(this);
    }
    Resident(const Resident&) = delete;
    Resident& operator=(const Resident&) = delete;
    ~Resident() {
      const std::lock_guard lock(all_.mutex_);
      all_.residents_.remove(this);
    }

    // Call with the device's turn. The others spill, those that ran longest ago first, until there
    // is room for `wanted_bytes` of this one's.
    void MakeRoom(uint64_t wanted_bytes, uint64_t memory_bytes) {
      const uint64_t capacity_bytes = schema::ArrayCapacityOf(memory_bytes);
      const std::lock_guard lock(all_.mutex_);
      auto& residents = all_.residents_;
      residents.splice(residents.end(), residents, std::ranges::find(residents, this));
      uint64_t total_bytes = std::min(wanted_bytes, capacity_bytes);
      for (const Resident* other : residents) total_bytes += other == this ? 0 : other->bytes();
      for (Resident* other : residents) {
        if (total_bytes <= capacity_bytes || other == this || other->bytes() == 0) continue;
        total_bytes -= other->bytes();
        other->spill_();
      }
    }

    uint64_t bytes() const { return bytes_; }
    void set_bytes(uint64_t bytes) { bytes_ = bytes; }

   private:
    DeviceResidents& all_;
    const std::function<void()> spill_;
    std::atomic<uint64_t> bytes_ = 0;
  };

 private:
  std::mutex mutex_;
  std::list<Resident*> residents_;
};

}  // namespace encke::worker
