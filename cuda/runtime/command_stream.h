// The program's one context. All its streams share it, in the order of their calls, which is one of
// the orders that CUDA allows.
#pragma once

#include <optional>

#include "client/program_pool.h"
#include "cuda/runtime/api.h"

namespace encke::cudart {

class CommandStream {
 public:
  bool connected() const { return pool_.has_value(); }
  // Connects if need be. Fails with cudaErrorNoDevice.
  client::ProgramPool& pool();
  // Opens it if need be. After a kernel's fault, fails with that until Reset.
  client::Context& context();

  // A kernel's fault is thrown as CUDA reports it. Any other error ends the program.
  void Check(const absl::Status& status);
  template <typename T>
  T ValueOf(absl::StatusOr<T> result) {
    Check(result.status());
    return *std::move(result);
  }
  // Checks the result of a call that queued a command.
  const client::Event& Queued(absl::StatusOr<client::Event> command);

  // Unset if there has been no command.
  const std::optional<client::Event>& latest() const { return latest_; }
  void Finish();
  void Reset();

 private:
  std::optional<client::ProgramPool> pool_;
  std::optional<client::Context> context_;
  uint64_t contexts_opened_ = 0;
  std::optional<client::Event> latest_;
  cudaError_t fault_ = cudaSuccess;
};

}  // namespace encke::cudart
