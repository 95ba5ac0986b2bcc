// The commands that allocate buffers, and fill and verify them with test patterns.
#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "fabric/commands/common.h"

namespace encke::fabric {
namespace {

// The expected contents of a range: a seeded pseudo-random stream, or one repeated byte.
class Pattern {
 public:
  explicit Pattern(Call& call)
      : seed_(call.Number<uint64_t>("seed", 1)),
        start_(call.Number<uint64_t>("start", 0, "0: the place in the pattern of the first byte")),
        byte_(call.Number<uint8_t>("byte", 0, "none; otherwise it replaces the pattern")),
        is_constant_(call.Has("byte")) {
    for (const char* unused : {"seed", "start"}) {
      if (is_constant_) call.Hide(unused);
    }
    if (!is_constant_) call.Hide("byte");
  }

  char At(uint64_t offset) const {
    const uint64_t place = start_ + offset;
    return static_cast<char>(Word(place / 8) >> (8 * (place % 8)));
  }

  void Write(std::span<char> bytes) const {
    for (size_t offset = 0; offset < bytes.size();) {
      if ((start_ + offset) % 8 == 0 && bytes.size() - offset >= 8) {
        const uint64_t word = htole64(Word((start_ + offset) / 8));
        std::memcpy(&bytes[offset], &word, sizeof word);
        offset += sizeof word;
      } else {
        bytes[offset] = At(offset);
        ++offset;
      }
    }
  }

  std::string Bytes(size_t count) const {
    std::string bytes(count, '\0');
    Write(bytes);
    return bytes;
  }

 private:
  uint64_t Word(uint64_t index) const {
    constexpr uint64_t kEachByte = 0x0101010101010101;
    if (is_constant_) return byte_ * kEachByte;
    uint64_t mixed = (index + (seed_ << 40) + seed_) * 0x9e3779b97f4a7c15;
    mixed ^= mixed >> 29;
    // No byte is 0, so the zeros of a new buffer are never mistaken for data that has arrived.
    return mixed | kEachByte;
  }

  const uint64_t seed_;
  const uint64_t start_;
  const uint8_t byte_;
  const bool is_constant_;
};

// Unlike the API's commands, these access the memory themselves, so they check the bounds.
std::span<char> ReadRange(Call& call, std::optional<int64_t> default_length = std::nullopt) {
  const Handle& buffer = call.Object("buffer");
  if (!buffer.live) call.AddError(Invalid(buffer.name, " has been freed"));
  const uint64_t size = NumberIn(buffer.fields, "length");
  const auto offset = call.Number<uint64_t>("offset", 0);
  const auto length =
      default_length
          ? call.Number<uint64_t>("length", *default_length)
          : call.Number<uint64_t>("length", size - std::min(size, offset), "to the buffer's end");
  if (offset <= size && length <= size - offset) return {buffer.get<char>() + offset, length};
  call.AddError(
      Invalid("the range ends at byte ", offset + length, ", and ", buffer.name, " has ", size));
  return {};
}

void MakeBuffer(Call& call) {
  const auto length = call.Number<size_t>("length", 4 * kKiB);
  call.ReadHandleName();
  call.Invoke([&] {
    const size_t mapped = std::max<size_t>(length, 1);
    void* memory =
        mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return errno;
    call.Set("addr", reinterpret_cast<intptr_t>(memory));
    call.Set("length", length);
    call.Created("buffer", memory).storage = {memory, [mapped](void* at) { munmap(at, mapped); }};
    return 0;
  });
}

void FreeBuffer(Call& call) {
  Handle& buffer = call.Object("buffer");
  call.InvokeVoid([&] {
    buffer.storage.reset();
    buffer.live = false;
  });
}

void Fill(Call& call) {
  const std::span<char> range = ReadRange(call);
  const Pattern pattern(call);
  call.InvokeVoid([&] { pattern.Write(range); });
}

void SetDifferences(Call& call, std::span<const char> found, const std::string& expected) {
  size_t wrong = 0;
  if (std::memcmp(found.data(), expected.data(), found.size()) != 0) {
    for (size_t offset = 0; offset < found.size(); ++offset) {
      if (found[offset] == expected[offset] || wrong++ > 0) continue;
      call.Set("first_wrong", offset);
      call.Set("expected_byte", static_cast<uint8_t>(expected[offset]));
      call.Set("actual_byte", static_cast<uint8_t>(found[offset]));
    }
  }
  call.Set("wrong_bytes", wrong);
}

void Verify(Call& call) {
  const std::span<const char> range = ReadRange(call);
  const Pattern pattern(call);
  call.WantByDefault("wrong_bytes", 0);
  call.InvokeVoid([&] { SetDifferences(call, range, pattern.Bytes(range.size())); });
}

void WatchLastByte(Call& call) {
  const std::span<const char> range = ReadRange(call);
  const Pattern pattern(call);
  const absl::Time deadline = call.Deadline();
  if (range.empty()) call.AddError(Invalid("an empty range has no last byte"));
  call.Invoke([&] {
    // Reused, so that no page fault delays the start of the watch or the copy that follows it.
    static std::string& seen = *new std::string;
    seen.resize(range.size());
    const char expected = pattern.At(range.size() - 1);
    const volatile char& last = range.back();
    call.Set("waited", last != expected);
    for (uint32_t spins = 0; last != expected; ++spins) {
      if (spins % 1024 == 0 && Now() >= deadline) return ETIMEDOUT;
    }
    std::atomic_thread_fence(std::memory_order_acquire);
    // Copy backwards, since any bytes that are still in flight most likely belong near the end.
    for (size_t end = range.size(); end > 0;) {
      const size_t piece = std::min<size_t>(end, 4 * kKiB);
      end -= piece;
      std::memcpy(&seen[end], &range[end], piece);
    }
    SetDifferences(call, seen, pattern.Bytes(range.size()));
    return 0;
  });
}

void ChecksumRange(Call& call) {
  const std::span<const char> range = ReadRange(call);
  call.InvokeVoid([&] { call.Set("checksum", static_cast<int64_t>(Checksum(range))); });
}

void Peek(Call& call) {
  const std::span<const char> range = ReadRange(call, sizeof(int64_t));
  call.InvokeVoid([&] {
    call.Set("bytes", std::string(range.begin(), range.end()));
    if (int64_t value = 0; range.size() == sizeof value) {
      std::memcpy(&value, range.data(), sizeof value);
      call.Set("value", value);
    }
  });
}

void Poke(Call& call) {
  const auto value = call.Number<int64_t>("value", 0);
  std::string bytes = call.Text("bytes", "", "the 8 of value, in this host's order");
  if (call.Has("bytes")) {
    call.Hide("value");
  } else {
    bytes.assign(reinterpret_cast<const char*>(&value), sizeof value);
  }
  const std::span<char> range = ReadRange(call, std::ssize(bytes));
  call.InvokeVoid([&] {
    bytes.resize(range.size());
    std::ranges::copy(bytes, range.begin());
  });
}

}  // namespace

Commands MemoryCommands() {
  return {{"buffer", "Make zeroed memory that starts on a page", MakeBuffer},
          {"free_buffer", "Unmap it, even if it is registered", FreeBuffer},
          {"fill", "Write a pattern", Fill},
          {"verify", "Compare every byte with a pattern", Verify},
          {"watch_last_byte", "Spin until the last byte has come, and count those that have not",
           WatchLastByte},
          {"checksum", "The XXH3-64 of a range", ChecksumRange},
          {"peek", "Read some bytes, or a 64-bit value", Peek},
          {"poke", "Write them", Poke}};
}

}  // namespace encke::fabric
