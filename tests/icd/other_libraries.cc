// Stands for a program's own versions of gRPC and protobuf, which the driver must never call.
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming): the names are those libraries'.
extern "C" void grpc_init() { std::abort(); }
extern "C" void grpc_slice_malloc() { std::abort(); }

namespace google::protobuf {

void ShutdownProtobufLibrary() { std::abort(); }

struct MessageLite {
  void SerializeAsString() const;
};
void MessageLite::SerializeAsString() const { std::abort(); }

}  // namespace google::protobuf
// NOLINTEND(readability-identifier-naming)
