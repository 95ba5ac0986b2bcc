// A cl_mem: a buffer, a sub-buffer or an image. Each is part of one array in the pool's context,
// where an image's rows have no padding.
#pragma once

#include <list>

#include "icd/queue.h"
#include "icd/rectangle.h"

namespace encke::icd {

struct ImageShape {
  cl_image_format format{};
  // With the pitches that the program gave, if any.
  cl_image_desc description{};
  uint64_t pixel_bytes = 0;
  // The layers of an array come after its other dimensions.
  Region whole;
};

class Memory final : public ObjectOf<cl_mem, CL_INVALID_MEM_OBJECT> {
 public:
  struct Facts {
    ContextPtr context;
    cl_mem_flags flags = 0;
    uint64_t size_bytes = 0;
    // With CL_MEM_USE_HOST_PTR.
    char* host_pointer = nullptr;
    // The buffer that a sub-buffer, or an image of a buffer, is part of.
    std::shared_ptr<Memory> parent;
    uint64_t origin = 0;
    std::optional<ImageShape> image;
    // How the whole lies in the memory that mappings use.
    Placement on_host;
  };
  struct Mapping {
    void* pointer;
    Placement on_device;
    Placement on_host;
    Region region;
    bool written;
  };

  explicit Memory(Facts given) : facts(std::move(given)) {}

  cl_mem_object_type type() const {
    return facts.image ? facts.image->description.image_type : CL_MEM_OBJECT_BUFFER;
  }
  // The object that has the array, and where this one starts in it.
  const Memory& root() const { return facts.parent ? facts.parent->root() : *this; }
  uint64_t offset_in_root() const {
    return facts.parent ? facts.parent->offset_in_root() + facts.origin : 0;
  }

  // The array is allocated at its first use. Only for Work::issue, which runs under one mutex.
  absl::StatusOr<client::DeviceArray> View(client::Context& context, uint64_t offset,
                                           uint64_t size_bytes);

  // The program's memory, or else the driver's own, which is made at the first call.
  char* HostBytes();
  void AddMapping(const Mapping& mapping);
  // Fails if the pointer is none of this object's mappings.
  Mapping TakeMapping(void* pointer);
  cl_uint mapping_count();

  // Declared first, so that the program is called once all else has gone.
  DestructorCallbacks on_destruction;
  const Facts facts;

 private:
  std::optional<client::DeviceArray> array_;
  std::mutex mutex_;
  std::shared_ptr<char> own_bytes_;
  std::list<Mapping> mappings_;
};
using MemoryPtr = std::shared_ptr<Memory>;

// Both fail unless the object is of the queue's context.
MemoryPtr FindMemory(const Queue& queue, cl_mem handle);
MemoryPtr FindBuffer(const Queue& queue, cl_mem handle);

// Returns the flags with their default.
cl_mem_flags CheckedFlags(cl_mem_flags flags);
// Likewise for part of a buffer, which inherits from it.
cl_mem_flags InheritedFlags(cl_mem_flags flags, const Memory& parent);
// Checks the pointer against the flags, and uploads what it points to.
cl_mem NewMemory(Memory::Facts facts, void* host_pointer, const Placement& in_host);

void RequireHostMayRead(const Memory& memory);
void RequireHostMayWrite(const Memory& memory);

}  // namespace encke::icd
