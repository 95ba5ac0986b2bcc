#include "icd/transfers.h"

#include <bit>

#include "base/saturating.h"
#include "base/status.h"

namespace encke::icd {
namespace {

using client::DeviceArray;
using Issued = absl::StatusOr<client::Event>;

void RequireWithin(const Location& at, const Region& region) {
  Require(region.row_bytes > 0 && region.rows > 0 && region.slices > 0 &&
              at.placement.End(region) <= at.memory->facts.size_bytes,
          CL_INVALID_VALUE);
}

absl::StatusOr<client::Pitched> PitchedAt(client::Context& context, const Location& at,
                                          const Region& region) {
  const Placement& placement = at.placement;
  ENCKE_ASSIGN(DeviceArray array,
               at.memory->View(context, placement.offset, placement.Span(region)));
  return client::Pitched{std::move(array), placement.row_pitch, placement.slice_pitch};
}

absl::StatusOr<client::Pitched> NewPacked(client::Context& context, const Region& region) {
  ENCKE_ASSIGN(DeviceArray array, context.Zeros({}, region.size_bytes()));
  return client::Pitched{std::move(array), region.row_bytes, region.row_bytes * region.rows};
}

Issued CopyRegion(client::Context& context, const client::Pitched& from, const client::Pitched& to,
                  const Region& region) {
  if (from.array.size_bytes() == region.size_bytes() &&
      to.array.size_bytes() == region.size_bytes()) {
    return context.Copy(from.array, to.array);
  }
  return context.CopyRectangle(from, to, region.row_bytes, region.rows, region.slices);
}

// Has `set` give values to the region. If it has gaps, that goes by way of an array without any.
Issued SetRegion(client::Context& context, const Location& to, const Region& region,
                 absl::FunctionRef<Issued(const DeviceArray&)> set) {
  ENCKE_ASSIGN(const client::Pitched target, PitchedAt(context, to, region));
  if (to.placement.IsContiguous(region)) return set(target.array);
  ENCKE_ASSIGN(const client::Pitched packed, NewPacked(context, region));
  ENCKE_TRY(set(packed.array).status());
  return CopyRegion(context, packed, target, region);
}

Location InBuffer(const Queue& queue, cl_mem buffer, size_t offset, size_t size) {
  return {FindBuffer(queue, buffer), Placement::Packed({size}).Moved(offset, 0, 0)};
}

Region RegionOf(const size_t* region) {
  Require(region != nullptr && region[0] > 0 && region[1] > 0 && region[2] > 0, CL_INVALID_VALUE);
  return {region[0], region[1], region[2]};
}

Placement PlacementOf(const size_t* origin, const Region& region, size_t row_pitch,
                      size_t slice_pitch) {
  if (row_pitch == 0) row_pitch = region.row_bytes;
  const uint64_t least_slice_pitch = SaturatingMultiply(region.rows, row_pitch);
  if (slice_pitch == 0) slice_pitch = least_slice_pitch;
  Require(origin != nullptr && row_pitch >= region.row_bytes && slice_pitch >= least_slice_pitch &&
              slice_pitch % row_pitch == 0,
          CL_INVALID_VALUE);
  return Placement{0, row_pitch, slice_pitch}.Moved(origin[0], origin[1], origin[2]);
}

void EnqueueReadBuffer(cl_command_queue handle, cl_mem buffer, cl_bool blocking, size_t offset,
                       size_t size, void* host, cl_uint count, const cl_event* wait_list,
                       cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const Location from = InBuffer(*queue, buffer, offset, size);
  RequireHostMayRead(*from.memory);
  Enqueue(queue, CL_COMMAND_READ_BUFFER, {count, wait_list, event},
          ReadWork(from, {size}, host, Placement::Packed({size})), blocking != CL_FALSE);
}

void EnqueueWriteBuffer(cl_command_queue handle, cl_mem buffer, cl_bool blocking, size_t offset,
                        size_t size, const void* host, cl_uint count, const cl_event* wait_list,
                        cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const Location to = InBuffer(*queue, buffer, offset, size);
  RequireHostMayWrite(*to.memory);
  Enqueue(queue, CL_COMMAND_WRITE_BUFFER, {count, wait_list, event},
          WriteWork(to, {size}, host, Placement::Packed({size})), blocking != CL_FALSE);
}

void EnqueueCopyBuffer(cl_command_queue handle, cl_mem from, cl_mem to, size_t from_offset,
                       size_t to_offset, size_t size, cl_uint count, const cl_event* wait_list,
                       cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  Enqueue(queue, CL_COMMAND_COPY_BUFFER, {count, wait_list, event},
          CopyWork(InBuffer(*queue, from, from_offset, size), InBuffer(*queue, to, to_offset, size),
                   {size}));
}

void EnqueueFillBuffer(cl_command_queue handle, cl_mem buffer, const void* pattern,
                       size_t pattern_size, size_t offset, size_t size, cl_uint count,
                       const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const Location to = InBuffer(*queue, buffer, offset, size);
  Require(pattern != nullptr && std::has_single_bit(pattern_size) &&
              pattern_size <= sizeof(cl_long16) && offset % pattern_size == 0 &&
              size % pattern_size == 0 && offset <= to.memory->facts.size_bytes,
          CL_INVALID_VALUE);
  Enqueue(
      queue, CL_COMMAND_FILL_BUFFER, {count, wait_list, event},
      size == 0 ? Work() : FillWork(to, {size}, {static_cast<const char*>(pattern), pattern_size}));
}

void EnqueueReadBufferRect(cl_command_queue handle, cl_mem buffer, cl_bool blocking,
                           const size_t* origin, const size_t* host_origin, const size_t* sizes,
                           size_t row_pitch, size_t slice_pitch, size_t host_row_pitch,
                           size_t host_slice_pitch, void* host, cl_uint count,
                           const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const MemoryPtr from = FindBuffer(*queue, buffer);
  RequireHostMayRead(*from);
  const Region region = RegionOf(sizes);
  Enqueue(queue, CL_COMMAND_READ_BUFFER_RECT, {count, wait_list, event},
          ReadWork({from, PlacementOf(origin, region, row_pitch, slice_pitch)}, region, host,
                   PlacementOf(host_origin, region, host_row_pitch, host_slice_pitch)),
          blocking != CL_FALSE);
}

void EnqueueWriteBufferRect(cl_command_queue handle, cl_mem buffer, cl_bool blocking,
                            const size_t* origin, const size_t* host_origin, const size_t* sizes,
                            size_t row_pitch, size_t slice_pitch, size_t host_row_pitch,
                            size_t host_slice_pitch, const void* host, cl_uint count,
                            const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const MemoryPtr to = FindBuffer(*queue, buffer);
  RequireHostMayWrite(*to);
  const Region region = RegionOf(sizes);
  Enqueue(queue, CL_COMMAND_WRITE_BUFFER_RECT, {count, wait_list, event},
          WriteWork({to, PlacementOf(origin, region, row_pitch, slice_pitch)}, region, host,
                    PlacementOf(host_origin, region, host_row_pitch, host_slice_pitch)),
          blocking != CL_FALSE);
}

void EnqueueCopyBufferRect(cl_command_queue handle, cl_mem source, cl_mem target,
                           const size_t* from_origin, const size_t* to_origin, const size_t* sizes,
                           size_t from_row_pitch, size_t from_slice_pitch, size_t to_row_pitch,
                           size_t to_slice_pitch, cl_uint count, const cl_event* wait_list,
                           cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  Location from{FindBuffer(*queue, source)};
  Location to{FindBuffer(*queue, target)};
  const Region region = RegionOf(sizes);
  from.placement = PlacementOf(from_origin, region, from_row_pitch, from_slice_pitch);
  to.placement = PlacementOf(to_origin, region, to_row_pitch, to_slice_pitch);
  Require(source != target || from.placement.row_pitch == to.placement.row_pitch ||
              from.placement.slice_pitch == to.placement.slice_pitch,
          CL_INVALID_VALUE);
  Enqueue(queue, CL_COMMAND_COPY_BUFFER_RECT, {count, wait_list, event},
          CopyWork(from, to, region));
}

}  // namespace

Work ReadWork(const Location& from, const Region& region, void* host, const Placement& in_host) {
  RequireWithin(from, region);
  Require(host != nullptr, CL_INVALID_VALUE);
  char* const base = static_cast<char*>(host);
  std::span<char> bytes(base + in_host.offset, in_host.Span(region));
  Work work{.destination = bytes};
  if (!in_host.IsContiguous(region)) {
    const auto packed = std::make_shared<std::vector<char>>(region.size_bytes());
    bytes = *packed;
    work.finish = [=] {
      CopyRows(packed->data(), Placement::Packed(region), base, in_host, region);
    };
  }
  work.issue = [=](client::Context& context) -> Issued {
    ENCKE_ASSIGN(const client::Pitched source, PitchedAt(context, from, region));
    if (from.placement.IsContiguous(region)) return context.ReadInto(source.array, bytes);
    ENCKE_ASSIGN(const client::Pitched packed, NewPacked(context, region));
    ENCKE_TRY(CopyRegion(context, source, packed, region).status());
    return context.ReadInto(packed.array, bytes);
  };
  return work;
}

Work WriteWork(const Location& to, const Region& region, const void* host,
               const Placement& in_host) {
  RequireWithin(to, region);
  Require(host != nullptr, CL_INVALID_VALUE);
  const char* const base = static_cast<const char*>(host);
  const std::span<const char> source(base + in_host.offset, in_host.Span(region));
  const auto issue = [=](client::Context& context) {
    std::vector<char> packed;
    if (!in_host.IsContiguous(region)) {
      packed.resize(region.size_bytes());
      CopyRows(base, in_host, packed.data(), Placement::Packed(region), region);
    }
    const auto values =
        client::Array::View(packed.empty() ? source : std::span<const char>(packed));
    return SetRegion(context, to, region,
                     [&](const DeviceArray& array) { return context.Write(array, values); });
  };
  return {.issue = issue, .source = source};
}

Work CopyWork(const Location& from, const Location& to, const Region& region) {
  RequireWithin(from, region);
  RequireWithin(to, region);
  const auto in_root = [](const Location& at) {
    return at.placement.Moved(at.memory->offset_in_root(), 0, 0);
  };
  Require(
      &from.memory->root() != &to.memory->root() || !ShareBytes(in_root(from), in_root(to), region),
      CL_MEM_COPY_OVERLAP);
  return {[=](client::Context& context) -> Issued {
    ENCKE_ASSIGN(const client::Pitched source, PitchedAt(context, from, region));
    ENCKE_ASSIGN(const client::Pitched target, PitchedAt(context, to, region));
    return CopyRegion(context, source, target, region);
  }};
}

Work FillWork(const Location& to, const Region& region, std::string pattern) {
  RequireWithin(to, region);
  return {[to, region, pattern = std::move(pattern)](client::Context& context) {
    return SetRegion(context, to, region, [&](const DeviceArray& array) {
      return context.FillBytes(array, "", pattern);
    });
  }};
}

void AddTransferCalls(cl_icd_dispatch& table) {
  table.clEnqueueReadBuffer = kEntry<EnqueueReadBuffer>;
  table.clEnqueueWriteBuffer = kEntry<EnqueueWriteBuffer>;
  table.clEnqueueCopyBuffer = kEntry<EnqueueCopyBuffer>;
  table.clEnqueueFillBuffer = kEntry<EnqueueFillBuffer>;
  table.clEnqueueReadBufferRect = kEntry<EnqueueReadBufferRect>;
  table.clEnqueueWriteBufferRect = kEntry<EnqueueWriteBufferRect>;
  table.clEnqueueCopyBufferRect = kEntry<EnqueueCopyBufferRect>;
}

}  // namespace encke::icd
