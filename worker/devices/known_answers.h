// Small OpenCL kernels whose right results are known, and that some runtime has got wrong.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "worker/executors/executor_process.h"

namespace encke::worker {

struct KnownAnswer {
  // Of one work-item.
  struct WorkItem {
    uint32_t item;
    uint32_t group;
    uint32_t lane;
    uint32_t lanes;
    uint32_t n;
  };

  // What a wrong result shows. Null if a runtime that gets it wrong is of no use.
  const char* defect;
  // What may make it right. Null if nothing does.
  const char* workaround;
  // A kernel (global uint* out, int n), of which each work-item sets one element.
  const char* entry;
  int32_t n;
  uint32_t (*expected)(const WorkItem&);
  uint64_t offset = 0;
  const char* printed = "";
};

// Of those for one defect, the ones that fail quickly come first.
std::span<const KnownAnswer> KnownAnswers();

// Changes whenever the kernels do.
std::string KnownAnswersDigest();

// Builds the kernel, with its workaround if that is wanted, runs it and compares.
absl::Status RunKnownAnswer(const KnownAnswer& known, bool with_workaround,
                            const v1::Runtime& runtime, ExecutorProcess& executor, Task& task);

}  // namespace encke::worker
