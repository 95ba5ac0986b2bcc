#include "executor/opencl/extras.h"

#include <algorithm>

#include "base/status.h"
#include "executor/failure.h"
#include "proto/ports.h"
#include "proto/runtimes.h"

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

uint64_t LocalBytesOf(const v1::Extra& extra, const v1::Launch& launch) {
  if (extra.kind() == v1::Extra::SHARED) return std::max<uint64_t>(launch.shared_bytes(), 1);
  if (extra.kind() != v1::Extra::LANES) return 0;
  constexpr uint64_t kMaxThreads = 1 << 16;
  return std::min(schema::GroupSize(launch), kMaxThreads) * std::min(extra.size_bytes(), kMiB);
}

absl::StatusOr<Extras> Extras::For(const Device& device, std::span<const v1::Extra> extras,
                                   const v1::Call& call, const Extras* earlier) {
  Extras made;
  made.extras_ = extras;
  made.memory_.resize(extras.size());
  for (const v1::SymbolValue& symbol : call.symbols()) {
    const auto extra = std::ranges::find(extras, symbol.name(), &v1::Extra::name);
    if (extra == extras.end() || extra->kind() != v1::Extra::SYMBOL ||
        symbol.data().size() != extra->size_bytes()) {
      return executor::LaunchRefused("the program has no symbol '", symbol.name(), "' of ",
                                     symbol.data().size(), " bytes that a job can set");
    }
    ENCKE_ASSIGN(made.memory_[extra - extras.begin()], BufferWith(device, symbol.data()));
  }
  for (size_t i = 0; i < extras.size(); ++i) {
    const v1::Extra& extra = extras[i];
    if (extra.kind() == v1::Extra::FAULT) {
      ENCKE_ASSIGN(made.memory_[i], BufferWith(device, std::string(sizeof(cl_int), '\0')));
    } else if (extra.kind() == v1::Extra::VARIABLE && earlier != nullptr) {
      clRetainMemObject(earlier->memory_.at(i).get());
      made.memory_[i].reset(earlier->memory_[i].get());
    } else if (extra.kind() == v1::Extra::VARIABLE) {
      if (extra.size_bytes() > device.runtime().max_buffer_bytes()) {
        return executor::LaunchRefused("the variable ", extra.name(),
                                       " is too large for the device");
      }
      std::string bytes = extra.initial();
      bytes.resize(extra.size_bytes());
      ENCKE_ASSIGN(made.memory_[i], BufferWith(device, std::move(bytes)));
    } else if (extra.kind() == v1::Extra::LANES && call.launch().local().empty()) {
      return executor::LaunchRefused("a kernel that uses its warps needs --block");
    } else if (extra.kind() == v1::Extra::TEXTURE) {
      return executor::LaunchRefused("only a program that `encke cc` built can pass a texture");
    }
  }
  return made;
}

absl::Status Extras::Pass(cl_kernel kernel, const v1::Call& call) const {
  for (size_t i = 0; i < extras_.size(); ++i) {
    const cl_uint position = call.bindings_size() + i;
    // An offset that the call does not bind is 0, which is a null buffer's bytes too.
    static_assert(sizeof(cl_long) == sizeof(cl_mem));
    cl_mem memory = memory_[i].get();
    const size_t local_bytes = LocalBytesOf(extras_[i], call.launch());
    ENCKE_TRY(Check(local_bytes > 0 ? clSetKernelArg(kernel, position, local_bytes, nullptr)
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
  return executor::Failed(
      v1::Failure::CRASH,
      line < 0 ? schema::kLanesApart : absl::StrCat(schema::kAssertionFailed, " on line ", line));
}

}  // namespace encke::opencl
