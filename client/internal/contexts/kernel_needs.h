// The kernels that a context has launched, as the broker must know them to choose its device.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/kernel.h"

namespace encke::client {

// A revision is the number of items that the list has ever had. A kernel is added when it is
// first launched, and again for a launch so large that some runtimes would index it wrongly. Any
// other limit is left to the device, which refuses the launch.
class KernelNeeds {
 public:
  struct Traits {
    // Two runs of a launch may differ.
    bool may_vary = false;
    bool may_print = false;
  };

  // Whether Forget must come before Note.
  bool IsFullFor(const Kernel& kernel, const v1::Call& call) const;
  // Drops all but the latest item. No launch so far may have to be replayed.
  void Forget();
  // Fails if the context cannot have the kernel.
  absl::StatusOr<Traits> Note(const Kernel& kernel, const v1::Call& call);
  uint32_t revision() const { return forgotten_ + uses_.size(); }
  // Empty if there is no such kernel.
  std::string NameOf(const std::string& hash) const;
  void Truncate(uint32_t revision);

  // Adds the uses of that revision, and returns their kernels.
  std::vector<Kernel> AddTo(uint32_t revision, v1::ContextNeeds& needs) const;

 private:
  struct Use {
    Kernel kernel;
    v1::ContextNeeds::KernelUse use;
    Traits traits;
  };
  struct Known {
    Traits traits;
    // The most work-items or the highest id, and the most groups, of the kernel's uses.
    uint64_t items = 0;
    uint64_t groups = 0;
  };

  // Null if the launch must be added to the list.
  const Known* Covering(const Kernel& kernel, const v1::Call& call) const;
  // How many of `uses_` that revision has.
  size_t CountIn(uint32_t revision) const { return revision - std::min(revision, forgotten_); }
  void Index(const Use& use);

  uint32_t forgotten_ = 0;
  std::vector<Use> uses_;
  // By hash.
  absl::flat_hash_map<std::string, Known> known_;
};

}  // namespace encke::client
