// What a command is, and the helpers that the commands of several APIs share.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "fabric/core/call.h"

// These set a result field, or read a parameter, that is named after a field of an API's struct.
#define ENCKE_SET(object, field, ...) call.Set(#field, (object).field __VA_OPT__(, ) __VA_ARGS__)
#define ENCKE_READ(object, field, ...) call.Read(#field, (object).field, __VA_ARGS__)

namespace encke::fabric {

struct Command {
  const char* name;
  const char* summary;
  std::function<void(Call&)> run;
};
using Commands = std::vector<Command>;

Commands MemoryCommands();
Commands VerbsDeviceCommands();
Commands VerbsQueueCommands();
Commands VerbsWorkCommands();
Commands CmCommands();
Commands DatResourceCommands();
Commands DatEndpointCommands();
Commands DatEventCommands();

// Converts a return value to an errno. A verb may return errno, its negation, or -1 with errno set.
int CodeOf(int returned);
// For an API call that returns null on failure: creates the handle and returns 0, or returns errno.
int CreatedOrErrno(Call& call, const char* kind, void* pointer);
// Returns 0 once the descriptor is readable, or ETIMEDOUT.
int AwaitReadable(int fd, absl::Time deadline);

// Makes a command that takes one handle and destroys its object.
template <typename Result, typename Object>
std::function<void(Call&)> DestroyCommand(const char* kind, Result (*destroy)(Object*)) {
  return [=](Call& call) {
    Handle& handle = call.Object(kind);
    call.Invoke([&] {
      int code = 0;
      if constexpr (std::is_void_v<Result>) {
        destroy(handle.get<Object>());
      } else {
        code = CodeOf(destroy(handle.get<Object>()));
      }
      handle.live &= code != 0;
      return code;
    });
  };
}

struct Extent {
  void* start;
  uint64_t length;
};
// Reads the memory to register, which is part of a buffer, or any address.
Extent ReadExtent(Call& call);

struct Segment {
  uint64_t address;
  uint32_t length;
  uint32_t key;
};
// What an API calls the parameters of a scatter/gather list.
struct SegmentNames {
  const char* region;
  const char* key;
  const char* list;
  const char* count;
};
struct Segments {
  // Padded to `count`, within a limit, so that a count past the given segments reads only zeros.
  std::vector<Segment> all;
  int count;
  uint64_t total_bytes;
};
// Reads a scatter/gather list: either one range of a memory region, or an explicit list.
Segments ReadSegments(Call& call, const SegmentNames& names);

template <typename Length>
struct PrivateData {
  // Padded or cut to `length`, up to 64 KiB.
  std::string bytes;
  Length length;
};
template <typename Length>
PrivateData<Length> ReadPrivateData(Call& call, const char* length_name) {
  std::string bytes = call.Text("private_data", "");
  const auto length = call.Number<Length>(length_name, std::ssize(bytes), "that of private_data");
  bytes.resize(std::clamp<int64_t>(length, 0, UINT16_MAX));
  return {std::move(bytes), length};
}
// Sets the result's private data, without the trailing zeros that transports add as padding.
void SetPrivateData(Call& call, const void* bytes, int64_t length);

// Reads an IP address from the parameter `name`. Empty text gives AF_UNSPEC.
sockaddr_storage ReadAddress(Call& call, const char* name, const std::string& fallback,
                             const char* fallback_text, uint16_t port);
// Formats an IPv4 or IPv6 address. Returns an empty string for any other.
std::string HostOf(const sockaddr* address);

}  // namespace encke::fabric
