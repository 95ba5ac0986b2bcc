// Soft-RoCE cannot register a dma-buf. Preloaded, this lets it register a memory file in the same
// way: at an address that the caller chooses, and that is not where the pages are mapped.
#include <infiniband/verbs.h>
#include <sys/mman.h>

extern "C" ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova,
                                     int fd, int access) {
  void* pages =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (pages == MAP_FAILED) return nullptr;
  ibv_mr* region = ibv_reg_mr_iova2(pd, pages, length, iova, access);
  munmap(pages, length);
  return region;
}
