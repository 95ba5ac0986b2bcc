// The host's memory that a device may use: managed, pinned or registered.
//
// A kernel gets a copy of such a region. The runtime remembers what that copy last held. Before
// each launch it sends the bytes that the host has changed since. At each wait it takes back the
// bytes that kernels have changed.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "cuda/runtime/device_memory.h"

namespace encke::cudart {

class HostMemory {
 public:
  enum class Kind { kManaged, kManagedVariable, kPinned, kRegistered };

  HostMemory(CommandStream& commands, DeviceMemory& device)
      : commands_(commands), device_(device) {}

  // For kManaged and kPinned. Null for no bytes.
  void* Allocate(uint64_t size_bytes, Kind kind);
  // For the other kinds.
  void Register(void* start, uint64_t size_bytes, Kind kind);
  // Undoes either. Returns false if no region of that kind starts there.
  bool Release(void* start, Kind kind);
  std::optional<Kind> KindOf(const void* pointer);

  // Brings the device's copy up to date for a launch. Unset if the pointer is in no region.
  std::optional<Pointee> ForLaunch(const void* pointer);
  // Call once a launch that may write there has been queued.
  void NoteWritten(const void* pointer);
  // Queues a read into pinned memory, which ends by the next wait.
  void ReadLater(const client::DeviceArray& from, std::span<char> to);

  // Waits for all commands, and gives the host what they wrote.
  void Synchronize();
  // Whether that would change any of the host's memory.
  bool awaits_device() const { return !written_.empty() || !reads_.empty(); }
  // Synchronizes if it would change these bytes.
  void BeforeAccess(const void* start, uint64_t size_bytes);
  // Call after Synchronize has been tried, as the context goes.
  void DropCopies();

 private:
  struct Region {
    std::span<char> bytes;
    Kind kind;
    std::optional<client::DeviceArray> copy;
    // What the copy held at the last exchange.
    std::vector<char> agreed;
  };

  // A pointer may be just past the end.
  Region* RegionOf(const void* pointer);
  void SendChanges(Region& region);
  void TakeChanges(Region& region);

  CommandStream& commands_;
  DeviceMemory& device_;
  std::map<const char*, Region> regions_;
  std::vector<Region*> written_;
  // The bytes that queued reads will fill.
  std::vector<std::span<char>> reads_;
};

}  // namespace encke::cudart
