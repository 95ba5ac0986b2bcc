// The broker's store of large buffers, as the loop's thread sees it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "storage/disk_store.h"

namespace encke::broker {

// This class keeps buffers on one disk. In a cluster, MirrorManager overrides it to replicate them.
class BlobStore {
 public:
  using Stored = storage::DiskStore::Stored;

  explicit BlobStore(storage::DiskStore& disk) : disk_(disk) {}
  virtual ~BlobStore() = default;

  virtual bool mirrored() const { return false; }
  virtual std::optional<Stored> Find(const std::string& buffer) const { return disk_.Find(buffer); }
  // Unset also if the buffer has fewer copies than a job's inputs need. Another put mends that.
  virtual std::optional<Stored> FindDurable(const std::string& buffer) const {
    return Find(buffer);
  }
  virtual std::vector<std::string> List() const { return disk_.List(); }
  virtual void Remove(const std::string& buffer) { disk_.Remove(buffer); }
  // Called at the end of each turn. Returns when it must next run.
  virtual absl::Time Turn(absl::Time /*now*/) { return absl::InfiniteFuture(); }

 protected:
  storage::DiskStore& disk_;
};

}  // namespace encke::broker
