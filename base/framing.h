// How messages are delimited in a stream of bytes: a 32-bit little-endian length, then the message.
#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <string>

namespace encke {

inline constexpr size_t kFrameHeaderBytes = sizeof(uint32_t);

void AppendFrame(const google::protobuf::MessageLite& message, std::string& stream);

// The length of the message that follows these kFrameHeaderBytes.
uint32_t FrameLength(const char* header);

}  // namespace encke
