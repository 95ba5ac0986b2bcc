// Runs the kernels that the worker itself supplies: the probe, the known answers and the benchmark.
#pragma once

#include "worker/executors/executor_process.h"

namespace encke::worker {

v1::Program OneFileProgram(v1::Api api, const std::string& entry, const std::string& file_name,
                           const std::string& text);

// A one-dimensional launch. Its first argument is a zeroed output buffer with four bytes for each
// work-item. The executor keeps the built program under the name `kernel`.
internal::Execute BuiltinLaunch(const std::string& kernel, uint64_t items, uint64_t group_size);

// For ExecutorProcess::Job::program.
inline auto FixedProgram(const v1::Program& program) {
  return [program](const std::string& /*kernel*/, std::optional<int>& /*file*/) { return program; };
}

// Checks the output of a BuiltinLaunch. The error is one line, and `name` is its subject.
absl::Status CheckOutput(const Execution& execution, std::span<const uint32_t> expected,
                         const std::string& name, const char* printed = "");

// Runs a kernel that cannot be at fault, to tell a faulty device from a faulty job. A runtime that
// cannot build source only copies the expected output to the device and back.
absl::Status Probe(ExecutorProcess& executor, const v1::Runtime& runtime, Task& task);

}  // namespace encke::worker
