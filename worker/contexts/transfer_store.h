// The buffers in which contexts' large reads and writes cross the data path. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "storage/memory_store.h"

namespace encke::worker {

// Forwards every name that has no context's prefix to `others`.
class TransferStore final : public transport::Store {
 public:
  using RegionPtr = std::shared_ptr<storage::Region>;

  // One context's buffers, which are dropped with it. Their names start with `prefix`.
  class Area {
   public:
    Area(TransferStore& store, std::string user);
    Area(const Area&) = delete;
    Area& operator=(const Area&) = delete;
    ~Area();

    const std::string& prefix() const { return prefix_; }
    // Takes a buffer that the client has put. Null unless all of it has arrived.
    RegionPtr Take(const std::string& name);
    // UNAVAILABLE if the worker's memory is all in use just now.
    absl::StatusOr<RegionPtr> Allocate(uint64_t size_bytes) const;
    // Serves the region until the client releases it.
    absl::Status Offer(const std::string& name, RegionPtr region);

   private:
    friend class TransferStore;

    TransferStore& store_;
    const std::string user_;
    const std::string prefix_;
    // The store's mutex guards these.
    std::map<std::string, RegionPtr> incoming_;
    std::set<std::string> offered_;
  };

  TransferStore(transport::Store& others, storage::MemoryStore& memory)
      : others_(others), memory_(memory) {}

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override;
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& buffer) override;

 private:
  // Needs the mutex. Null if the name is no context's.
  Area* AreaOf(const std::string& buffer) const;

  transport::Store& others_;
  storage::MemoryStore& memory_;
  std::mutex mutex_;
  // By prefix.
  std::map<std::string, Area*> areas_;
};

}  // namespace encke::worker
