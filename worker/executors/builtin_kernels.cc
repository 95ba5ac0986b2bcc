#include "worker/executors/builtin_kernels.h"

#include <array>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace encke::worker {
namespace {

constexpr int32_t kProbeItems = 64;
// Not the operator's build-time, which may be too short for any kernel, through no fault of the
// device.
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

v1::Program ProbeProgram(v1::Api api) {
  v1::Program program;
  program.set_api(api);
  program.set_entry("encke_probe");
  v1::ProgramFile& file = *program.add_files();
  file.set_name(api == v1::API_CUDA ? "probe.cu" : "probe.cl");
  file.set_text(api == v1::API_CUDA ? kCudaProbe : kOpenClProbe);
  return program;
}

}  // namespace

absl::Status FailureWithCause(const v1::Failure& failure) {
  constexpr size_t kMaxCauseBytes = 400;
  std::string cause;
  for (const absl::string_view line : absl::StrSplit(failure.log(), '\n', absl::SkipWhitespace())) {
    absl::StrAppend(&cause, cause.empty() ? ": " : "; ", absl::StripAsciiWhitespace(line));
    if (cause.size() > kMaxCauseBytes) break;
  }
  return absl::InternalError(failure.message() + Printable(cause.substr(0, kMaxCauseBytes)));
}

absl::Status Probe(ExecutorProcess& executor, const v1::Runtime& runtime, Task& task) {
  std::array<int32_t, kProbeItems> expected;
  for (int32_t i = 0; i < kProbeItems; ++i) expected[i] = 3 * i + 1;

  internal::Execute message;
  v1::Call& call = *message.mutable_call();
  call.mutable_launch()->add_global(kProbeItems);
  call.mutable_launch()->add_local(1);
  v1::Binding& out = *call.add_bindings();
  out.set_name("out");
  if (runtime.cannot_build().empty()) {
    message.add_kernels("probe");
    out.mutable_buffer()->set_zeros(true);
  } else {
    message.set_self_test(true);
    out.mutable_buffer()->set_data(expected.data(), sizeof expected);
  }
  out.mutable_buffer()->set_size_bytes(sizeof expected);
  out.set_written(true);
  out.set_returned(true);

  const auto program = [&](const std::string& /*kernel*/, std::optional<int>& /*file*/) {
    return ProbeProgram(runtime.api());
  };
  const internal::Done done = executor
                                  .Execute(task, {.message = message,
                                                  .timeout = absl::Seconds(30),
                                                  .program = program,
                                                  .preparation_timeout = kProbeBuildTimeout})
                                  .done;
  if (done.has_failure()) return FailureWithCause(done.failure());
  if (done.buffers_size() != 1 || done.buffers(0).size() != sizeof expected ||
      std::memcmp(done.buffers(0).data(), expected.data(), sizeof expected) != 0) {
    return absl::InternalError("it gave wrong results");
  }
  return absl::OkStatus();
}

}  // namespace encke::worker
