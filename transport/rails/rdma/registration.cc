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

// Lets a NIC's writes pass each other on PCIe, without which some hosts reach half of line rate. A
// completion still comes after them all. A device that lacks this ignores it.
constexpr unsigned kRelaxedOrdering = IBV_ACCESS_RELAXED_ORDERING;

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
                              static_cast<unsigned>(access) | kRelaxedOrdering);
  if (region != nullptr) {
    return std::shared_ptr<Registration>(
        new Registration(std::move(device), region, access, memory.size()));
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

std::shared_ptr<Registration> Registration::OfDmaBuf(std::shared_ptr<RdmaDevice> device,
                                                     int dma_buf, std::span<const char> addresses) {
  ibv_mr* region = ibv_reg_dmabuf_mr(device->domain(), /*offset=*/0, addresses.size(),
                                     reinterpret_cast<uintptr_t>(addresses.data()), dma_buf,
                                     IBV_ACCESS_LOCAL_WRITE | kRelaxedOrdering);
  if (region == nullptr) return nullptr;
  return std::shared_ptr<Registration>(
      new Registration(std::move(device), region, IBV_ACCESS_LOCAL_WRITE, /*locked_bytes=*/0));
}

Registration::Registration(std::shared_ptr<RdmaDevice> device, ibv_mr* region, int access,
                           uint64_t locked_bytes)
    : device_(std::move(device)), region_(region), access_(access), locked_bytes_(locked_bytes) {
  registered_bytes += locked_bytes_;
}

Registration::~Registration() {
  registered_bytes -= locked_bytes_;
  ibv_dereg_mr(region_);
}

bool Registration::Allows(uint64_t size_bytes, int access) const {
  return size_bytes <= region_->length && (access_ & access) == access;
}

uint32_t Registration::local_key() const { return region_->lkey; }

uint32_t Registration::remote_key() const { return region_->rkey; }

std::shared_ptr<Registration> Registrations::Find(const RdmaDevice& device,
                                                  std::span<const char> piece, int access) const {
  const std::lock_guard lock(mutex_);
  const auto found = pieces_.find({&device, piece.data()});
  if (found == pieces_.end()) return nullptr;
  for (const std::shared_ptr<Registration>& cached : found->second->registrations) {
    if (cached->Allows(piece.size(), access)) return cached;
  }
  return nullptr;
}

std::shared_ptr<Registration> Registrations::FindOrAdd(const std::shared_ptr<RdmaDevice>& device,
                                                       std::span<const char> piece, int access) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Piece>& slot = pieces_[{device.get(), piece.data()}];
  if (!slot) slot = std::make_shared<Piece>();
  const std::shared_ptr<Piece> entry = slot;
  lock.unlock();
  const std::lock_guard adding(entry->adding);
  if (std::shared_ptr<Registration> cached = Find(*device, piece, access)) return cached;
  std::shared_ptr<Registration> added = Registration::OfBuffer(device, piece, access);
  if (!added) return nullptr;
  lock.lock();
  // A recycled region's last piece may have been shorter.
  std::erase_if(entry->registrations,
                [&](const auto& older) { return !older->Allows(piece.size(), 0); });
  return entry->registrations.emplace_back(std::move(added));
}

bool Registrations::any() const {
  const std::lock_guard lock(mutex_);
  return !pieces_.empty();
}

void Registrations::Clear() {
  // Revoking is slow, so it happens after the lock is released.
  decltype(pieces_) revoked;
  const std::lock_guard lock(mutex_);
  revoked.swap(pieces_);
}

}  // namespace encke::transport
