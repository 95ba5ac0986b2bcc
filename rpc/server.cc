#include "rpc/server.h"

#include <grpc/support/alloc.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>

#include "base/fd.h"
#include "base/files.h"
#include "base/status.h"
#include "base/unique_handle.h"
#include "rpc/call.h"
#include "rpc/settings.h"
#include "rpc/standard_services.h"

namespace encke::rpc {
namespace {

constexpr size_t kMaxOpenCalls = 16384;

absl::Status InUse() {
  return absl::FailedPreconditionError(
      "the address is in use; stop what listens there, or choose another");
}

// gRPC would silently replace a socket that another server is listening on.
absl::Status CheckSocketIsFree(const std::string& path) {
  sockaddr_un name{.sun_family = AF_UNIX};
  if (path.size() >= sizeof name.sun_path) {
    return Invalid("Linux allows a socket's path only ", sizeof name.sun_path - 1, " bytes");
  }
  path.copy(name.sun_path, path.size());
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  ENCKE_TRY(MakePrivateFolder(folder));
  struct stat found {};
  if (lstat(path.c_str(), &found) == 0) {
    if (!S_ISSOCK(found.st_mode)) return Invalid("a file that is not a socket has that name");
    const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(probe.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) == 0) return InUse();
    if (errno == EAGAIN) return InUse();
    if (errno != ECONNREFUSED) return SystemError("cannot tell whether the socket is in use");
  }
  if (access(folder.c_str(), W_OK) != 0) return SystemError("cannot write in ", folder.string());
  return absl::OkStatus();
}

// gRPC gives no reason when it cannot bind, and succeeds if it binds any one of a host's addresses.
absl::Status CheckPortIsFree(const Address& address) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &found);
  if (error != 0) return Invalid(gai_strerror(error));
  const UniqueHandle<addrinfo, freeaddrinfo> owned(found);
  absl::Status last_failure;
  bool bound = false;
  for (; found != nullptr; found = found->ai_next) {
    const Fd probe(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0) {
      bound = true;
    } else if (errno == EADDRINUSE) {
      return InUse();
    } else {
      last_failure = Invalid(SystemError("bind").message());
    }
  }
  return bound ? absl::OkStatus() : last_failure;
}

std::string AddressOfCaller(grpc_call* call) {
  const UniqueHandle<char, gpr_free> peer(grpc_call_get_peer(call));
  return peer.get();
}

}  // namespace

// A listener outlives its Server until gRPC completes the pending call request and the shutdown.
class Server::Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(Reactor& reactor, Methods methods) : reactor_(reactor), server_(CreateServer()) {
    grpc_server_register_completion_queue(server_, reactor_.queue(), nullptr);
    AddStandardServices(methods);
    for (auto& [name, acceptor] : methods) acceptors_[MethodPath(name)] = std::move(acceptor);
  }
  ~Listener() { grpc_server_destroy(server_); }

  absl::StatusOr<Address> Listen(Address address, const Tls* tls) {
    // The umask makes the socket private from the moment it exists. It applies to the whole
    // process, but a stricter mask does other threads no harm.
    static std::mutex mask_mutex;
    const std::lock_guard lock(mask_mutex);
    ENCKE_TRY(address.is_tcp() ? CheckPortIsFree(address) : CheckSocketIsFree(address.path));
    grpc_server_credentials* credentials =
        CreateServerCredentials(address.is_tcp() ? tls : nullptr);
    const mode_t mask = umask(S_IRWXG | S_IRWXO);
    const int port =
        grpc_server_add_http2_port(server_, ListeningName(address).c_str(), credentials);
    umask(mask);
    grpc_server_credentials_release(credentials);
    if (port == 0) {
      return absl::FailedPreconditionError("gRPC refused; GRPC_VERBOSITY=error shows why");
    }
    if (address.is_tcp()) address.port = port;
    return address;
  }

  void Start() {
    grpc_server_start(server_);
    RequestCall();
  }

  void Close() {
    closed_ = true;
    calls_.AbandonAll();
    acceptors_.clear();
    shut_down_ = [self = shared_from_this()](bool) { self->shut_down_ = nullptr; };
    grpc_server_shutdown_and_notify(server_, reactor_.queue(), &shut_down_);
    grpc_server_cancel_all_calls(server_);
  }

 private:
  void RequestCall() {
    grpc_call_details_init(&details_);
    grpc_metadata_array_init(&headers_);
    arrived_ = [self = shared_from_this()](bool ok) { self->OnArrival(ok); };
    grpc_server_request_call(server_, &arrival_, &details_, &headers_, reactor_.queue(),
                             reactor_.queue(), &arrived_);
  }

  void OnArrival(bool ok) {
    arrived_ = nullptr;
    const std::string path(SliceText(details_.method));
    Claim claim = ClaimIn(headers_);
    grpc_call_details_destroy(&details_);
    grpc_metadata_array_destroy(&headers_);
    grpc_call* arrival = std::exchange(arrival_, nullptr);
    if (closed_) {
      if (ok) grpc_call_unref(arrival);
      return;
    }
    RequestCall();
    if (!ok) return;
    const auto call = Call::Adopt(Call::Side::kServer, arrival, reactor_, calls_);
    call->origin = {std::move(claim), AddressOfCaller(arrival)};
    call->Begin(Accept(path, call));
  }

  Stream::Handlers Accept(const std::string& path, const std::shared_ptr<Stream>& stream) {
    const auto found = acceptors_.find(path);
    if (found == acceptors_.end()) {
      stream->Finish(absl::UnimplementedError(absl::StrCat("this server has no method ", path)));
      return {};
    }
    if (calls_.size() > kMaxOpenCalls) {
      stream->Finish(absl::ResourceExhaustedError(
          absl::StrCat("the server has ", kMaxOpenCalls, " calls open; try again later")));
      return {};
    }
    // The acceptor is copied, since running it may destroy the server.
    return Acceptor(found->second)(stream);
  }

  Reactor& reactor_;
  grpc_server* server_;
  // Keyed by the method's path, not by its full name.
  Methods acceptors_;
  CallSet calls_;
  bool closed_ = false;
  Completion arrived_;
  Completion shut_down_;

  // gRPC fills these in when a call arrives.
  grpc_call* arrival_ = nullptr;
  grpc_call_details details_{};
  grpc_metadata_array headers_{};
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Loop& loop,
                                                      const std::vector<Address>& addresses,
                                                      Methods methods, const Tls* tls) {
  std::unique_ptr<Server> server(
      new Server(std::make_shared<Listener>(*loop.reactor_, std::move(methods))));
  for (const Address& address : addresses) {
    const absl::StatusOr<Address> bound = server->listener_->Listen(address, tls);
    ENCKE_TRY(Annotate(bound.status(), "cannot listen on ", address.ToString()));
    server->addresses_.push_back(*bound);
  }
  server->listener_->Start();
  return server;
}

Server::Server(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {}

Server::~Server() { listener_->Close(); }

}  // namespace encke::rpc
