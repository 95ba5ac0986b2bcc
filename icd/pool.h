// This process's connection to the pool, which all its contexts share.
#pragma once

#include <atomic>

#include "client/program_pool.h"
#include "icd/object.h"
#include "icd/virtual_device.h"

namespace encke::icd {

// Thread-safe, and never destroyed.
class Pool {
 public:
  // Connects at the first call that finds a pool with a device. Until then it says what is wrong,
  // and fails with `code`.
  static Pool& Get(cl_int code = CL_DEVICE_NOT_AVAILABLE);

  client::Client& client() { return pool_.client; }
  const VirtualDevice& device() const { return device_; }
  cl_device_type device_type() const;
  bool always_optimizes() const { return pool_.settings.always_optimize; }

  absl::StatusOr<client::Context> OpenContext() { return pool_.OpenContext(++contexts_opened_); }
  // Has a device build the program, in a context of its own, so that an error ends no other.
  absl::StatusOr<v1::ProgramInterface> Build(const client::Kernel& program);

 private:
  explicit Pool(client::ProgramPool pool) : pool_(std::move(pool)), device_(pool_.eligible) {}
  static absl::StatusOr<Pool*> Connect();

  client::ProgramPool pool_;
  const VirtualDevice device_;
  std::atomic<uint64_t> contexts_opened_ = 0;
};

cl_platform_id ThePlatform();
cl_device_id TheDevice();

// Programs often ignore error codes, so the cause goes to standard error. Says nothing if it is
// the same as the last.
void Complain(const absl::Status& cause);

// Returns the value, or else complains and fails with `code`.
template <typename T>
T ValueOf(absl::StatusOr<T> result, cl_int code = CL_OUT_OF_RESOURCES) {
  if (result.ok()) return *std::move(result);
  Complain(result.status());
  throw Error(code);
}

}  // namespace encke::icd
