#include "tests/executor/fake_cuda_kernels.h"

#include <dlfcn.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/executor/cubin.h"

namespace fake_cuda {
namespace {

using namespace encke::cuda;

void PerformOnHost(const std::string& folder, const CUfunc_st& function, const LaunchSizes& sizes,
                   void** arguments) {
  const std::string path = folder + "/" + function.name + ".so";
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) return;
  for (const auto& [name, address] : function.owner->variables) {
    void* copy = dlsym(library, name.c_str());
    if (copy != nullptr) std::ranges::copy(Resolve(address), static_cast<char*>(copy));
  }
  std::vector<void*> values(arguments, arguments + function.parameter_bytes.size());
  std::vector<char*> pointers(values.size());
  for (size_t at = 0; at < values.size(); ++at) {
    if (function.parameter_bytes[at] != sizeof(Address)) continue;
    const std::span target = Resolve(ReadAs<Address>(values[at]));
    if (!target.empty()) values[at] = &(pointers[at] = target.data());
  }
  using Kernel = void(const unsigned*, void**);
  reinterpret_cast<Kernel*>(dlsym(library, "perform"))(sizes.data(), values.data());
  dlclose(library);
}

// Up to two ints.
std::string ShowInts(std::span<const char> bytes) {
  std::string text;
  for (size_t at = 0; at + 4 <= std::min<size_t>(bytes.size(), 8); at += 4) {
    text += (at > 0 ? "," : "") + std::to_string(ReadAs<int32_t>(bytes.data(), at));
  }
  return text;
}

// A pointer shows as what it points to, in brackets.
void TraceArguments(const CUfunc_st& function, void** arguments) {
  for (size_t position = 0; position < function.parameter_bytes.size(); ++position) {
    const std::span value(static_cast<char*>(arguments[position]),
                          function.parameter_bytes[position]);
    const std::span target = Resolve(value.size() == 8 ? ReadAs<Address>(value.data()) : 0);
    std::printf(target.empty() ? " %s" : " [%s]",
                ShowInts(target.empty() ? value : target).c_str());
  }
  for (const auto& [name, address] : function.owner->variables) {
    std::printf(" %s=%s", name.c_str(), ShowInts(Resolve(address)).c_str());
  }
  std::printf(" load %d\n", function.owner->number);
}

int Probe(Address out, size_t threads) {
  const std::span<char> bytes = Resolve(out);
  if (bytes.size() / sizeof(int32_t) < threads) return kIllegalAddress;
  for (size_t i = 0; i < threads; ++i) {
    const auto value = static_cast<int32_t>(3 * i + 1);
    std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
  }
  return kSuccess;
}

void Checksums(Address out, Address data, size_t blocks) {
  constexpr size_t kBlockBytes = 1 << 20;
  for (size_t block = 0; block < blocks; ++block) {
    const uint64_t checksum = XXH3_64bits(&Resolve(data)[block * kBlockBytes], kBlockBytes);
    std::memcpy(&Resolve(out)[block * sizeof checksum], &checksum, sizeof checksum);
  }
}

}  // namespace

int Perform(const CUfunc_st& function, const LaunchSizes& sizes, unsigned shared_bytes,
            void** arguments) {
  const auto [grid_x, grid_y, grid_z, block_x, block_y, block_z] = sizes;
  if (std::getenv("FAKE_CUDA_TRACE") != nullptr) {
    std::printf("%s<<<%u,%u,%u %u,%u,%u %u>>>", function.name.c_str(), grid_x, grid_y, grid_z,
                block_x, block_y, block_z, shared_bytes);
    TraceArguments(function, arguments);
  }
  if (function.name.find("encke_probe") != std::string::npos) {
    return Probe(ReadAs<Address>(arguments[0]), size_t{grid_x} * block_x);
  }
  if (function.name == "encke_checksums") {
    Checksums(ReadAs<Address>(arguments[0]), ReadAs<Address>(arguments[1]), grid_x);
  } else if (const char* folder = std::getenv("FAKE_CUDA_ON_HOST")) {
    PerformOnHost(folder, function, sizes, arguments);
  }
  return kSuccess;
}

}  // namespace fake_cuda
