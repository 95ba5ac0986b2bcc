// Small OpenCL kernels with known results, which some runtimes have been seen to get wrong.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "worker/executors/executor_process.h"

namespace encke::worker {

struct KnownAnswer {
  struct WorkItem {
    uint32_t item;
    uint32_t group;
    uint32_t lane;
    uint32_t lanes;
    uint32_t n;
  };

  // The defect that a wrong result shows. Null if a runtime that fails this kernel is unusable.
  const char* defect;
  // The workaround to try for that defect. Null if there is none.
  const char* workaround;
  // The kernel's name. It takes (global uint* out, int n), and each work-item sets one element.
  const char* entry;
  int32_t n;
  uint32_t (*expected)(const WorkItem&);
  uint64_t offset = 0;
  const char* printed = "";
};

// Among the kernels for one defect, those that fail quickly come first.
std::span<const KnownAnswer> KnownAnswers();

// Changes whenever the kernels do.
std::string KnownAnswersDigest();

// Builds the kernel, with its workaround if asked, runs it and checks the result.
absl::Status RunKnownAnswer(const KnownAnswer& known, bool with_workaround,
                            const v1::Runtime& runtime, ExecutorProcess& executor, Task& task);

}  // namespace encke::worker
