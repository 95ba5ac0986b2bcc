#include "storage/region_allocator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/status.h"
#include "base/units.h"

namespace encke::storage {
namespace {

constexpr char kMemoryFileName[] = "encke-buffer";
// Each idle region holds a descriptor.
constexpr size_t kMaxIdleRegions = 128;
constexpr absl::Duration kMaxIdleTime = absl::Minutes(1);

// An empty buffer takes a page too, so that it has an address.
uint64_t InWholePages(uint64_t size_bytes) {
  const uint64_t page_bytes = getpagesize();
  return ((std::max<uint64_t>(size_bytes, 1) - 1) / page_bytes + 1) * page_bytes;
}

}  // namespace

void Region::ReplaceFile() {
  registrations_.Clear();
  const absl::StatusOr<Fd> file = CreateMemoryFile(kMemoryFileName, capacity_bytes());
  unusable_ = !file.ok() ||
              mmap(mapping_.bytes().data(), capacity_bytes(), PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED, file->get(), 0) == MAP_FAILED ||
              dup3(file->get(), fd(), O_CLOEXEC) < 0;
  PreferHugePages(mapping_.bytes());
}

absl::StatusOr<std::vector<std::shared_ptr<Region>>> RegionAllocator::Allocate(
    const std::string& user, const std::vector<Need>& needs) {
  ENCKE_ASSIGN(std::vector<std::unique_ptr<Region>> reserved, Reserve(user, needs));
  std::vector<std::shared_ptr<Region>> regions;
  regions.reserve(needs.size());
  for (size_t i = 0; i < needs.size(); ++i) {
    Region& region = *reserved[i];
    region.size_bytes_ = needs[i].size_bytes;
    if (needs[i].zeroed && region.returned_at_)
      std::memset(region.bytes().data(), 0, region.size_bytes_);
    regions.push_back(Share(std::move(reserved[i])));
  }
  return regions;
}

absl::StatusOr<std::vector<std::unique_ptr<Region>>> RegionAllocator::Reserve(
    const std::string& user, const std::vector<Need>& needs) {
  uint64_t total_bytes = 0;
  for (const Need& need : needs) {
    const uint64_t left_bytes = budget_bytes_ - total_bytes;
    if (need.size_bytes > left_bytes || InWholePages(need.size_bytes) > left_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat("the buffers exceed the worker's ",
                                                       FormatBytes(budget_bytes_),
                                                       " of memory for buffers"));
    }
    total_bytes += InWholePages(need.size_bytes);
  }

  Regions evicted;
  std::vector<std::unique_ptr<Region>> regions;
  const std::lock_guard lock(mutex_);
  if (total_bytes > budget_bytes_ - used_bytes_) {
    return absl::UnavailableError(
        absl::StrCat("the buffers need ", FormatBytes(total_bytes), " and only ",
                     FormatBytes(budget_bytes_ - used_bytes_), " is free"));
  }
  uint64_t spare_bytes = budget_bytes_ - used_bytes_ - total_bytes;
  for (const Need& need : needs) {
    const uint64_t bytes = InWholePages(need.size_bytes);
    std::unique_ptr<Region> region =
        TakeIdle(user, bytes, bytes + std::min(bytes / 4, spare_bytes));
    if (region == nullptr) {
      ENCKE_ASSIGN(Fd file, CreateMemoryFile(kMemoryFileName, bytes));
      ENCKE_ASSIGN(Mapping mapping, Mapping::Create(file.get(), bytes));
      region.reset(new Region(user, std::move(file), std::move(mapping)));
    }
    spare_bytes -= region->capacity_bytes() - bytes;
    regions.push_back(std::move(region));
  }
  used_bytes_ = budget_bytes_ - spare_bytes;
  while (idle_bytes_ > spare_bytes) EvictOldest(evicted);
  return regions;
}

std::shared_ptr<Region> RegionAllocator::Share(std::unique_ptr<Region> region) {
  return {region.release(), [allocator = weak_from_this()](Region* returned) {
            std::unique_ptr<Region> owned(returned);
            if (const std::shared_ptr<RegionAllocator> alive = allocator.lock()) {
              alive->Recycle(std::move(owned));
              alive->NotifyChange();
            }
          }};
}

void RegionAllocator::Recycle(std::unique_ptr<Region> region) {
  // Only the same user gets the region again, so it stays registered, unless that would take part
  // of a limit from the regions in use.
  if (region->registrations().any() && transport::MemlockLimitBytes())
    region->registrations().Clear();
  Regions evicted;
  const std::lock_guard lock(mutex_);
  used_bytes_ -= region->capacity_bytes();
  if (region->unusable()) return;
  region->returned_at_ = Now();
  idle_bytes_ += region->capacity_bytes();
  idle_.push_back(std::move(region));
  if (idle_.size() > kMaxIdleRegions) EvictOldest(evicted);
}

void RegionAllocator::Sweep(absl::Time now) {
  Regions evicted;
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && now - *idle_.front()->returned_at_ > kMaxIdleTime) EvictOldest(evicted);
}

// Takes the newest region that fits, so that surplus regions age and are freed.
std::unique_ptr<Region> RegionAllocator::TakeIdle(const std::string& user, uint64_t min_bytes,
                                                  uint64_t max_bytes) {
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const auto& region) {
    return region->user_ == user && region->capacity_bytes() >= min_bytes &&
           region->capacity_bytes() <= max_bytes;
  });
  if (found == idle_.rend()) return nullptr;
  std::unique_ptr<Region> region = std::move(*found);
  idle_.erase(std::prev(found.base()));
  idle_bytes_ -= region->capacity_bytes();
  return region;
}

void RegionAllocator::EvictOldest(Regions& evicted) {
  idle_bytes_ -= idle_.front()->capacity_bytes();
  evicted.splice(evicted.end(), idle_, idle_.begin());
}

}  // namespace encke::storage
