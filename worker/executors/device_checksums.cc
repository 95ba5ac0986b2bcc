#include "worker/executors/device_checksums.h"

#include <array>
#include <cstring>

#include "base/ids.h"
#include "transport/checksum.h"
#include "worker/executors/builtin_kernels.h"

namespace encke::worker {
namespace {

constexpr uint64_t kThreadsPerBlock = 4;
constexpr absl::Duration kChecksumTimeout = absl::Minutes(1);

// XXH3-64 of exactly 1 MiB, by its specification. Its eight accumulators mix only in pairs, so four
// threads take a pair each.
constexpr char kChecksumKernel[] = R"(
typedef unsigned long long u64;

__device__ u64 key_at(const unsigned char* secret, int offset) {
  u64 key = 0;
  for (int i = 7; i >= 0; --i) key = key << 8 | secret[offset + i];
  return key;
}

__device__ u64 times_halves(u64 x) { return (x & 0xFFFFFFFFull) * (x >> 32); }

__device__ u64 scramble(u64 x, u64 key) { return (x ^ x >> 47 ^ key) * 0x9E3779B1ull; }

extern "C" __global__ void encke_checksums(u64* out, const u64* data, const unsigned char* secret) {
  const u64 seeds[8] = {0xC2B2AE3Dull,         0x9E3779B185EBCA87ull, 0xC2B2AE3D27D4EB4Full,
                        0x165667B19E3779F9ull, 0x85EBCA77C2B2AE63ull, 0x85EBCA77ull,
                        0x27D4EB2F165667C5ull, 0x9E3779B1ull};
  const int lane = 2 * threadIdx.x;
  u64 keys[18];
  for (int i = 0; i < 18; ++i) keys[i] = key_at(secret, 8 * (lane + i));
  u64 even = seeds[lane], odd = seeds[lane + 1];
  const u64* words = data + (u64)blockIdx.x * 131072 + lane;
  for (int round = 0; round < 1024; ++round, words += 128) {
    const bool last = round == 1023;
#pragma unroll
    for (int stripe = 0; stripe < 16; ++stripe) {
      const u64 a = words[8 * stripe], b = words[8 * stripe + 1];
      u64 a_key = keys[stripe], b_key = keys[stripe + 1];
      if (last && stripe == 15) {
        a_key = key_at(secret, 121 + 8 * lane);
        b_key = key_at(secret, 129 + 8 * lane);
      }
      even += b + times_halves(a ^ a_key);
      odd += a + times_halves(b ^ b_key);
    }
    if (!last) even = scramble(even, keys[16]), odd = scramble(odd, keys[17]);
  }
  even ^= key_at(secret, 11 + 8 * lane);
  odd ^= key_at(secret, 19 + 8 * lane);
  __shared__ u64 folded[4];
  folded[threadIdx.x] = even * odd ^ __umul64hi(even, odd);
  __syncthreads();
  u64 hash = 1048576 * seeds[1] + folded[0] + folded[1] + folded[2] + folded[3];
  hash = (hash ^ hash >> 37) * 0x165667919E3779F9ull;
  if (threadIdx.x == 0) out[blockIdx.x] = hash ^ hash >> 32;
})";

}  // namespace

absl::StatusOr<std::vector<uint64_t>> ChecksumsOnDevice(ExecutorProcess& executor, Task& task,
                                                        const std::string& name,
                                                        const storage::Region& region) {
  std::vector<uint64_t> checksums(region.bytes().size() / transport::kBlockBytes);
  const uint64_t result_bytes = std::span(checksums).size_bytes();
  internal::Execute message =
      BuiltinLaunch("checksums", checksums.size() * kThreadsPerBlock, kThreadsPerBlock);
  v1::Call& call = *message.mutable_call();
  call.mutable_bindings(0)->mutable_buffer()->set_size_bytes(result_bytes);
  v1::Array& data = *call.add_bindings()->mutable_buffer();
  data.set_buffer("attached");
  data.set_size_bytes(region.bytes().size());
  call.add_bindings()->mutable_buffer()->set_data(ChecksumSecret());
  internal::Residence& residence = *message.add_residences();
  residence.set_position(1);
  residence.set_before(name);
  residence.set_after(name);
  residence.set_required(true);

  const std::array files = {region.fd()};
  const v1::Program program =
      OneFileProgram(v1::API_CUDA, "encke_checksums", "checksums.cu", kChecksumKernel);
  const internal::Done done =
      executor.Execute(task, {message, files, kChecksumTimeout, FixedProgram(program)}).done;
  if (done.has_failure()) return absl::InternalError(done.failure().message());
  if (done.buffers_size() != 1 || done.buffers(0).size() != result_bytes) {
    return absl::InternalError("the executor broke the protocol");
  }
  std::memcpy(checksums.data(), done.buffers(0).data(), result_bytes);
  return checksums;
}

}  // namespace encke::worker
