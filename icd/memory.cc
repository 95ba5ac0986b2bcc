#include "icd/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/status.h"
#include "icd/pool.h"
#include "icd/transfers.h"

namespace encke::icd {
namespace {

constexpr cl_mem_flags kKernelAccess = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
constexpr cl_mem_flags kHostAccess =
    CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
constexpr cl_mem_flags kHostPointer =
    CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host_pointer) {
  Memory::Facts facts{Find<Context>(context), CheckedFlags(flags), size};
  Require(size > 0 && size <= Pool::Get().device().runtime().max_buffer_bytes(),
          CL_INVALID_BUFFER_SIZE);
  return NewMemory(std::move(facts), host_pointer, Placement::Packed({size}));
}

cl_mem CreateBufferWithProperties(cl_context context, const cl_mem_properties* properties,
                                  cl_mem_flags flags, size_t size, void* host_pointer) {
  Require(properties == nullptr || *properties == 0, CL_INVALID_PROPERTY);
  return CreateBuffer(context, flags, size, host_pointer);
}

cl_mem CreateSubBuffer(cl_mem handle, cl_mem_flags flags, cl_buffer_create_type type,
                       const void* info) {
  const MemoryPtr parent = Find<Memory>(handle);
  Require(!parent->facts.image && !parent->facts.parent, CL_INVALID_MEM_OBJECT);
  flags = InheritedFlags(flags, *parent);
  Require(type == CL_BUFFER_CREATE_TYPE_REGION && info != nullptr, CL_INVALID_VALUE);
  const auto [origin, size] = *static_cast<const cl_buffer_region*>(info);
  Require(size > 0, CL_INVALID_BUFFER_SIZE);
  Require(size <= parent->facts.size_bytes && origin <= parent->facts.size_bytes - size,
          CL_INVALID_VALUE);
  const uint64_t alignment = Pool::Get().device().Limit(CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
  Require(origin % std::max<uint64_t>(alignment, 1) == 0, CL_MISALIGNED_SUB_BUFFER_OFFSET);
  char* const host = parent->facts.host_pointer;
  return Publish(std::make_shared<Memory>(Memory::Facts{parent->facts.context, flags, size,
                                                        host != nullptr ? host + origin : nullptr,
                                                        parent, origin}));
}

void GetMemObjectInfo(cl_mem handle, cl_mem_info name, size_t capacity, void* value, size_t* size) {
  const MemoryPtr memory = Find<Memory>(handle);
  const Memory::Facts& facts = memory->facts;
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_MEM_TYPE:
      return answer.Give<cl_mem_object_type>(memory->type());
    case CL_MEM_FLAGS:
      return answer.Give<cl_mem_flags>(facts.flags);
    case CL_MEM_SIZE:
      return answer.Give<size_t>(facts.size_bytes);
    case CL_MEM_HOST_PTR:
      return answer.Give<void*>(facts.host_pointer);
    case CL_MEM_MAP_COUNT:
      return answer.Give<cl_uint>(memory->mapping_count());
    case CL_MEM_REFERENCE_COUNT:
      return answer.Give<cl_uint>(memory->references());
    case CL_MEM_CONTEXT:
      return answer.Give<cl_context>(facts.context->handle());
    case CL_MEM_ASSOCIATED_MEMOBJECT:
      return answer.Give<cl_mem>(facts.parent ? facts.parent->handle() : nullptr);
    case CL_MEM_OFFSET:
      return answer.Give<size_t>(facts.origin);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void SetMemObjectDestructorCallback(cl_mem handle, void(CL_CALLBACK* notify)(cl_mem, void*),
                                    void* data) {
  const MemoryPtr memory = Find<Memory>(handle);
  Require(notify != nullptr, CL_INVALID_VALUE);
  memory->on_destruction.Add([=] { notify(handle, data); });
}

// The context keeps all its arrays on one device, so there is nothing to do.
void EnqueueMigrateMemObjects(cl_command_queue handle, cl_uint objects_count, const cl_mem* objects,
                              cl_mem_migration_flags flags, cl_uint count,
                              const cl_event* wait_list, cl_event* event) {
  constexpr cl_mem_migration_flags kKnown =
      CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
  const QueuePtr queue = Find<Queue>(handle);
  Require(objects_count > 0 && objects != nullptr && (flags & ~kKnown) == 0, CL_INVALID_VALUE);
  for (cl_mem object : std::span(objects, objects_count)) FindMemory(*queue, object);
  Enqueue(queue, CL_COMMAND_MIGRATE_MEM_OBJECTS, {count, wait_list, event});
}

}  // namespace

absl::StatusOr<client::DeviceArray> Memory::View(client::Context& context, uint64_t offset,
                                                 uint64_t size_bytes) {
  if (facts.parent) return facts.parent->View(context, facts.origin + offset, size_bytes);
  if (!array_) {
    ENCKE_ASSIGN(array_, context.Zeros({}, facts.size_bytes));
  }
  return array_->View(offset, size_bytes);
}

char* Memory::HostBytes() {
  if (facts.host_pointer != nullptr) return facts.host_pointer;
  if (facts.parent) return facts.parent->HostBytes() + facts.origin;
  const std::lock_guard lock(mutex_);
  if (!own_bytes_) {
    // Pages take memory only once a mapping has used them.
    void* pages = mmap(nullptr, facts.size_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Require(pages != MAP_FAILED, CL_MAP_FAILURE);
    own_bytes_.reset(static_cast<char*>(pages),
                     [size = facts.size_bytes](char* bytes) { munmap(bytes, size); });
  }
  return own_bytes_.get();
}

void Memory::AddMapping(const Mapping& mapping) {
  const std::lock_guard lock(mutex_);
  mappings_.push_back(mapping);
}

Memory::Mapping Memory::TakeMapping(void* pointer) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(mappings_, pointer, &Mapping::pointer);
  Require(found != mappings_.end(), CL_INVALID_VALUE);
  const Mapping mapping = *found;
  mappings_.erase(found);
  return mapping;
}

cl_uint Memory::mapping_count() {
  const std::lock_guard lock(mutex_);
  return mappings_.size();
}

MemoryPtr FindMemory(const Queue& queue, cl_mem handle) {
  MemoryPtr memory = Find<Memory>(handle);
  Require(memory->facts.context == queue.context, CL_INVALID_CONTEXT);
  return memory;
}

MemoryPtr FindBuffer(const Queue& queue, cl_mem handle) {
  MemoryPtr memory = FindMemory(queue, handle);
  Require(!memory->facts.image, CL_INVALID_MEM_OBJECT);
  return memory;
}

cl_mem_flags CheckedFlags(cl_mem_flags flags) {
  Require((flags & ~(kKernelAccess | kHostAccess | kHostPointer)) == 0 &&
              std::popcount(flags & kKernelAccess) <= 1 &&
              std::popcount(flags & kHostAccess) <= 1 &&
              ((flags & CL_MEM_USE_HOST_PTR) == 0 || (flags & kHostPointer) == CL_MEM_USE_HOST_PTR),
          CL_INVALID_VALUE);
  return (flags & kKernelAccess) == 0 ? flags | CL_MEM_READ_WRITE : flags;
}

cl_mem_flags InheritedFlags(cl_mem_flags flags, const Memory& parent) {
  const cl_mem_flags whole = parent.facts.flags;
  if ((flags & kKernelAccess) == 0) flags |= whole & kKernelAccess;
  if ((flags & kHostAccess) == 0) flags |= whole & kHostAccess;
  const auto differs = [&](cl_mem_flags group) { return (flags & group) != (whole & group); };
  Require((CheckedFlags(flags) & kHostPointer) == 0 &&
              ((whole & CL_MEM_READ_WRITE) != 0 || !differs(kKernelAccess)) &&
              ((whole & kHostAccess) == 0 || (flags & CL_MEM_HOST_NO_ACCESS) != 0 ||
               !differs(kHostAccess)),
          CL_INVALID_VALUE);
  return flags | (whole & kHostPointer);
}

cl_mem NewMemory(Memory::Facts facts, void* host_pointer, const Placement& in_host) {
  const bool has_values = (facts.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)) != 0;
  Require(has_values == (host_pointer != nullptr), CL_INVALID_HOST_PTR);
  const Region whole = facts.image ? facts.image->whole : Region{facts.size_bytes};
  facts.on_host = Placement::Packed(whole);
  if ((facts.flags & CL_MEM_USE_HOST_PTR) != 0) {
    facts.host_pointer = static_cast<char*>(host_pointer);
    facts.on_host = in_host;
  }
  const auto memory = std::make_shared<Memory>(std::move(facts));
  if (has_values) {
    const Work write = WriteWork({memory, Placement::Packed(whole)}, whole, host_pointer, in_host);
    memory->facts.context->scheduler.IssueAtOnce(
        write.source, [&](client::Context& context) { return write.issue(context).status(); });
  }
  return Publish(memory);
}

void RequireHostMayRead(const Memory& memory) {
  Require((memory.facts.flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)) == 0,
          CL_INVALID_OPERATION);
}

void RequireHostMayWrite(const Memory& memory) {
  Require((memory.facts.flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS)) == 0,
          CL_INVALID_OPERATION);
}

void AddMemoryCalls(cl_icd_dispatch& table) {
  table.clCreateBuffer = kEntry<CreateBuffer>;
  table.clCreateBufferWithProperties = kEntry<CreateBufferWithProperties>;
  table.clCreateSubBuffer = kEntry<CreateSubBuffer>;
  table.clRetainMemObject = kEntry<Retain<Memory>>;
  table.clReleaseMemObject = kEntry<Release<Memory>>;
  table.clGetMemObjectInfo = kEntry<GetMemObjectInfo>;
  table.clSetMemObjectDestructorCallback = kEntry<SetMemObjectDestructorCallback>;
  table.clEnqueueMigrateMemObjects = kEntry<EnqueueMigrateMemObjects>;
}

}  // namespace encke::icd
