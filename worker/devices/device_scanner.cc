#include "worker/devices/device_scanner.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "base/status.h"
#include "worker/devices/verifier.h"

namespace encke::worker {

absl::Status DeviceScanner::Start() {
  stop_ = Fd(eventfd(0, EFD_CLOEXEC));
  rescan_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!stop_ || !rescan_) return SystemError("cannot start the search for devices");
  thread_ = std::jthread([this] { Run(); });
  return absl::OkStatus();
}

DeviceScanner::~DeviceScanner() {
  eventfd_write(stop_.get(), 1);
  task_.Recall();
}

void DeviceScanner::Rescan() const { eventfd_write(rescan_.get(), 1); }

void DeviceScanner::Run() {
  const std::filesystem::path folder = options_.state / "runtimes";
  Discovery discovery(folder, confinement_, stop_.get());
  Verifier verifier(folder);
  // If inotify fails, the periodic scan still finds new runtimes.
  const Fd watch(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  do {
    inotify_add_watch(watch.get(), OpenClVendors().c_str(),
                      IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE);
    std::vector<FoundDevice> devices = discovery.Scan();
    for (FoundDevice& found : devices) {
      if (options_.binaries_only && found.device.kind() == v1::Device::FPGA) {
        for (v1::Runtime& runtime : *found.device.mutable_runtimes()) {
          runtime.set_cannot_build("its worker was started with --binaries-only");
        }
      }
      verifier.Verify(found, task_);
    }
    if (task_.recalled()) return;
    callback_(std::move(devices));
  } while (AwaitRescan(watch));
}

bool DeviceScanner::AwaitRescan(const Fd& watch) const {
  constexpr int kRescanMilliseconds = 60'000;
  std::array<pollfd, 3> fds = {
      {{stop_.get(), POLLIN, 0}, {rescan_.get(), POLLIN, 0}, {watch.get(), POLLIN, 0}}};
  poll(fds.data(), fds.size(), kRescanMilliseconds);
  for (const int fd : {rescan_.get(), watch.get()}) {
    std::array<char, 4096> ignored;
    while (read(fd, ignored.data(), ignored.size()) > 0) {
    }
  }
  return fds[0].revents == 0;
}

}  // namespace encke::worker
