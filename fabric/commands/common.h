// The commands that scripts have, and what several of them share.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fabric/core/call.h"

// A result, or a parameter, that has the name of a field of the API's struct.
#define ENCKE_SET(object, field, ...) call.Set(#field, (object).field __VA_OPT__(, ) __VA_ARGS__)
#define ENCKE_READ(object, field, ...) call.Read(#field, (object).field, __VA_ARGS__)

namespace encke::fabric {

struct Command {
  const char* name;
  const char* summary;
  std::function<void(Call&)> run;
};
using Commands = std::vector<Command>;

void AddMemoryCommands(Commands& commands);
void AddVerbsDeviceCommands(Commands& commands);
void AddVerbsQueueCommands(Commands& commands);
void AddVerbsWorkCommands(Commands& commands);
void AddCmCommands(Commands& commands);
void AddDatResourceCommands(Commands& commands);
void AddDatEndpointCommands(Commands& commands);
void AddDatEventCommands(Commands& commands);

const Commands& AllCommands();
struct Description {
  std::vector<Parameter> parameters;
  std::vector<Parameter> offers;
};
Description Describe(const Command& command);
// Of one command, or for an empty topic of all.
absl::StatusOr<std::string> Help(const std::string& topic);

// Verbs return errno, or its negation, or -1 and set it.
int CodeOf(int returned);
// For a call that returns null on failure. Otherwise it becomes a handle.
int CreatedOrErrno(Call& call, const char* kind, void* pointer);
// 0 once the descriptor is readable, or ETIMEDOUT.
int AwaitReadable(int fd, absl::Time deadline);

// A command that destroys its one handle.
template <typename Object>
std::function<void(Call&)> Destroys(const char* kind, int (*destroy)(Object*)) {
  return [=](Call& call) {
    Handle& handle = call.Object(kind);
    call.Make([&] {
      const int code = CodeOf(destroy(handle.get<Object>()));
      handle.live &= code != 0;
      return code;
    });
  };
}

struct Extent {
  void* start;
  uint64_t length;
};
// Memory to register: part of a buffer, or any address.
Extent ReadExtent(Call& call);

struct Segment {
  uint64_t address;
  uint32_t length;
  uint32_t key;
};
// How an API names a region and its parts.
struct SegmentWords {
  const char* region;
  const char* key;
  const char* list;
  const char* count;
};
struct Segments {
  // Padded, so that a count past those that were given reads no other memory.
  std::vector<Segment> all;
  int count;
  uint64_t total_bytes;
};
// One part of a region, or a list of them.
Segments ReadSegments(Call& call, const SegmentWords& words);

template <typename Length>
struct PrivateData {
  // Padded to the length, within reason.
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
// Without the zeros with which transports pad it.
void SetPrivateData(Call& call, const void* bytes, int64_t length);

// An IP address from the parameter of this name. Empty text is AF_UNSPEC.
sockaddr_storage ReadAddress(Call& call, const char* name, const std::string& fallback,
                             const char* fallback_text, uint16_t port);
// Empty unless it is IPv4 or IPv6.
std::string HostOf(const sockaddr* address);

}  // namespace encke::fabric
