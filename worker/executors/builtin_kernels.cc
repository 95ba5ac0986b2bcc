#include "worker/executors/builtin_kernels.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace encke::worker {
namespace {

constexpr uint32_t kProbeItems = 64;
constexpr absl::Duration kProbeTimeout = absl::Seconds(30);
// The operator's build-time limit may be too short for any kernel, through no fault of the device.
constexpr absl::Duration kProbeBuildTimeout = absl::Minutes(10);

constexpr char kOpenClProbe[] = R"(
__kernel void encke_probe(__global int* out) {
  const int i = get_global_id(0);
  out[i] = 3 * i + 1;
})";

constexpr char kCudaProbe[] = R"(
extern "C" __global__ void encke_probe(int* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 3 * i + 1;
})";

// One line: the failure's message, and the start of what the runtime wrote about it.
absl::Status FailureWithCause(const v1::Failure& failure) {
  constexpr size_t kMaxCauseBytes = 400;
  std::string cause;
  for (const absl::string_view line : absl::StrSplit(failure.log(), '\n', absl::SkipWhitespace())) {
    absl::StrAppend(&cause, cause.empty() ? ": " : "; ", absl::StripAsciiWhitespace(line));
    if (cause.size() > kMaxCauseBytes) break;
  }
  return absl::InternalError(failure.message() + Printable(cause.substr(0, kMaxCauseBytes)));
}

}  // namespace

v1::Program OneFileProgram(v1::Api api, const std::string& entry, const std::string& file_name,
                           const std::string& text) {
  v1::Program program;
  program.set_api(api);
  program.set_entry(entry);
  v1::ProgramFile& file = *program.add_files();
  file.set_name(file_name);
  file.set_text(text);
  return program;
}

internal::Execute BuiltinLaunch(const std::string& kernel, uint64_t items, uint64_t group_size) {
  internal::Execute message;
  message.add_kernels(kernel);
  v1::Call& call = *message.mutable_call();
  call.mutable_launch()->add_global(items);
  call.mutable_launch()->add_local(group_size);
  v1::Binding& out = *call.add_bindings();
  out.mutable_buffer()->set_zeros(true);
  out.mutable_buffer()->set_size_bytes(items * sizeof(uint32_t));
  out.set_written(true);
  out.set_returned(true);
  return message;
}

absl::Status CheckOutput(const Execution& execution, std::span<const uint32_t> expected,
                         const std::string& name, const char* printed) {
  const internal::Done& done = execution.done;
  if (done.has_failure()) return FailureWithCause(done.failure());
  const std::string bytes(reinterpret_cast<const char*>(expected.data()), expected.size_bytes());
  if (done.buffers_size() != 1 || done.buffers(0) != bytes ||
      !absl::StrContains(execution.printed, printed)) {
    return absl::InternalError(name + " gave wrong results");
  }
  return absl::OkStatus();
}

absl::Status Probe(ExecutorProcess& executor, const v1::Runtime& runtime, Task& task) {
  std::array<uint32_t, kProbeItems> expected;
  for (uint32_t i = 0; i < kProbeItems; ++i) expected[i] = 3 * i + 1;
  internal::Execute message = BuiltinLaunch("probe", kProbeItems, 1);
  v1::Binding& out = *message.mutable_call()->mutable_bindings(0);
  out.set_name("out");
  if (!runtime.cannot_build().empty()) {
    message.clear_kernels();
    message.set_self_test(true);
    out.mutable_buffer()->set_data(expected.data(), sizeof expected);
  }
  const bool cuda = runtime.api() == v1::API_CUDA;
  const v1::Program program =
      OneFileProgram(runtime.api(), "encke_probe", cuda ? "probe.cu" : "probe.cl",
                     cuda ? kCudaProbe : kOpenClProbe);
  const Execution execution = executor.Execute(
      task, {message, {}, kProbeTimeout, FixedProgram(program), kProbeBuildTimeout});
  return CheckOutput(execution, expected, "it");
}

}  // namespace encke::worker
