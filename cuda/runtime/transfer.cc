#include "cuda/runtime/transfer.h"

#include <cstring>
#include <numeric>

#include "base/saturating.h"
#include "cuda/runtime/state.h"

namespace encke::cudart {
namespace {

// One side of a transfer that is not empty.
class Side {
 public:
  Side(Rows rows, cudaExtent extent)
      : start_(static_cast<char*>(const_cast<void*>(rows.start))), extent_(extent) {
    Require(start_ != nullptr);
    const bool one_row = extent.height == 1 && extent.depth == 1;
    Require(one_row || rows.row_pitch >= extent.width, cudaErrorInvalidPitchValue);
    row_pitch_ = one_row ? extent.width : rows.row_pitch;
    const size_t slice_bytes = SaturatingMultiply(row_pitch_, extent.height);
    slice_pitch_ = extent.depth == 1 ? slice_bytes : rows.slice_pitch;
    Require(slice_pitch_ >= slice_bytes &&
            SaturatingMultiply(slice_pitch_, extent.depth) <= PTRDIFF_MAX);
    span_ = (extent.depth - 1) * slice_pitch_ + (extent.height - 1) * row_pitch_ + extent.width;
  }

  static Side Packed(const void* start, cudaExtent extent) {
    return {{start, extent.width, extent.width * extent.height}, extent};
  }

  bool on_device() const { return DeviceMemory::IsDeviceAddress(start_); }
  size_t size_bytes() const { return extent_.width * extent_.height * extent_.depth; }
  bool is_packed() const { return span_ == size_bytes(); }
  std::span<char> bytes() const { return {start_, span_}; }
  client::Pitched OnDevice() const {
    return {State::Get().device.View(start_, span_), row_pitch_, slice_pitch_};
  }
  char* Row(size_t number) const {
    return start_ + number / extent_.height * slice_pitch_ + number % extent_.height * row_pitch_;
  }

 private:
  char* start_;
  cudaExtent extent_;
  size_t row_pitch_;
  size_t slice_pitch_;
  size_t span_;
};

bool IsEmpty(cudaExtent extent) {
  return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

// Rows with gaps between them cross to the other side packed, by way of a temporary array.
class Transfer {
 public:
  explicit Transfer(cudaExtent extent) : extent_(extent) {}

  void OnHost(const Side& to, const Side& from) const {
    for (size_t row = 0; row < extent_.height * extent_.depth; ++row) {
      std::memmove(to.Row(row), from.Row(row), extent_.width);
    }
  }

  void OnDevice(const Side& to, const Side& from) {
    const bool overlap = Overlap(to.bytes(), from.Row(0), from.bytes().size());
    if (!overlap && to.is_packed() && from.is_packed()) {
      commands_.Queued(commands_.context().Copy(from.OnDevice().array, to.OnDevice().array));
    } else if (!overlap) {
      CopyRows(to.OnDevice(), from.OnDevice());
    } else {
      CopyRows(to.OnDevice(), PackedCopyOf(from));
    }
  }

  void ToDevice(const Side& to, const Side& from) {
    std::vector<char> packed(from.is_packed() ? 0 : from.size_bytes());
    if (!packed.empty()) OnHost(Side::Packed(packed.data(), extent_), from);
    const std::span<char> bytes = packed.empty() ? from.bytes() : packed;
    Produce(to, [&](const client::DeviceArray& array) {
      return commands_.context().Write(array, client::Array::View(bytes));
    });
  }

  void ToHost(const Side& to, const Side& from, bool waits) {
    HostMemory& host = State::Get().host;
    const client::DeviceArray source =
        (from.is_packed() ? from.OnDevice() : PackedCopyOf(from)).array;
    if (!waits && to.is_packed() && host.KindOf(to.Row(0)))
      return host.ReadLater(source, to.bytes());
    host.BeforeAccess(to.Row(0), to.bytes().size());
    std::vector<char> packed(to.is_packed() ? 0 : to.size_bytes());
    const std::span<char> bytes = packed.empty() ? to.bytes() : packed;
    commands_.Check(commands_.Queued(commands_.context().ReadInto(source, bytes)).Wait());
    if (!packed.empty()) OnHost(to, Side::Packed(packed.data(), extent_));
  }

  void FillOnDevice(const Side& to, char value) {
    // Some runtimes fill one pattern at a time, so it is as wide as can be.
    constexpr size_t kMaxPatternBytes = 128;
    const size_t start = to.is_packed() ? reinterpret_cast<size_t>(to.Row(0)) : 0;
    const std::string pattern(std::gcd(std::gcd(start, to.size_bytes()), kMaxPatternBytes), value);
    Produce(to, [&](const client::DeviceArray& array) {
      return commands_.context().FillBytes(array, "", pattern);
    });
  }

 private:
  client::Pitched Temporary() {
    const size_t slice_bytes = extent_.width * extent_.height;
    const client::DeviceArray array = State::Get().device.NewArray(slice_bytes * extent_.depth);
    return {commands_.ValueOf(array.View(0, slice_bytes * extent_.depth)), extent_.width,
            slice_bytes};
  }

  void CopyRows(const client::Pitched& to, const client::Pitched& from) {
    commands_.Queued(
        commands_.context().CopyRectangle(from, to, extent_.width, extent_.height, extent_.depth));
  }

  client::Pitched PackedCopyOf(const Side& from) {
    const client::Pitched source = from.OnDevice();
    client::Pitched packed = Temporary();
    CopyRows(packed, source);
    return packed;
  }

  // `write` fills a packed array.
  void Produce(const Side& to,
               absl::FunctionRef<absl::StatusOr<client::Event>(const client::DeviceArray&)> write) {
    const client::Pitched target = to.OnDevice();
    const client::Pitched packed = to.is_packed() ? target : Temporary();
    commands_.Queued(write(packed.array));
    if (!to.is_packed()) CopyRows(target, packed);
  }

  CommandStream& commands_ = State::Get().commands;
  const cudaExtent extent_;
};

}  // namespace

void Copy(Rows to, Rows from, cudaExtent extent, bool waits) {
  if (IsEmpty(extent)) return;
  const Side target(to, extent);
  const Side source(from, extent);
  HostMemory& host = State::Get().host;
  // On a GPU such a copy comes after all earlier work, and programs then read what that wrote.
  if (waits && host.awaits_device()) host.Synchronize();
  Transfer transfer(extent);
  if (source.on_device()) {
    return target.on_device() ? transfer.OnDevice(target, source)
                              : transfer.ToHost(target, source, waits);
  }
  host.BeforeAccess(from.start, source.bytes().size());
  if (target.on_device()) return transfer.ToDevice(target, source);
  host.BeforeAccess(to.start, target.bytes().size());
  transfer.OnHost(target, source);
}

void Fill(Rows to, char value, cudaExtent extent) {
  if (IsEmpty(extent)) return;
  const Side target(to, extent);
  if (target.on_device()) return Transfer(extent).FillOnDevice(target, value);
  HostMemory& host = State::Get().host;
  Require(host.KindOf(to.start) && host.KindOf(&target.bytes().back()));
  host.BeforeAccess(to.start, target.bytes().size());
  for (size_t row = 0; row < extent.height * extent.depth; ++row) {
    std::memset(target.Row(row), value, extent.width);
  }
}

}  // namespace encke::cudart
