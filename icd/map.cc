// A mapping is a read into the host's memory, and its end a write back if it was for writing.
#include "icd/image.h"

namespace encke::icd {
namespace {

struct MapCall {
  QueuePtr queue;
  cl_command_type type;
  bool blocking;
  cl_map_flags flags;
  EventArguments events;
};

void* Map(const MapCall& call, const Location& at, const Region& region, const Placement& on_host) {
  constexpr cl_map_flags kKeepsValues = CL_MAP_READ | CL_MAP_WRITE;
  const bool invalidates = call.flags == CL_MAP_WRITE_INVALIDATE_REGION;
  Require(invalidates || (call.flags & ~kKeepsValues) == 0, CL_INVALID_VALUE);
  Memory& memory = *at.memory;
  // A program that gives no flag may do either.
  const bool written = call.flags != CL_MAP_READ;
  if ((call.flags & CL_MAP_READ) != 0) RequireHostMayRead(memory);
  if (written && call.flags != 0) RequireHostMayWrite(memory);
  char* const base = memory.HostBytes();
  Work read = ReadWork(at, region, base, on_host);
  Enqueue(call.queue, call.type, call.events, invalidates ? Work() : std::move(read),
          call.blocking);
  memory.AddMapping({base + on_host.offset, at.placement, on_host, region, written});
  return base + on_host.offset;
}

void* EnqueueMapBuffer(cl_command_queue handle, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                       size_t offset, size_t size, cl_uint count, const cl_event* wait_list,
                       cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const Placement placement = Placement::Packed({size}).Moved(offset, 0, 0);
  return Map({queue, CL_COMMAND_MAP_BUFFER, blocking != CL_FALSE, flags, {count, wait_list, event}},
             {FindBuffer(*queue, buffer), placement}, {size}, placement);
}

void* EnqueueMapImage(cl_command_queue handle, cl_mem image, cl_bool blocking, cl_map_flags flags,
                      const size_t* origin, const size_t* sizes, size_t* row_pitch,
                      size_t* slice_pitch, cl_uint count, const cl_event* wait_list,
                      cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const ImagePart part = ImagePart::Of(*queue, image, origin, sizes);
  const size_t between_slices = SlicePitchOf(part.location.memory->type(), part.on_host);
  if (row_pitch == nullptr || (slice_pitch == nullptr && between_slices != 0)) {
    throw Error(CL_INVALID_VALUE);
  }
  *row_pitch = part.on_host.row_pitch;
  if (slice_pitch != nullptr) *slice_pitch = between_slices;
  return Map({queue, CL_COMMAND_MAP_IMAGE, blocking != CL_FALSE, flags, {count, wait_list, event}},
             part.location, part.region, part.on_host);
}

void EnqueueUnmapMemObject(cl_command_queue handle, cl_mem object, void* pointer, cl_uint count,
                           const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const MemoryPtr memory = FindMemory(*queue, object);
  // A call that is refused leaves the mapping as it was.
  FindWaitList(*queue->context, count, wait_list);
  const Memory::Mapping mapping = memory->TakeMapping(pointer);
  Enqueue(queue, CL_COMMAND_UNMAP_MEM_OBJECT, {count, wait_list, event},
          mapping.written ? WriteWork({memory, mapping.on_device}, mapping.region,
                                      memory->HostBytes(), mapping.on_host)
                          : Work());
}

}  // namespace

void AddMapCalls(cl_icd_dispatch& table) {
  table.clEnqueueMapBuffer = kEntry<EnqueueMapBuffer>;
  table.clEnqueueMapImage = kEntry<EnqueueMapImage>;
  table.clEnqueueUnmapMemObject = kEntry<EnqueueUnmapMemObject>;
}

}  // namespace encke::icd
