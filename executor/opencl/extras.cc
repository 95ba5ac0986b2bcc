#include "executor/opencl/extras.h"

#include <algorithm>

#include "base/status.h"
#include "executor/failure.h"

namespace encke::opencl {
namespace {

absl::StatusOr<MemoryHandle> BufferWith(const Device& device, std::string bytes) {
  cl_int code = CL_SUCCESS;
  MemoryHandle memory(clCreateBuffer(device.context.get(), CL_MEM_COPY_HOST_PTR, bytes.size(),
                                     bytes.data(), &code));
  ENCKE_TRY(Check(code, "allocating a port's own buffer"));
  return memory;
}

}  // namespace

absl::StatusOr<Extras> Extras::For(const Device& device, std::span<const v1::Extra> extras,
                                   const v1::Call& call) {
  Extras made;
  made.extras_ = extras;
  made.memory_.resize(extras.size());
  for (const v1::SymbolValue& symbol : call.symbols()) {
    const auto extra = std::ranges::find(extras, symbol.name(), &v1::Extra::name);
    if (extra == extras.end() || symbol.data().size() != extra->size_bytes()) {
      return executor::LaunchRefused("the program has no symbol '", symbol.name(), "' of ",
                                     symbol.data().size(), " bytes that a job can set");
    }
    ENCKE_ASSIGN(made.memory_[extra - extras.begin()], BufferWith(device, symbol.data()));
  }
  for (size_t i = 0; i < extras.size(); ++i) {
    if (extras[i].kind() != v1::Extra::FAULT) continue;
    ENCKE_ASSIGN(made.memory_[i], BufferWith(device, std::string(sizeof(cl_int), '\0')));
  }
  return made;
}

absl::Status Extras::Pass(cl_kernel kernel, const v1::Call& call) const {
  for (size_t i = 0; i < extras_.size(); ++i) {
    const cl_uint position = call.bindings_size() + i;
    cl_mem memory = memory_[i].get();
    const size_t shared_bytes = std::max<uint64_t>(call.launch().shared_bytes(), 1);
    ENCKE_TRY(Check(extras_[i].kind() == v1::Extra::SHARED
                        ? clSetKernelArg(kernel, position, shared_bytes, nullptr)
                        : clSetKernelArg(kernel, position, sizeof(cl_mem), &memory),
                    "passing a port's own argument"));
  }
  return absl::OkStatus();
}

absl::Status Extras::CheckForFault(const Device& device) const {
  const auto fault = std::ranges::find(extras_, v1::Extra::FAULT, &v1::Extra::kind);
  if (fault == extras_.end()) return absl::OkStatus();
  cl_int line = 0;
  ENCKE_TRY(CheckRun(clEnqueueReadBuffer(device.queue.get(), memory_[fault - extras_.begin()].get(),
                                         CL_TRUE, 0, sizeof line, &line, 0, nullptr, nullptr),
                     "asking whether an assertion failed"));
  if (line == 0) return absl::OkStatus();
  return executor::Failed(v1::Failure::CRASH,
                          absl::StrCat("an assertion failed, or a trap was met, on line ", line));
}

}  // namespace encke::opencl
