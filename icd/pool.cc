#include "icd/pool.h"

#include <openssl/crypto.h>
#include <pthread.h>

#include <cstdio>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::icd {
namespace {

std::atomic<Pool*> the_pool = nullptr;
std::atomic<bool> is_forked_child = false;

absl::Status NoDevice(const client::ContextOptions& options) {
  if (options.require.empty()) {
    return absl::NotFoundError("the pool has no devices; start one with `encke worker`");
  }
  return absl::NotFoundError(absl::StrCat("no device in the pool is ready and matches ",
                                          absl::StrJoin(options.require, " and "),
                                          "; `encke devices` lists them"));
}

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
  ENCKE_ASSIGN(auto settings, client::ProgramSettings::FromEnvironment());
  // The connection lasts beyond the exit handlers, in which OpenSSL would free its state.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ENCKE_ASSIGN(client::Client client, client::Client::Connect(settings.client));
  v1::ListDevicesRequest request;
  request.mutable_require()->Add(settings.context.require.begin(), settings.context.require.end());
  request.mutable_prefer()->Add(settings.context.prefer.begin(), settings.context.prefer.end());
  ENCKE_ASSIGN(const v1::DeviceList list, client.DescribeDevices(request));
  if (list.devices().empty()) return NoDevice(settings.context);
  const std::vector<v1::Device> eligible(list.devices().begin(), list.devices().end());
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  return new Pool(std::move(settings), std::move(client), VirtualDevice(eligible));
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
  if (settings_.device_type == Type::kGpu) return CL_DEVICE_TYPE_GPU;
  return settings_.device_type == Type::kCpu ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_ACCELERATOR;
}

absl::StatusOr<client::Context> Pool::OpenContext() {
  client::ContextOptions options = settings_.context;
  if (const uint64_t number = ++contexts_opened_; number > 1) {
    absl::StrAppend(&options.id, "-", number);
    absl::StrAppend(&options.program, "-", number);
  }
  return client_.OpenContext(std::move(options));
}

absl::StatusOr<v1::ProgramInterface> Pool::Build(const client::Kernel& program) {
  client::ContextOptions options = settings_.context;
  options.id += "-build";
  options.program.clear();
  ENCKE_ASSIGN(client::Context context, client_.OpenContext(std::move(options)));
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
