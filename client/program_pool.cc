#include "client/program_pool.h"

#include <openssl/crypto.h>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/status.h"

namespace encke::client {
namespace {

absl::Status NoDevice(const ContextOptions& options) {
  if (options.require.empty()) {
    return absl::NotFoundError("the pool has no devices; start one with `encke worker`");
  }
  return absl::NotFoundError(absl::StrCat("no device in the pool is ready and matches ",
                                          absl::StrJoin(options.require, " and "),
                                          "; `encke devices` lists them"));
}

// Source does not run on an FPGA in a context, so a board counts only if there is nothing else.
auto Rank(const v1::Device& device) {
  return std::tuple(device.state() == v1::Device::READY, device.kind() != v1::Device::FPGA,
                    device.calibration().operations_per_second(),
                    uint64_t{device.compute_units()} * device.clock_mhz());
}

}  // namespace

absl::StatusOr<ProgramPool> ProgramPool::Connect() {
  ENCKE_ASSIGN(ProgramSettings settings, ProgramSettings::FromEnvironment());
  // The connection lasts beyond the exit handlers, in which OpenSSL would free its state.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ENCKE_ASSIGN(Client client, Client::Connect(settings.client));
  v1::ListDevicesRequest request;
  request.mutable_require()->Add(settings.context.require.begin(), settings.context.require.end());
  request.mutable_prefer()->Add(settings.context.prefer.begin(), settings.context.prefer.end());
  ENCKE_ASSIGN(v1::DeviceList list, client.DescribeDevices(request));
  const absl::Time deadline = After(settings.context.device_timeout);
  while (list.devices().empty() && list.worker_is_starting() && Now() < deadline) {
    PauseFor(absl::Milliseconds(100));
    ENCKE_ASSIGN(list, client.DescribeDevices(request));
  }
  if (list.devices().empty()) return NoDevice(settings.context);
  return ProgramPool{
      std::move(settings), std::move(client), {list.devices().begin(), list.devices().end()}};
}

absl::StatusOr<Context> ProgramPool::OpenContext(uint64_t number) {
  ContextOptions options = settings.context;
  if (number > 1) {
    absl::StrAppend(&options.id, "-", number);
    absl::StrAppend(&options.program, "-", number);
  }
  return client.OpenContext(std::move(options));
}

const v1::Device& BestDevice(std::span<const v1::Device> eligible) {
  return *std::ranges::max_element(eligible, {}, Rank);
}

}  // namespace encke::client
