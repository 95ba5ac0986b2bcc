// A stand-in for NVIDIA's driver, for hosts without a GPU and for faults that a GPU will not make
// on demand. Put build/tests/fake-cuda on LD_LIBRARY_PATH. It loads real CUBINs and checks each
// call as the driver does, but by itself performs only the kernels encke_probe and encke_checksums:
// any other succeeds and leaves memory as it was. Kernels run at once, and the one stream of copies
// as late as the driver might. A copy that writes what a kernel has used, without waiting for it,
// is refused.
//
//   FAKE_CUDA_UUID     32 hex digits
//   FAKE_CUDA_PCI      as 0000:3b:00
//   FAKE_CUDA_ARCH     90 for sm_90, the default
//   FAKE_CUDA_VERSION  the driver's: 13000 by default
//   FAKE_CUDA_MEMORY   in bytes: 1 GiB by default
//   FAKE_CUDA_TRACE    if set, each kernel prints what it was launched with
//   FAKE_CUDA_PTXAS    the program that assembles PTX; without it, all PTX is too new
//   FAKE_CUDA_ON_HOST  a folder, where KERNEL.so performs that kernel: see tests/e2e/cuda_on_host.h
//   FAKE_CUDA_EXCLUSIVE  if set, one process at a time has a context, by a lock on the next file
//   FAKE_CUDA_NODE     a file that the driver needs, and makes unless the process has no_new_privs
//   FAKE_CUDA_FAULTS   the path of a file that is read at every call, so it may come, change and go
//
// Each line of that file is `FUNCTION CODE [KERNEL]`: the function returns that CUresult, or with
// the code `hang` waits until the line has gone. With KERNEL, the line holds only while the latest
// launch is of a kernel with that in its name. As on a GPU, a fault's code is then returned by
// every call of that process.
//
//   cuCtxSynchronize 700 saxpy    saxpy faults, and the probe passes
//   cuCtxSynchronize 214          every kernel meets a memory error: the device is broken
//   cuCtxSynchronize hang saxpy   saxpy never ends
//   cuInit 100                    there is no GPU
#include <elf.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "executor/cuda/api.h"
#include "tests/executor/cubin.h"
#include "tests/executor/fake_cuda_kernels.h"

using namespace encke::cuda;
using namespace fake_cuda;

struct CUctx_st {};

struct CUstream_st {};

struct CUevent_st {
  // The number of queued operations that come before this event.
  size_t after = 0;
  // The same for launches.
  size_t launches = 0;
  std::chrono::steady_clock::time_point recorded;
};

namespace {

constexpr int kNotInitialized = 3;
constexpr int kDeviceUnavailable = 46;
constexpr int kInvalidContext = 201;
constexpr int kEccUncorrectable = 214;
constexpr int kMaxThreads = 1024;
constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr int kOptInSharedBytes = 227 * 1024;

// Whole pages, so that a file can be mapped over them.
template <typename T>
struct PageAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    return static_cast<T*>(mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  }
  void deallocate(T* start, size_t count) { munmap(start, count * sizeof(T)); }
  bool operator==(const PageAllocator&) const = default;
};
using DeviceBytes = std::vector<char, PageAllocator<char>>;

struct State {
  bool initialised = false;
  CUctx_st context;
  CUctx_st* current = nullptr;
  int sticky_error = kSuccess;
  std::string latest_kernel;
  int loads = 0;
  // The host faults on these addresses.
  Address next_address = Address{1} << 60;
  std::map<Address, DeviceBytes> memory;
  std::map<const char*, std::vector<char>> pinned;
  // The queued operations that have yet to run, and the number that have run.
  std::deque<std::function<void()>> queued;
  size_t done = 0;
  // How many kernels have been launched, and how many of them the copies are ordered after.
  size_t launches = 0;
  size_t launches_awaited = 0;
  // By the end of each allocation: the latest launch that was given it.
  std::map<const char*, size_t> last_launch;
};

State state;

void DoQueued(size_t until = SIZE_MAX) {
  for (; state.done < until && !state.queued.empty(); state.queued.pop_front(), ++state.done) {
    state.queued.front()();
  }
}

// The driver would take other memory too, but without the overlap for which these calls are made.
bool IsPinned(const void* start, size_t size) {
  const auto* const begin = static_cast<const char*>(start);
  return std::ranges::any_of(state.pinned, [&](const auto& entry) {
    return begin >= entry.first && begin + size <= entry.first + entry.second.size();
  });
}

std::string Setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

bool IsExclusive() { return std::getenv("FAKE_CUDA_EXCLUSIVE") != nullptr; }

size_t MemoryBytes() { return std::stoull(Setting("FAKE_CUDA_MEMORY", "1073741824")); }

std::string InjectedFault(const std::string& function) {
  std::ifstream file(Setting("FAKE_CUDA_FAULTS", ""));
  for (std::string line; std::getline(file, line);) {
    std::string name;
    std::string code;
    std::string kernel;
    std::istringstream(line) >> name >> code >> kernel;
    if (name == function && state.latest_kernel.find(kernel) != std::string::npos) return code;
  }
  return "";
}

enum class Needs { kNothing, kDriver, kContext };

// The error that a call returns regardless of its arguments, or 0.
int Enter(const std::string& symbol, Needs needs) {
  if (needs != Needs::kNothing && !state.initialised) return kNotInitialized;
  if (needs == Needs::kContext && state.current == nullptr) return kInvalidContext;
  if (needs == Needs::kContext && state.sticky_error != kSuccess) return state.sticky_error;
  std::string fault;
  while ((fault = InjectedFault(symbol.substr(0, symbol.find('_')))) == "hang") {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const int code = static_cast<int>(std::strtol(fault.c_str(), nullptr, 10));
  if (code == kEccUncorrectable ||
      (code >= kIllegalAddress && code <= kLaunchFailed && code != kLaunchOutOfResources)) {
    state.sticky_error = code;
  }
  return code;
}

#define ENTER(needs) \
  if (const int code = Enter(__func__, Needs::needs)) return code

Address Allocate(DeviceBytes content) {
  const Address address = state.next_address;
  state.next_address += (content.size() / 256 + 2) * 256;
  state.memory[address] = std::move(content);
  return address;
}

// Whether a copy may write there: in an allocation, and after the kernels that use it.
bool MayWrite(Address address, size_t size) {
  const std::span<char> bytes = Resolve(address);
  return bytes.size() >= size &&
         state.last_launch[bytes.data() + bytes.size()] <= state.launches_awaited;
}

void LoadImage(const char* image, CUmod_st& loaded) {
  const Cubin cubin = Cubin::Read(image);
  for (const auto& [name, kernel] : cubin.kernels) {
    loaded.functions[name] = {name, &loaded, kernel.parameter_bytes, kernel.static_shared_bytes,
                              kDefaultSharedBytes - kernel.static_shared_bytes};
  }
  for (const auto& [name, value] : cubin.variables) {
    loaded.variables[name] = Allocate(DeviceBytes(value.begin(), value.end()));
  }
}

// Empty if it is not valid PTX.
std::string Assemble(const char* ptx) {
  const int input = memfd_create("ptx", 0);
  const int output = memfd_create("cubin", 0);
  const auto path = [](int file) { return "/dev/fd/" + std::to_string(file); };
  std::ofstream(path(input)) << ptx;
  const std::string command = Setting("FAKE_CUDA_PTXAS", "") + " -arch sm_" +
                              Setting("FAKE_CUDA_ARCH", "90") + " -o " + path(output) + " " +
                              path(input);
  std::ostringstream cubin;
  // NOLINTNEXTLINE(bugprone-command-processor): the test sets every word of it.
  if (std::system(command.c_str()) == 0) cubin << std::ifstream(path(output)).rdbuf();
  close(input);
  close(output);
  return cubin.str();
}

int Describe(int code, bool by_name, const char** text) {
  static const std::map<int, std::pair<const char*, const char*>> kErrors = {
      {kInvalidValue, {"CUDA_ERROR_INVALID_VALUE", "a bad value"}},
      {kOutOfMemory, {"CUDA_ERROR_OUT_OF_MEMORY", "no memory"}},
      {kEccUncorrectable, {"CUDA_ERROR_ECC_UNCORRECTABLE", "a memory error"}},
      {kIllegalAddress, {"CUDA_ERROR_ILLEGAL_ADDRESS", "a bad address"}}};
  *text = nullptr;
  if (!kErrors.contains(code)) return kInvalidValue;
  *text = by_name ? kErrors.at(code).first : kErrors.at(code).second;
  return kSuccess;
}

}  // namespace

std::span<char> fake_cuda::Resolve(Address address) {
  auto after = state.memory.upper_bound(address);
  if (after == state.memory.begin()) return {};
  auto& [start, bytes] = *--after;
  return std::span(bytes).subspan(std::min<size_t>(address - start, bytes.size()));
}

extern "C" {

int cuInit(unsigned flags) {
  ENTER(kNothing);
  if (const std::string node = Setting("FAKE_CUDA_NODE", ""); !node.empty()) {
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0) std::ofstream(node).flush();
    if (access(node.c_str(), F_OK) != 0) return kNoDevice;
  }
  state.initialised = flags == 0;
  return state.initialised ? kSuccess : kInvalidValue;
}

int cuDriverGetVersion(int* version) {
  *version = std::stoi(Setting("FAKE_CUDA_VERSION", "13000"));
  return kSuccess;
}

// NVRTC calls this to reach the driver's own cache, and works without it.
int cuGetExportTable(const void** table, const Uuid* /*id*/) {
  *table = nullptr;
  return kInvalidValue;
}

int cuGetErrorName(int code, const char** name) { return Describe(code, true, name); }

int cuGetErrorString(int code, const char** text) { return Describe(code, false, text); }

int cuDeviceGetCount(int* count) {
  ENTER(kDriver);
  *count = 1;
  return kSuccess;
}

int cuDeviceGet(int* device, int ordinal) {
  ENTER(kDriver);
  *device = ordinal;
  return ordinal == 0 ? kSuccess : kInvalidValue;
}

int cuDeviceGetName(char* name, int size, int /*device*/) {
  ENTER(kDriver);
  std::snprintf(name, size, "Fake GPU");
  return kSuccess;
}

int cuDeviceGetUuid_v2(Uuid* uuid, int /*device*/) {
  ENTER(kDriver);
  const std::string digits = Setting("FAKE_CUDA_UUID", "00112233445566778899aabbccddeeff");
  for (size_t at = 0; at < uuid->size(); ++at) {
    (*uuid)[at] = static_cast<char>(std::stoi(digits.substr(2 * at, 2), nullptr, 16));
  }
  return kSuccess;
}

int cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) {
  ENTER(kDriver);
  *bytes = MemoryBytes();
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  ENTER(kDriver);
  const std::string pci = Setting("FAKE_CUDA_PCI", "0000:3b:00");
  const int architecture = std::stoi(Setting("FAKE_CUDA_ARCH", "90"));
  const std::map<int, int> values = {{kDeviceMaxBlockThreads, kMaxThreads},
                                     {kDeviceMaxBlockX, 1024},
                                     {kDeviceMaxBlockY, 1024},
                                     {kDeviceMaxBlockZ, 64},
                                     {kDeviceMaxGridX, INT32_MAX},
                                     {kDeviceMaxGridY, 65535},
                                     {kDeviceMaxGridZ, 65535},
                                     {kDeviceSharedBytes, kDefaultSharedBytes},
                                     {kDeviceOptInSharedBytes, kOptInSharedBytes},
                                     {kDeviceComputeMode, IsExclusive() ? kExclusiveProcess : 0},
                                     {kDeviceClockKhz, 1980000},
                                     {kDeviceMultiprocessors, 132},
                                     {kDevicePciDomain, std::stoi(pci.substr(0, 4), nullptr, 16)},
                                     {kDevicePciBus, std::stoi(pci.substr(5, 2), nullptr, 16)},
                                     {kDevicePciSlot, std::stoi(pci.substr(8, 2), nullptr, 16)},
                                     {kDeviceMajor, architecture / 10},
                                     {kDeviceMinor, architecture % 10}};
  if (!values.contains(attribute)) return kInvalidValue;
  *value = values.at(attribute);
  return kSuccess;
}

int cuDevicePrimaryCtxRetain(CUctx_st** context, int /*device*/) {
  ENTER(kDriver);
  if (IsExclusive()) {
    static const int file = open(Setting("FAKE_CUDA_FAULTS", "").c_str(), O_RDONLY | O_CLOEXEC);
    if (flock(file, LOCK_EX | LOCK_NB) != 0) return kDeviceUnavailable;
  }
  *context = &state.context;
  return kSuccess;
}

int cuDevicePrimaryCtxRelease_v2(int /*device*/) { return Enter(__func__, Needs::kDriver); }

int cuCtxSetCurrent(CUctx_st* context) {
  ENTER(kDriver);
  state.current = context;
  return kSuccess;
}

int cuCtxSynchronize() {
  DoQueued();
  state.launches_awaited = state.launches;
  return Enter(__func__, Needs::kContext);
}

int cuCtxSetLimit(int limit, size_t /*value*/) {
  ENTER(kContext);
  return limit == kPrintfFifoBytes ? kSuccess : kInvalidValue;
}

int cuModuleLoadData(CUmod_st** loaded, const void* image) {
  ENTER(kContext);
  std::string assembled;
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) {
    if (std::getenv("FAKE_CUDA_PTXAS") == nullptr) return kUnsupportedPtxVersion;
    assembled = Assemble(static_cast<const char*>(image));
    if (assembled.empty()) return kInvalidPtx;
    image = assembled.data();
  }
  *loaded = new CUmod_st{.number = ++state.loads};
  LoadImage(static_cast<const char*>(image), **loaded);
  return kSuccess;
}

int cuModuleUnload(CUmod_st* loaded) {
  for (const auto& [name, address] : loaded->variables) state.memory.erase(address);
  delete loaded;
  return kSuccess;
}

int cuModuleGetFunction(CUfunc_st** function, CUmod_st* loaded, const char* name) {
  ENTER(kContext);
  if (!loaded->functions.contains(name)) return kNotFound;
  *function = &loaded->functions[name];
  return kSuccess;
}

int cuModuleGetGlobal_v2(Address* address, size_t* size, CUmod_st* loaded, const char* name) {
  ENTER(kContext);
  if (!loaded->variables.contains(name)) return kNotFound;
  *address = loaded->variables[name];
  *size = Resolve(*address).size();
  return kSuccess;
}

int cuFuncGetAttribute(int* value, int attribute, CUfunc_st* function) {
  ENTER(kContext);
  *value = attribute == kFunctionMaxBlockThreads ? kMaxThreads : function->static_shared_bytes;
  return attribute <= kFunctionStaticSharedBytes ? kSuccess : kInvalidValue;
}

int cuFuncSetAttribute(CUfunc_st* function, int attribute, int value) {
  ENTER(kContext);
  if (attribute != kFunctionMaxDynamicSharedBytes ||
      value + function->static_shared_bytes > kOptInSharedBytes) {
    return kInvalidValue;
  }
  function->max_dynamic_shared_bytes = value;
  return kSuccess;
}

int cuFuncGetParamInfo(CUfunc_st* function, size_t position, size_t* /*offset*/, size_t* size) {
  ENTER(kContext);
  if (position >= function->parameter_bytes.size()) return kInvalidValue;
  *size = function->parameter_bytes[position];
  return kSuccess;
}

int cuMemAlloc_v2(Address* address, size_t size) {
  ENTER(kContext);
  if (size == 0) return kInvalidValue;
  size_t total = size;
  for (const auto& [start, bytes] : state.memory) total += bytes.size();
  if (total > MemoryBytes()) return kOutOfMemory;
  *address = Allocate(DeviceBytes(size, -1));
  return kSuccess;
}

int cuMemFree_v2(Address address) {
  ENTER(kContext);
  DoQueued();
  return state.memory.erase(address) == 1 ? kSuccess : kInvalidValue;
}

// The dma-buf is a memory file, which a test can write to as a NIC would.
int cuMemGetHandleForAddressRange(void* handle, Address address, size_t size, int type,
                                  unsigned long long /*flags*/) {
  ENTER(kContext);
  if (type != kDmaBufHandle || !state.memory.contains(address) || Resolve(address).size() < size ||
      size % getpagesize() != 0) {
    return kInvalidValue;
  }
  const int file = *static_cast<int*>(handle) = memfd_create("dma-buf", 0);
  if (ftruncate(file, static_cast<off_t>(size)) != 0 ||
      mmap(Resolve(address).data(), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
           0) == MAP_FAILED) {
    return kOutOfMemory;
  }
  return kSuccess;
}

int cuMemHostAlloc(void** start, size_t size, unsigned /*flags*/) {
  ENTER(kContext);
  std::vector<char> bytes(size);
  *start = bytes.data();
  state.pinned[static_cast<char*>(*start)] = std::move(bytes);
  return kSuccess;
}

int cuMemFreeHost(void* start) {
  DoQueued();
  return state.pinned.erase(static_cast<char*>(start)) == 1 ? kSuccess : kInvalidValue;
}

int cuMemcpyHtoD_v2(Address address, const void* source, size_t size) {
  ENTER(kContext);
  if (Resolve(address).size() < size) return kInvalidValue;
  std::memcpy(Resolve(address).data(), source, size);
  return kSuccess;
}

int cuStreamCreate(CUstream_st** stream, unsigned flags) {
  ENTER(kContext);
  if (flags != kStreamNonBlocking) return kInvalidValue;
  *stream = new CUstream_st;
  return kSuccess;
}

int cuStreamDestroy_v2(CUstream_st* stream) {
  delete stream;
  return kSuccess;
}

int cuStreamWaitEvent(CUstream_st* stream, CUevent_st* event, unsigned /*flags*/) {
  ENTER(kContext);
  if (stream == nullptr) DoQueued(event->after);
  if (stream != nullptr) state.launches_awaited = std::max(state.launches_awaited, event->launches);
  return kSuccess;
}

int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t size, CUstream_st* stream) {
  ENTER(kContext);
  const auto copy = [=] { std::memcpy(Resolve(to).data(), Resolve(from).data(), size); };
  if (std::min(Resolve(from).size(), Resolve(to).size()) < size) return kInvalidValue;
  // The default stream is that of the kernels.
  if (stream == nullptr) return copy(), kSuccess;
  if (!MayWrite(to, size)) return kInvalidValue;
  state.queued.emplace_back(copy);
  return kSuccess;
}

int cuMemsetD8Async(Address address, unsigned char value, size_t size, CUstream_st* /*stream*/) {
  ENTER(kContext);
  if (!MayWrite(address, size)) return kInvalidValue;
  state.queued.emplace_back([=] { std::memset(Resolve(address).data(), value, size); });
  return kSuccess;
}

int cuMemcpyHtoDAsync_v2(Address address, const void* source, size_t size,
                         CUstream_st* /*stream*/) {
  ENTER(kContext);
  if (!MayWrite(address, size) || !IsPinned(source, size)) return kInvalidValue;
  state.queued.emplace_back([=] { std::memcpy(Resolve(address).data(), source, size); });
  return kSuccess;
}

int cuMemcpyDtoHAsync_v2(void* destination, Address address, size_t size, CUstream_st* /*stream*/) {
  ENTER(kContext);
  if (Resolve(address).size() < size || !IsPinned(destination, size)) return kInvalidValue;
  state.queued.emplace_back([=] { std::memcpy(destination, Resolve(address).data(), size); });
  return kSuccess;
}

int cuEventCreate(CUevent_st** event, unsigned /*flags*/) {
  ENTER(kContext);
  *event = new CUevent_st;
  return kSuccess;
}

int cuEventDestroy_v2(CUevent_st* event) {
  delete event;
  return kSuccess;
}

int cuEventRecord(CUevent_st* event, CUstream_st* stream) {
  ENTER(kContext);
  event->after = stream != nullptr ? state.done + state.queued.size() : 0;
  event->launches = stream == nullptr ? state.launches : 0;
  event->recorded = std::chrono::steady_clock::now();
  return kSuccess;
}

int cuEventSynchronize(CUevent_st* event) {
  DoQueued(event->after);
  return Enter(__func__, Needs::kContext);
}

int cuEventElapsedTime(float* milliseconds, CUevent_st* start, CUevent_st* end) {
  ENTER(kContext);
  *milliseconds = std::chrono::duration<float, std::milli>(end->recorded - start->recorded).count();
  return kSuccess;
}

int cuLaunchKernel(CUfunc_st* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   CUstream_st* /*stream*/, void** arguments, void** /*extra*/) {
  state.latest_kernel = function->name;
  ENTER(kContext);
  ++state.launches;
  for (size_t at = 0; at < function->parameter_bytes.size(); ++at) {
    if (function->parameter_bytes[at] != sizeof(Address)) continue;
    const std::span<char> bytes = Resolve(ReadAs<Address>(arguments[at]));
    if (!bytes.empty()) state.last_launch[bytes.data() + bytes.size()] = state.launches;
  }
  if (block_x * block_y * block_z > kMaxThreads ||
      std::cmp_greater(shared_bytes, function->max_dynamic_shared_bytes)) {
    return kInvalidValue;
  }
  const LaunchSizes sizes = {grid_x, grid_y, grid_z, block_x, block_y, block_z};
  state.sticky_error = Perform(*function, sizes, shared_bytes, arguments);
  return kSuccess;
}

}  // extern "C"

#define SAME_TYPE(name, theirs, suffix, parameters) \
  static_assert(std::is_same_v<decltype(DriverApi::name), decltype(&theirs##suffix)>);
ENCKE_DRIVER_FUNCTIONS(SAME_TYPE)
