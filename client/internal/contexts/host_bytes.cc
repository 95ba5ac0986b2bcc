#include "client/internal/contexts/host_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "client/internal/memory.h"

namespace encke::client {
namespace {

constexpr size_t kMaxFilesInUse = 64;
constexpr size_t kMaxIdleFiles = 16;
constexpr uint64_t kMaxIdleBytes = 512 * kMiB;

// Calls `use` with the offset and size of each part. A thread is worth starting for a part of 4
// MiB.
void InParallel(size_t size_bytes, absl::FunctionRef<void(size_t, size_t)> use) {
  static const size_t most = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  const size_t parts = std::clamp<size_t>(size_bytes / (4 * kMiB), 1, most);
  const size_t each = size_bytes / parts;
  std::vector<std::jthread> helpers;
  for (size_t part = 0; part + 1 < parts; ++part) {
    helpers.push_back(StartThreadWithoutSignals([=] { use(part * each, each); }));
  }
  use((parts - 1) * each, size_bytes - (parts - 1) * each);
}

}  // namespace

void CopyBytes(std::span<const char> from, std::span<char> to) {
  InParallel(from.size(), [&](size_t offset, size_t size_bytes) {
    std::copy_n(from.data() + offset, size_bytes, to.data() + offset);
  });
}

void ZeroBytes(std::span<char> bytes) {
  InParallel(bytes.size(), [&](size_t offset, size_t size_bytes) {
    std::fill_n(bytes.data() + offset, size_bytes, '\0');
  });
}

absl::StatusOr<std::unique_ptr<HostBytes>> HostBytes::OnHeap(uint64_t size_bytes) {
  auto made = std::make_unique<HostBytes>();
  ENCKE_ASSIGN(made->heap_, AllocateBytes(size_bytes));
  made->bytes_ = {made->heap_.get(), size_bytes};
  return made;
}

absl::StatusOr<std::unique_ptr<HostBytes>> HostBytes::InFile(uint64_t size_bytes) {
  auto made = std::make_unique<HostBytes>();
  ENCKE_ASSIGN(made->file_, CreateMemoryFile("encke-context", size_bytes));
  ENCKE_ASSIGN(Mapping mapping, Mapping::Create(made->fd(), size_bytes));
  made->bytes_ = made->mapping_.emplace(std::move(mapping)).bytes();
  return made;
}

absl::Status HostBytes::ReplaceFile() {
  ENCKE_ASSIGN(const Fd file, CreateMemoryFile("encke-context", bytes_.size()));
  if (mmap(bytes_.data(), bytes_.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(),
           0) == MAP_FAILED ||
      dup3(file.get(), fd(), O_CLOEXEC) < 0) {
    return SystemError("cannot take a shared array back from its worker");
  }
  return absl::OkStatus();
}

absl::StatusOr<HostBytesPtr> HostMemory::Allocate(uint64_t size_bytes) {
  std::unique_lock lock(mutex_);
  const bool in_file = size_bytes > kMaxInlineMoveBytes && files_in_use_ < kMaxFilesInUse;
  lock.unlock();
  if (in_file) return AllocateInFile(size_bytes);
  return HostBytes::OnHeap(size_bytes);
}

absl::StatusOr<HostBytesPtr> HostMemory::AllocateInFile(uint64_t size_bytes) {
  const std::lock_guard lock(mutex_);
  const auto idle =
      std::ranges::find(idle_, size_bytes, [](const auto& bytes) { return bytes->bytes().size(); });
  std::unique_ptr<HostBytes> made;
  if (idle == idle_.end()) {
    ENCKE_ASSIGN(made, HostBytes::InFile(size_bytes));
  } else {
    made = std::move(*idle);
    idle_.erase(idle);
    idle_bytes_ -= size_bytes;
  }
  ++files_in_use_;
  return HostBytesPtr(made.release(), [memory = weak_from_this()](HostBytes* done) {
    std::unique_ptr<HostBytes> bytes(done);
    if (const auto owner = memory.lock()) owner->Recycle(std::move(bytes));
  });
}

void HostMemory::Recycle(std::unique_ptr<HostBytes> bytes) {
  const std::lock_guard lock(mutex_);
  --files_in_use_;
  if (bytes->abandoned_) return;
  idle_bytes_ += bytes->bytes().size();
  idle_.push_back(std::move(bytes));
  for (; idle_.size() > kMaxIdleFiles || idle_bytes_ > kMaxIdleBytes; idle_.pop_front()) {
    idle_bytes_ -= idle_.front()->bytes().size();
  }
}

void HostMemory::FreeIdle() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

absl::StatusOr<HostBytesPtr> HostMemory::CopyOf(const transport::Source& source) {
  ENCKE_ASSIGN(HostBytesPtr copy, Allocate(transport::SizeOf(source)));
  ENCKE_TRY(CopySource(source, copy->bytes()));
  return copy;
}

absl::Status CopySource(const transport::Source& source, std::span<char> bytes) {
  if (const auto* file = std::get_if<transport::FileRange>(&source)) {
    return transport::ReadRange(*file, bytes);
  }
  CopyBytes(std::get<std::span<const char>>(source), bytes);
  return absl::OkStatus();
}

}  // namespace encke::client
