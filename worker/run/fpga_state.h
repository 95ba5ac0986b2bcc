// Tracks which binary or kernel an FPGA is configured with, for Device.loaded.
#pragma once

#include <string>

#include "worker/run/program_fetcher.h"

namespace encke::worker {

enum class Reconfiguration { kNone, kFromSource, kFromBinary };

class FpgaState {
 public:
  // Call after a job has run. `binary` is null if its kernel was built from source. The kernels of
  // one binary share a configuration.
  Reconfiguration NoteRun(const v1::Request& request, const ProgramFetcher::Binary* binary) {
    const std::string& loaded = binary != nullptr ? binary->checksum : request.kernel();
    if (loaded == loaded_) return Reconfiguration::kNone;
    loaded_ = loaded;
    name_ = binary != nullptr ? binary->name : request.kernel_name();
    return binary != nullptr ? Reconfiguration::kFromBinary : Reconfiguration::kFromSource;
  }

  const std::string& loaded() const { return loaded_; }
  const std::string& name() const { return name_; }

 private:
  std::string loaded_;
  std::string name_;
};

}  // namespace encke::worker
