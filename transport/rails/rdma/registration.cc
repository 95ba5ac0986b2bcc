#include "transport/rails/rdma/registration.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/status.h"
#include "base/units.h"
#include "transport/rails/rdma/rdma_device.h"

namespace encke::transport {
namespace {

// Buffers leave this much of the memlock limit for links' slots, without which RDMA cannot work.
constexpr uint64_t kReservedForLinksBytes = 64 * kMiB;

// The memlock limit is per process, and each registration counts in full, even if they overlap.
std::atomic<uint64_t> registered_bytes = 0;

bool MayIgnoreMemlockLimit() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

}  // namespace

std::optional<uint64_t> MemlockLimitBytes() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || MayIgnoreMemlockLimit()) return std::nullopt;
  return limit.rlim_cur;
}

absl::StatusOr<std::shared_ptr<Registration>> Registration::Create(
    std::shared_ptr<RdmaDevice> device, std::span<const char> memory, int access) {
  ibv_mr* region = ibv_reg_mr(device->domain(), const_cast<char*>(memory.data()), memory.size(),
                              static_cast<unsigned>(access));
  if (region != nullptr) {
    return std::shared_ptr<Registration>(new Registration(std::move(device), region, access));
  }
  if (errno != ENOMEM && errno != EPERM) return SystemError("cannot register memory");
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return SystemError("cannot register memory");
  return absl::ResourceExhaustedError(absl::StrCat(
      "the memlock limit of ", FormatBytes(limit.rlim_cur), " has no room for ",
      FormatBytes(memory.size()), "; raise it with ulimit -l, or LimitMEMLOCK for a service"));
}

std::shared_ptr<Registration> Registration::OfBuffer(std::shared_ptr<RdmaDevice> device,
                                                     std::span<const char> memory, int access) {
  const std::optional<uint64_t> limit_bytes = MemlockLimitBytes();
  if (limit_bytes && registered_bytes + memory.size() + kReservedForLinksBytes > *limit_bytes) {
    return nullptr;
  }
  return Create(std::move(device), memory, access).value_or(nullptr);
}

Registration::Registration(std::shared_ptr<RdmaDevice> device, ibv_mr* region, int access)
    : device_(std::move(device)), region_(region), access_(access) {
  registered_bytes += region_->length;
}

Registration::~Registration() {
  registered_bytes -= region_->length;
  ibv_dereg_mr(region_);
}

bool Registration::Allows(const RdmaDevice& device, int access) const {
  return device_.get() == &device && (access_ & access) == access;
}

uint32_t Registration::local_key() const { return region_->lkey; }

uint32_t Registration::remote_key() const { return region_->rkey; }

std::shared_ptr<Registration> Registrations::FindOrAdd(const std::shared_ptr<RdmaDevice>& device,
                                                       std::span<const char> memory, int access) {
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Registration>& cached : cached_) {
    if (cached->Allows(*device, access)) return cached;
  }
  std::shared_ptr<Registration> added = Registration::OfBuffer(device, memory, access);
  if (added) cached_.push_back(added);
  return added;
}

void Registrations::Clear() {
  const std::lock_guard lock(mutex_);
  cached_.clear();
}

}  // namespace encke::transport
