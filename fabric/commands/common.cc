#include "fabric/commands/common.h"

#include <poll.h>

#include <cstring>

#include "base/fd.h"
#include "base/status.h"
#include "transport/rails/sockets.h"

namespace encke::fabric {
namespace {

constexpr size_t kMaxSegments = 4096;

}  // namespace

int CodeOf(int returned) { return returned == -1 && errno != 0 ? errno : std::abs(returned); }

int CreatedOrErrno(Call& call, const char* kind, void* pointer) {
  // A provider that fails without setting errno must not appear to have succeeded.
  if (pointer == nullptr) return errno != 0 ? CodeOf(errno) : -1;
  call.Created(kind, pointer);
  return 0;
}

int AwaitReadable(int fd, absl::Time deadline) {
  return AwaitFd(fd, POLLIN, deadline).ok() ? 0 : ETIMEDOUT;
}

Extent ReadExtent(Call& call) {
  const Json& buffer =
      (call.Has("addr") ? call.OptionalObject("buffer", "buffer", true) : call.Object("buffer"))
          .fields;
  const auto offset = call.Number<int64_t>("offset", 0);
  const auto address = call.Number<uintptr_t>("addr", NumberIn(buffer, "addr") + offset,
                                              "the buffer's, plus offset");
  const auto length = call.Number<uint64_t>(
      "length", std::max<int64_t>(NumberIn(buffer, "length") - offset, 0), "to the buffer's end");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a script may pass any address on purpose.
  return {reinterpret_cast<void*>(address), length};
}

Segments ReadSegments(Call& call, const SegmentNames& names) {
  const Json& list = call.Table(names.list, "or a list of tables, each with addr, length and key");
  const bool needs_region = list.is_null() && !call.Has(names.key) && !call.Has(names.count);
  const Json& region = (needs_region ? call.Object(names.region)
                                     : call.OptionalObject(names.region, names.region, true))
                           .fields;
  const auto offset = call.Number<int64_t>("offset", 0);
  Segment one{};
  call.Read("addr", one.address, NumberIn(region, "addr") + offset, "the region's, plus offset");
  call.Read("length", one.length, std::max<int64_t>(NumberIn(region, "length") - offset, 0),
            "to the region's end");
  call.Read(names.key, one.key, NumberIn(region, names.key), "the region's");
  Segments segments{};
  if (list.is_null()) segments.all.push_back(one);
  Json shown = Json::array();
  for (const Json& part : list) {
    Json& brief = shown.emplace_back();
    for (const char* field : {"addr", "length", names.key}) brief[field] = Field(part, field);
    if (!WholeNumber(Field(part, "addr")) || !WholeNumber(Field(part, "length")) ||
        !WholeNumber(Field(part, names.key))) {
      call.AddError(Invalid("each of ", names.list, " needs addr, length and ", names.key));
    }
    segments.all.push_back({static_cast<uint64_t>(NumberIn(part, "addr")),
                            static_cast<uint32_t>(NumberIn(part, "length")),
                            static_cast<uint32_t>(NumberIn(part, names.key))});
  }
  if (!list.is_null()) {
    for (const char* unused : {names.region, "offset", "addr", "length", names.key}) {
      call.Hide(unused);
    }
    call.Show(names.list, shown);
  }
  segments.count = call.Number(names.count, std::ssize(segments.all), "as many as are given");
  segments.all.resize(std::clamp<int64_t>(segments.count, 0, kMaxSegments));
  for (const Segment& segment : segments.all) segments.total_bytes += segment.length;
  return segments;
}

void SetPrivateData(Call& call, const void* bytes, int64_t length) {
  std::string text;
  if (bytes != nullptr && length > 0) text.assign(static_cast<const char*>(bytes), length);
  text.erase(text.find_last_not_of('\0') + 1);
  call.Set("private_data", text);
  call.Set("private_data_length", length);
}

sockaddr_storage ReadAddress(Call& call, const char* name, const std::string& fallback,
                             const char* fallback_text, uint16_t port) {
  const std::string host = call.Text(name, fallback, fallback_text);
  sockaddr_storage storage{};
  if (host.empty()) return storage;
  const auto found = transport::Resolve(host, port);
  call.AddError(Annotate(found.status(), name));
  if (found.ok()) std::memcpy(&storage, found->front().get(), found->front().length());
  return storage;
}

std::string HostOf(const sockaddr* address) {
  const bool is_ip =
      address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6);
  return is_ip ? transport::SocketAddress(*address).host() : "";
}

}  // namespace encke::fabric
