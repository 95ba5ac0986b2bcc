#include "icd/pool.h"

#include <pthread.h>

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::icd {
namespace {

std::atomic<Pool*> the_pool = nullptr;
std::atomic<bool> is_forked_child = false;

}  // namespace

void RequireOwnProcess() {
  if (!is_forked_child) return;
  static std::atomic<bool> said = false;
  if (!said.exchange(true)) {
    std::fputs(
        "encke: a child of fork cannot use its parent's OpenCL; fork before the first OpenCL "
        "call, or start the child afresh\n",
        stderr);
  }
  throw Error(CL_OUT_OF_RESOURCES);
}

absl::StatusOr<Pool*> Pool::Connect() {
  ENCKE_ASSIGN(client::ProgramPool pool, client::ProgramPool::Connect());
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  return new Pool(std::move(pool));
}

Pool& Pool::Get(cl_int code) {
  if (Pool* pool = the_pool) return *pool;
  static std::mutex connecting;
  const std::lock_guard lock(connecting);
  if (the_pool == nullptr) the_pool = ValueOf(Connect(), code);
  return *the_pool;
}

cl_device_type Pool::device_type() const {
  using Type = client::ProgramSettings::DeviceType;
  if (pool_.settings.device_type == Type::kGpu) return CL_DEVICE_TYPE_GPU;
  return pool_.settings.device_type == Type::kCpu ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_ACCELERATOR;
}

absl::StatusOr<v1::ProgramInterface> Pool::Build(const client::Kernel& program) {
  client::ContextOptions options = pool_.settings.context;
  options.id += "-build";
  options.program.clear();
  ENCKE_ASSIGN(client::Context context, pool_.client.OpenContext(std::move(options)));
  return context.Build(program);
}

cl_platform_id ThePlatform() {
  static Handle platform;
  return reinterpret_cast<cl_platform_id>(&platform);
}

cl_device_id TheDevice() {
  static Handle device;
  return reinterpret_cast<cl_device_id>(&device);
}

void Complain(const absl::Status& cause) {
  static std::atomic<size_t> latest = 0;
  const std::string line =
      absl::StrCat("encke: ", Printable(absl::StripSuffix(cause.message(), "\n")), "\n");
  const size_t hash = std::hash<std::string>()(line);
  if (latest.exchange(hash) != hash) std::fputs(line.c_str(), stderr);
}

}  // namespace encke::icd
