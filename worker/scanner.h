// Runs discovery on a thread of its own: at once, when a runtime is installed, and every minute.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "worker/discovery.h"

namespace encke::worker {

class Scanner {
 public:
  // Runs on the scanner's thread, with every device that is there.
  using Callback = std::function<void(std::vector<FoundDevice>)>;

  static absl::StatusOr<std::unique_ptr<Scanner>> Start(const std::filesystem::path& folder,
                                                        const Confinement& confinement,
                                                        Callback callback);
  Scanner(const std::filesystem::path& folder, const Confinement& confinement, Callback callback,
          Fd stop, Fd nudge);
  ~Scanner();

  // From any thread.
  void Rescan() const;

 private:
  void Run();
  // Returns false when it is time to stop.
  bool AwaitReason(const Fd& watch) const;

  Callback callback_;
  Fd stop_;
  Fd nudge_;
  Discovery discovery_;
  std::jthread thread_;
};

}  // namespace encke::worker
