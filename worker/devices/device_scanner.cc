#include "worker/devices/device_scanner.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "base/status.h"

namespace encke::worker {
namespace {

constexpr int kRescanMilliseconds = 60'000;

void DiscardPending(const Fd& fd) {
  std::array<char, 4096> bytes;
  while (read(fd.get(), bytes.data(), bytes.size()) > 0) {
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceScanner>> DeviceScanner::Start(
    const std::filesystem::path& folder, const Confinement& confinement, bool binaries_only,
    Callback callback) {
  Fd stop(eventfd(0, EFD_CLOEXEC));
  Fd rescan(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!stop || !rescan) return SystemError("cannot start the search for devices");
  return std::make_unique<DeviceScanner>(folder, confinement, binaries_only, std::move(callback),
                                         std::move(stop), std::move(rescan));
}

DeviceScanner::DeviceScanner(const std::filesystem::path& folder, const Confinement& confinement,
                             bool binaries_only, Callback callback, Fd stop, Fd rescan)
    : binaries_only_(binaries_only),
      callback_(std::move(callback)),
      stop_(std::move(stop)),
      rescan_(std::move(rescan)),
      discovery_(folder, confinement, stop_.get()),
      verifier_(folder),
      thread_([this] { Run(); }) {}

DeviceScanner::~DeviceScanner() {
  eventfd_write(stop_.get(), 1);
  task_.Recall();
}

void DeviceScanner::Rescan() const { eventfd_write(rescan_.get(), 1); }

void DeviceScanner::Run() {
  // If a watch cannot be had, the next periodic scan finds what it would have.
  const Fd watch(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  do {
    inotify_add_watch(watch.get(), OpenClVendors().c_str(),
                      IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE);
    std::vector<FoundDevice> devices = discovery_.Scan();
    if (binaries_only_) ForbidCompiling(devices);
    for (FoundDevice& found : devices) verifier_.Verify(found, task_);
    if (task_.recalled()) return;
    callback_(std::move(devices));
  } while (AwaitRescan(watch));
}

bool DeviceScanner::AwaitRescan(const Fd& watch) const {
  std::array<pollfd, 3> fds = {
      {{stop_.get(), POLLIN, 0}, {rescan_.get(), POLLIN, 0}, {watch.get(), POLLIN, 0}}};
  poll(fds.data(), fds.size(), kRescanMilliseconds);
  DiscardPending(rescan_);
  DiscardPending(watch);
  return fds[0].revents == 0;
}

}  // namespace encke::worker
