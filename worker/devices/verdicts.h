// The file in which a worker remembers what its runtimes made of the known-answer kernels.
#pragma once

#include <filesystem>
#include <string>

#include "encke/internal/worker_state.pb.h"

namespace encke::worker {

class Verdicts {
 public:
  // A file that is damaged or of another version counts as empty, which only costs the time to
  // find its verdicts again.
  explicit Verdicts(std::filesystem::path file);

  // Null if there is none. It lasts until the next Add.
  const internal::Verdict* Find(const std::string& key) const;
  void Add(const internal::Verdict& verdict);

 private:
  std::filesystem::path file_;
  internal::Verdicts stored_;
};

}  // namespace encke::worker
