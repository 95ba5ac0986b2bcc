// Initializes gRPC, and converts Encke's options, addresses and claims for it. Outside rpc/, only
// the benchmarks' echo server may use this.
#pragma once

#include <grpc/grpc.h>

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/units.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"

namespace encke::rpc {

inline constexpr uint64_t kMaxMessageBytes = 64 * kMiB;

// Starts gRPC for the life of the process. Its log is silent unless GRPC_VERBOSITY is set, since
// every error reaches a caller as a status.
void StartGrpc();

// The caller must destroy the result. The server gets one more setting, which is a pointer.
grpc_server* CreateServer(const char* setting, void* pointer);
grpc_server_credentials* CreateServerCredentials(const Tls* tls);
grpc_channel* CreateChannel(const Address& address, const ChannelOptions& options);

// The request headers that carry a claim. The object must live until gRPC has sent them.
class ClaimHeaders {
 public:
  explicit ClaimHeaders(const Claim& claim);
  ClaimHeaders(const ClaimHeaders&) = delete;
  ClaimHeaders& operator=(const ClaimHeaders&) = delete;
  ~ClaimHeaders();

  grpc_op SendOperation();

 private:
  std::vector<grpc_metadata> headers_;
};
Claim ClaimIn(const grpc_metadata_array& headers);

// An address in the notation that gRPC needs for listening, and for connecting.
std::string ListeningName(const Address& address);
std::string TargetName(const Address& address);

// encke.v1.Broker.Run becomes /encke.v1.Broker/Run.
std::string MethodPath(const std::string& method);

absl::string_view SliceText(const grpc_slice& slice);
gpr_timespec GrpcDeadline(absl::Time deadline);

}  // namespace encke::rpc
