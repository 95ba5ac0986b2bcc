// Measures the transfer engine's own cost in processor time, on four rails that move no bytes.
// Each end is a process, and is compared with one pass of the checksum or the cipher alone.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <thread>

#include "absl/functional/function_ref.h"
#include "base/ids.h"
#include "tests/transport/noise.h"
#include "tests/transport/null_rail.h"

namespace encke::transport {
namespace {

// Larger than a processor's cache, as the buffers are for which line rate matters.
constexpr uint64_t kBufferBytes = 512 * kMiB;
constexpr int kPulls = 4;
constexpr int kRounds = 5;

// In seconds for each GB.
struct Cost {
  double all_threads = 0;
  double engine_thread = 0;
  double elapsed = 0;
};

// `work` goes through the buffer kPulls times.
Cost Measure(absl::FunctionRef<void()> work) {
  const auto seconds = [](clockid_t clock) {
    timespec now{};
    clock_gettime(clock, &now);
    return absl::ToDoubleSeconds(absl::DurationFromTimespec(now));
  };
  const Cost before{seconds(CLOCK_PROCESS_CPUTIME_ID), seconds(CLOCK_THREAD_CPUTIME_ID),
                    seconds(CLOCK_MONOTONIC)};
  work();
  const double gigabytes = kPulls * static_cast<double>(kBufferBytes) / 1e9;
  return {(seconds(CLOCK_PROCESS_CPUTIME_ID) - before.all_threads) / gigabytes,
          (seconds(CLOCK_THREAD_CPUTIME_ID) - before.engine_thread) / gigabytes,
          (seconds(CLOCK_MONOTONIC) - before.elapsed) / gigabytes};
}

// On every core, as the engine runs, since cores that share memory slow each other down.
double OnePass(std::span<char> source, std::span<char> sink, bool encrypted) {
  const auto at = [](std::span<char> bytes, uint64_t offset) {
    return reinterpret_cast<unsigned char*>(&bytes[offset]);
  };
  std::atomic<uint64_t> next = 0;
  const auto work = [&] {
    const UniqueHandle<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher(EVP_CIPHER_CTX_new());
    const std::array<unsigned char, 32> key{};
    EVP_EncryptInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, key.data(), key.data());
    for (uint64_t done = 0; (done = next.fetch_add(kBlockBytes)) < kPulls * kBufferBytes;) {
      const uint64_t offset = done % kBufferBytes;
      if (int count = 0; encrypted) {
        EVP_EncryptUpdate(cipher.get(), at(sink, offset), &count, at(source, offset), kBlockBytes);
      } else {
        Checksum(source.subspan(offset, kBlockBytes));
      }
    }
  };
  const auto pass = [&] {
    std::vector<std::jthread> threads(std::thread::hardware_concurrency());
    for (std::jthread& thread : threads) thread = std::jthread(work);
  };
  return Measure(pass).all_threads;
}

Mapping SharedMemory(uint64_t size_bytes) {
  return Mapping::Create(CreateMemoryFile("bench", size_bytes)->get(), size_bytes).value();
}

// The sender's, then the receiver's.
std::array<Cost, 2> Transfer(std::span<char> source, std::span<char> sink, bool encrypted,
                             const std::string& checksum) {
  NullRails rails({.encrypted = encrypted, .copies = false});
  const Mapping shared = SharedMemory(sizeof(Cost));
  Cost& senders = *reinterpret_cast<Cost*>(shared.bytes().data());
  const pid_t node = fork();
  if (node == 0) {
    // The pages of a shared mapping must be touched again after a fork.
    Checksum(source);
    senders = Measure([&] { rails.Serve(source, checksum); });
    _exit(0);
  }
  const Cost receivers = Measure([&] {
    if (const absl::Status status = rails.Pull(sink, kPulls); !status.ok()) {
      std::fprintf(stderr, "%s\n", status.ToString().c_str());
      std::exit(1);
    }
  });
  waitpid(node, nullptr, 0);
  return {senders, receivers};
}

void Run() {
  const Mapping source = SharedMemory(kBufferBytes);
  const Mapping sink = SharedMemory(kBufferBytes);
  FillWithNoise(source.bytes(), 1);
  FillWithNoise(sink.bytes(), 1);
  const auto cache = BlockChecksumCache::Hold();
  const std::string stored = ChecksumOf(source.bytes());
  std::printf("Processor seconds for each GB, as the median of %d rounds. No bytes move.\n",
              kRounds);
  std::printf("%-34s %8s %11s %6s %14s %6s\n", "", "one pass", "all threads", "ratio",
              "engine thread", "GB/s");
  for (const bool encrypted : {false, true}) {
    constexpr std::array kRows = {"sender", "sender, checksums stored", "receiver"};
    // For each row, the five columns.
    std::array<std::array<std::vector<double>, 5>, kRows.size()> samples;
    for (int round = 0; round < kRounds; ++round) {
      const double pass = OnePass(source.bytes(), sink.bytes(), encrypted);
      const auto [fresh, receiver] = Transfer(source.bytes(), sink.bytes(), encrypted, "");
      const std::array costs = {
          fresh, Transfer(source.bytes(), sink.bytes(), encrypted, stored).front(), receiver};
      for (size_t row = 0; row < costs.size(); ++row) {
        const std::array values = {pass, costs[row].all_threads, costs[row].all_threads / pass,
                                   costs[row].engine_thread, 1 / costs[row].elapsed};
        for (size_t at = 0; at < values.size(); ++at) samples[row][at].push_back(values[at]);
      }
    }
    for (size_t row = 0; row < kRows.size(); ++row) {
      for (std::vector<double>& column : samples[row]) std::ranges::sort(column);
      const auto median = [&](size_t column) { return samples[row][column][kRounds / 2]; };
      std::printf("%-9s %-24s %8.3f %11.3f %6.2f %14.4f %6.1f\n", encrypted ? "Encrypted" : "Plain",
                  kRows[row], median(0), median(1), median(2), median(3), median(4));
    }
  }
}

}  // namespace
}  // namespace encke::transport

int main() { encke::transport::Run(); }
