// Runs one batch of a context's commands. They come from a client, so all of them are checked.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "executor/context_memory.h"
#include "executor/staging.h"

namespace encke::executor {

class CommandRunner {
 public:
  struct Parts {
    Backend& backend;
    ContextMemory& memory;
    Staging& staging;
    Reporter& reporter;
  };
  // `kernels` are those that `execute` names.
  CommandRunner(const Parts& parts, const internal::Execute& execute,
                std::span<Kernel* const> kernels, std::span<const Fd> files)
      : parts_(parts), execute_(execute), kernels_(kernels), files_(files) {}

  // Stops at the first command that fails. The completion in `done` counts those that have ended.
  absl::Status Run(internal::Done& done);

 private:
  // Call before each launch. It may wait for earlier ones.
  bool ShouldYield();
  absl::Status Enqueue(const v1::Command& command);
  absl::Status Write(const v1::Command::Move& write);
  absl::Status Read(const v1::Command::Move& read);
  absl::Status Copy(const v1::Command::Copy& copy);
  absl::Status CopyRectangle(const v1::Command::CopyRectangle& copy);
  // The program has been built already, as each of the batch's kernels has.
  absl::Status Describe(const std::string& program);
  absl::Status Fill(const v1::Command::Fill& fill);
  absl::Status Launch(const v1::Command::Launch& launch);
  // Null if `execute` does not name it.
  Kernel* KernelNamed(const std::string& name) const;
  absl::StatusOr<View> Pin(const v1::MemoryRange& range);
  // Makes room for this many bytes in the completion.
  absl::StatusOr<std::span<char>> AddData(uint64_t size_bytes);

  const Parts parts_;
  Queue& queue_ = parts_.backend.queue();
  const internal::Execute& execute_;
  std::span<Kernel* const> kernels_;
  std::span<const Fd> files_;
  // The flag of Execute::launches_ahead.
  std::span<char> wanted_;
  uint32_t launches_ = 0;
  v1::Completion completion_;
  uint64_t data_bytes_ = 0;
  uint64_t uploaded_bytes_ = 0;
  // The launches' returned buffers, and their places in the completion.
  std::vector<std::pair<std::span<const char>, std::span<char>>> returned_;
};

}  // namespace encke::executor
