#include "rpc/settings.h"

#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <grpcpp/version_info.h>
#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <grpc/credentials.h>
#endif

#include <cstdlib>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/clock.h"

namespace encke::rpc {
namespace {

constexpr char kTokenHeader[] = "authorization";
constexpr char kAsUserHeader[] = "encke-as";
constexpr absl::string_view kBearer = "Bearer ";

grpc_arg Setting(const char* name, int value) {
  return {.type = GRPC_ARG_INTEGER, .key = const_cast<char*>(name), .value = {.integer = value}};
}

// gRPC reads an address as a URI.
std::string PercentEncoded(absl::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("/.-_:", c)) {
      encoded += c;
    } else {
      absl::StrAppend(&encoded, "%", absl::Hex(static_cast<uint8_t>(c), absl::kZeroPad2));
    }
  }
  return encoded;
}

auto SettingsFor(const ChannelOptions& options) {
  const auto silence_ms = static_cast<int>(absl::ToInt64Milliseconds(options.keepalive_timeout()));
  return std::vector{
      Setting(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxMessageBytes),
      // A silent peer is noticed within the sum of these two.
      Setting(GRPC_ARG_KEEPALIVE_TIME_MS, silence_ms / 3),
      Setting(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, silence_ms - silence_ms / 3),
      // Zero lifts the limit, on the pings that are sent and on those that are tolerated.
      Setting(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
      Setting(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),
      // Despite its name, this is how long an attempt to connect may take.
      Setting(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3'000),
      Setting(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
      Setting(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1'000),
      Setting(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
      Setting(GRPC_ARG_ENABLE_CHANNELZ, 0),
      // Only the caller knows what is safe to repeat.
      Setting(GRPC_ARG_ENABLE_RETRIES, 0),
      Setting(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
  };
}

grpc_channel_credentials* CredentialsOf(const Tls& tls) {
  grpc_ssl_pem_key_cert_pair identity{tls.key.c_str(), tls.certificate.c_str()};
  return grpc_ssl_credentials_create(tls.authorities.empty() ? nullptr : tls.authorities.c_str(),
                                     tls.key.empty() ? nullptr : &identity, nullptr, nullptr);
}

// From version 1.65, gRPC logs through Abseil.
void SilenceGrpcLog() {
#if GRPC_CPP_VERSION_MINOR < 65
  gpr_set_log_function([](gpr_log_func_args*) {});
#else
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#endif
}

// By default gRPC resolves names with c-ares. Debian's gRPC 1.51 shuts down that library's sockets
// after they were closed, and so cuts whichever connection of the process has their number by then.
// The system's resolver also knows the same names as the data path does. Only the environment can
// choose it, and the program's own children should not inherit that choice.
void InitWithSystemResolver() {
  constexpr char kVariable[] = "GRPC_DNS_RESOLVER";
  if (std::getenv(kVariable) != nullptr) return grpc_init();
  setenv(kVariable, "native", /*replace=*/0);
  grpc_init();
  unsetenv(kVariable);
}

}  // namespace

void StartGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (std::getenv("GRPC_VERBOSITY") == nullptr) SilenceGrpcLog();
    // Debian builds Abseil with this check on, which puts a graph search in each of gRPC's locks.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    InitWithSystemResolver();
  });
}

grpc_server* CreateServer(const char* setting, void* pointer) {
  static constexpr grpc_arg_pointer_vtable kUnowned = {
      [](void* given) { return given; }, [](void* /*given*/) {},
      [](void* a, void* b) { return std::less()(a, b) ? -1 : int{a != b}; }};
  auto settings = SettingsFor({});
  settings.push_back({.type = GRPC_ARG_POINTER,
                      .key = const_cast<char*>(setting),
                      .value = {.pointer = {pointer, &kUnowned}}});
  const grpc_channel_args arguments{settings.size(), settings.data()};
  return grpc_server_create(&arguments, nullptr);
}

grpc_server_credentials* CreateServerCredentials(const Tls* tls) {
  if (tls == nullptr) return grpc_insecure_server_credentials_create();
  grpc_ssl_pem_key_cert_pair own{tls->key.c_str(), tls->certificate.c_str()};
  return grpc_ssl_server_credentials_create(nullptr, &own, 1, /*force_client_auth=*/0, nullptr);
}

grpc_channel* CreateChannel(const Address& address, const ChannelOptions& options) {
  auto settings = SettingsFor(options);
  const Tls* tls = options.tls && address.is_tcp() ? &*options.tls : nullptr;
  if (tls != nullptr && !tls->server_name.empty()) {
    settings.push_back({.type = GRPC_ARG_STRING,
                        .key = const_cast<char*>(GRPC_SSL_TARGET_NAME_OVERRIDE_ARG),
                        .value = {.string = const_cast<char*>(tls->server_name.c_str())}});
  }
  const grpc_channel_args arguments{settings.size(), settings.data()};
  grpc_channel_credentials* credentials =
      tls != nullptr ? CredentialsOf(*tls) : grpc_insecure_credentials_create();
  grpc_channel* channel = grpc_channel_create(TargetName(address).c_str(), credentials, &arguments);
  grpc_channel_credentials_release(credentials);
  return channel;
}

ClaimHeaders::ClaimHeaders(const Claim& claim) {
  const auto add = [this](const char* name, const std::string& value) {
    headers_.push_back(
        {grpc_slice_from_static_string(name), grpc_slice_from_copied_string(value.c_str())});
  };
  if (!claim.token.empty()) add(kTokenHeader, absl::StrCat(kBearer, claim.token));
  if (!claim.as_user.empty()) add(kAsUserHeader, claim.as_user);
}

ClaimHeaders::~ClaimHeaders() {
  for (const grpc_metadata& header : headers_) grpc_slice_unref(header.value);
}

grpc_op ClaimHeaders::SendOperation() {
  return {.op = GRPC_OP_SEND_INITIAL_METADATA,
          .data = {.send_initial_metadata = {headers_.size(), headers_.data()}}};
}

absl::string_view SliceText(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

Claim ClaimIn(const grpc_metadata_array& headers) {
  Claim claim;
  for (size_t i = 0; i < headers.count; ++i) {
    const absl::string_view name = SliceText(headers.metadata[i].key);
    absl::string_view value = SliceText(headers.metadata[i].value);
    if (absl::StartsWithIgnoreCase(value, kBearer)) value.remove_prefix(kBearer.size());
    if (name == kTokenHeader) claim.token = std::string(value);
    if (name == kAsUserHeader) claim.as_user = std::string(value);
  }
  return claim;
}

std::string ListeningName(const Address& address) { return PercentEncoded(address.ToString()); }

std::string TargetName(const Address& address) {
  return absl::StrCat(address.is_tcp() ? "dns:///" : "", ListeningName(address));
}

std::string MethodPath(const std::string& method) {
  std::string path = "/" + method;
  if (const size_t dot = path.rfind('.'); dot != std::string::npos) path[dot] = '/';
  return path;
}

gpr_timespec GrpcDeadline(absl::Time deadline) {
  if (deadline == absl::InfiniteFuture()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const absl::Duration left = deadline - Now();
  if (left <= absl::ZeroDuration()) return gpr_time_0(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(absl::ToInt64Microseconds(left), GPR_TIMESPAN));
}

}  // namespace encke::rpc
