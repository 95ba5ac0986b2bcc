// A cl_program.
#pragma once

#include <atomic>

#include "icd/context.h"
#include "icd/executable.h"

namespace encke::icd {

class Program final : public ObjectOf<cl_program, CL_INVALID_PROGRAM> {
 public:
  enum class Origin { kSource, kBinary, kLink };
  // What the latest build, compilation or link has left.
  struct State {
    cl_build_status status = CL_BUILD_NONE;
    cl_program_binary_type type = CL_PROGRAM_BINARY_TYPE_NONE;
    std::string options;
    std::string log;
    std::vector<Unit> units;
    std::shared_ptr<Executable> executable;
    bool tells_of_arguments = true;
  };

  Program(ContextPtr owner, Origin from, std::string given)
      : context(std::move(owner)), origin(from), content(std::move(given)) {}

  State state() const;
  // Fails if the program has kernels, or is being built.
  void BeginBuild(const std::string& options);
  void SetState(State state);
  // Fails unless the program has been built.
  std::shared_ptr<Executable> executable() const;

  const ContextPtr context;
  const Origin origin;
  // The source or the binary that it was made from.
  const std::string content;
  std::atomic<size_t> kernel_count = 0;

 private:
  mutable std::mutex mutex_;
  State state_;
};
using ProgramPtr = std::shared_ptr<Program>;

}  // namespace encke::icd
