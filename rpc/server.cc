#include "rpc/server.h"

#include <fcntl.h>
#include <grpc/support/alloc.h>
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

// The interface behind the ExternalConnectionAcceptor of gRPC's C++ library, which its C library
// offers too, but declares only in src/core/lib/iomgr/tcp_server.h.
namespace grpc_core {
class TcpServerFdHandler {
 public:
  virtual ~TcpServerFdHandler() = default;
  virtual void Handle(int listener_fd, int fd, grpc_byte_buffer* pending_read) = 0;
};
}  // namespace grpc_core

namespace encke::rpc {
namespace {

// Listening at this name makes gRPC store its handler where the server's setting of that name
// points.
constexpr char kAdoptedName[] = "external:0";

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

absl::Status GrpcRefused() {
  return absl::FailedPreconditionError("gRPC refused; GRPC_VERBOSITY=error shows why");
}

std::string AddressOfCaller(grpc_call* call) {
  const UniqueHandle<char, gpr_free> peer(grpc_call_get_peer(call));
  return peer.get();
}

}  // namespace

// A listener outlives its Server until gRPC completes the pending call request and the shutdown.
class Server::Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(Reactor& reactor, Methods methods)
      : reactor_(reactor), server_(CreateServer(kAdoptedName, &adopter_)) {
    grpc_server_register_completion_queue(server_, reactor_.queue(), nullptr);
    AddStandardServices(methods);
    for (auto& [name, acceptor] : methods) acceptors_[MethodPath(name)] = std::move(acceptor);
  }
  ~Listener() { grpc_server_destroy(server_); }

  absl::Status ListenAt(const Address& address) {
    // The umask makes the socket private from the moment it exists. It applies to the whole
    // process, but a stricter mask does other threads no harm.
    static std::mutex mask_mutex;
    const std::lock_guard lock(mask_mutex);
    ENCKE_TRY(CheckSocketIsFree(address.path));
    const mode_t mask = umask(S_IRWXG | S_IRWXO);
    const int port = AddPort(ListeningName(address), nullptr);
    umask(mask);
    return port != 0 ? absl::OkStatus() : GrpcRefused();
  }

  absl::Status PrepareToAdopt(const Tls* tls) {
    if (adopter_ == nullptr) AddPort(kAdoptedName, tls);
    return adopter_ != nullptr ? absl::OkStatus() : GrpcRefused();
  }

  void Adopt(const Fd& socket) {
    // gRPC closes the descriptor that it is given.
    const int copy = fcntl(socket.get(), F_DUPFD_CLOEXEC, 0);
    if (copy >= 0) adopter_->Handle(/*listener_fd=*/-1, copy, nullptr);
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
  int AddPort(const std::string& name, const Tls* tls) {
    const UniqueHandle<grpc_server_credentials, grpc_server_credentials_release> credentials(
        CreateServerCredentials(tls));
    return grpc_server_add_http2_port(server_, name.c_str(), credentials.get());
  }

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
  grpc_core::TcpServerFdHandler* adopter_ = nullptr;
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
    Listener& listener = *server->listener_;
    ENCKE_TRY(Annotate(address.is_tcp() ? listener.PrepareToAdopt(tls) : listener.ListenAt(address),
                       "cannot listen on ", address.ToString()));
  }
  server->listener_->Start();
  return server;
}

Server::Server(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {}

void Server::Adopt(const Fd& socket) { listener_->Adopt(socket); }

Server::~Server() { listener_->Close(); }

}  // namespace encke::rpc
