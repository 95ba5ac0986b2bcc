#include "base/framing.h"

#include <endian.h>

#include <cstring>

namespace encke {

void AppendFrame(const google::protobuf::MessageLite& message, std::string& stream) {
  const size_t start = stream.size();
  stream.resize(start + kFrameHeaderBytes);
  message.AppendToString(&stream);
  const uint32_t length = htole32(stream.size() - start - kFrameHeaderBytes);
  std::memcpy(&stream[start], &length, sizeof length);
}

uint32_t FrameLength(const char* header) {
  uint32_t length = 0;
  std::memcpy(&length, header, sizeof length);
  return le32toh(length);
}

}  // namespace encke
