#include "broker/web/site.h"

#include <google/protobuf/util/json_util.h>
#include <httplib.h>

#include <thread>

#include "absl/strings/match.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "base/unique_handle.h"
#include "broker/web/metrics.h"
#include "encke/v1/broker.pb.h"
#include "rpc/blocking_channel.h"
#include "trust/crypto.h"

namespace encke::broker {
namespace {

constexpr absl::Duration kBrokerTimeout = absl::Seconds(10);
constexpr size_t kThreads = 8;
constexpr uint32_t kRecentJobs = 500;
// The search for a visitor's jobs among other users' stops after this many pages.
constexpr int kMaxRecentPages = 8;

int HttpStatusOf(const absl::Status& status) {
  if (absl::IsUnauthenticated(status)) return 401;
  if (absl::IsPermissionDenied(status)) return 403;
  if (absl::IsNotFound(status)) return 404;
  return absl::IsInvalidArgument(status) ? 400 : 503;
}

absl::StatusOr<std::string> JsonOf(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  if (google::protobuf::util::MessageToJsonString(message, &json, options).ok()) return json;
  return absl::InternalError("the answer cannot be written as JSON");
}

template <typename Reply>
absl::StatusOr<Reply> Ask(rpc::BlockingChannel& broker, const std::string& method,
                          const google::protobuf::Message& request) {
  ENCKE_ASSIGN(
      const std::string bytes,
      broker.Call("encke.v1.Broker." + method, request.SerializeAsString(), After(kBrokerTimeout)));
  Reply reply;
  if (reply.ParseFromString(bytes)) return reply;
  return absl::InternalError("cannot read the broker's reply");
}

// Makes a response's body, with a channel that carries the visitor's credentials.
using Answer = absl::StatusOr<std::string> (*)(rpc::BlockingChannel&, const httplib::Request&);

absl::StatusOr<std::string> Overview(rpc::BlockingChannel& broker,
                                     const httplib::Request& /*request*/) {
  ENCKE_ASSIGN(const auto pool, Ask<v1::PoolOverview>(broker, "Overview", v1::OverviewRequest()));
  return JsonOf(pool);
}

absl::StatusOr<std::string> Metrics(rpc::BlockingChannel& broker,
                                    const httplib::Request& /*request*/) {
  ENCKE_ASSIGN(const auto pool, Ask<v1::PoolOverview>(broker, "Overview", v1::OverviewRequest()));
  return MetricsText(pool);
}

absl::StatusOr<std::string> RecentJobs(rpc::BlockingChannel& broker,
                                       const httplib::Request& /*request*/) {
  ENCKE_ASSIGN(const auto description,
               Ask<v1::BrokerDescription>(broker, "Describe", v1::DescribeRequest()));
  v1::ListJobsRequest question;
  for (const auto state : {v1::Job::SUCCEEDED, v1::Job::FAILED, v1::Job::CANCELLED}) {
    question.add_states(state);
  }
  question.set_newest_first(true);
  question.set_with_attempts(true);
  question.set_all_users(description.caller().role() == v1::Token::ADMIN);
  v1::JobList all;
  for (int pages = 0; pages < kMaxRecentPages; ++pages) {
    question.set_limit(kRecentJobs - all.histories_size());
    ENCKE_ASSIGN(const auto page, Ask<v1::JobList>(broker, "ListJobs", question));
    all.mutable_histories()->MergeFrom(page.histories());
    question.set_page_token(page.next_page_token());
    if (page.next_page_token().empty() || all.histories_size() == kRecentJobs) break;
  }
  return JsonOf(all);
}

absl::StatusOr<std::string> Explanation(rpc::BlockingChannel& broker,
                                        const httplib::Request& request) {
  v1::JobName name;
  name.set_id(ValidUtf8(request.get_param_value("id")));
  ENCKE_ASSIGN(const auto explanation, Ask<v1::Explanation>(broker, "Explain", name));
  return JsonOf(explanation);
}

absl::StatusOr<std::unique_ptr<httplib::Server>> MakeServer(const SiteOptions& options) {
  std::optional<trust::KeyPair> pair = options.certificate;
  if (!pair && options.authority) {
    ENCKE_ASSIGN(pair, trust::MakeBrokerCertificate(options.authority->keys()));
  }
  if (!pair) return std::make_unique<httplib::Server>();
  const auto open = [](const std::string& pem) {
    return UniqueHandle<BIO, BIO_free>(BIO_new_mem_buf(pem.data(), pem.size()));
  };
  auto server = std::make_unique<httplib::SSLServer>([&](SSL_CTX& context) {
    const auto chain = open(pair->certificate);
    const auto next = [&] { return PEM_read_bio_X509(chain.get(), nullptr, nullptr, nullptr); };
    const UniqueHandle<X509, X509_free> own(next());
    // The empty passphrase keeps OpenSSL from asking for one.
    const UniqueHandle<EVP_PKEY, EVP_PKEY_free> key(
        PEM_read_bio_PrivateKey(open(pair->key).get(), nullptr, nullptr, std::string().data()));
    if (!own || !key || SSL_CTX_use_certificate(&context, own.get()) != 1) return false;
    while (X509* issuer = next()) SSL_CTX_add0_chain_cert(&context, issuer);
    return SSL_CTX_use_PrivateKey(&context, key.get()) == 1 &&
           SSL_CTX_check_private_key(&context) == 1 &&
           SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION) == 1;
  });
  if (server->is_valid()) return server;
  return Invalid("--web-cert and --web-key must be a certificate and its unencrypted key");
}

class HttpSite final : public Site {
 public:
  HttpSite(std::unique_ptr<httplib::Server> server, rpc::Address broker)
      : server_(std::move(server)), broker_(std::move(broker)) {}

  ~HttpSite() override {
    // A server that has yet to start would miss the stop.
    while (thread_.joinable() && !ended_ && !server_->is_running()) std::this_thread::yield();
    server_->stop();
  }

  absl::Status Open(const SiteOptions& options) {
    if (options.authority) {
      channel_.tls = rpc::Tls{.authorities = options.authority->keys().certificate,
                              .server_name = trust::kBrokerName};
    } else if (!options.open) {
      key_ = RandomId() + RandomId();
    }
    ENCKE_TRY(AddRoutes());
    rpc::Address at = options.listen;
    if (at.port == 0) {
      at.port = server_->bind_to_any_port(at.host);
    } else if (!server_->bind_to_port(at.host, at.port)) {
      at.port = -1;
    }
    if (at.port < 0) return SystemError("cannot serve --web at ", options.listen.ToString());
    thread_ = std::jthread([this] {
      server_->listen_after_bind();
      ended_ = true;
    });
    Log("the pool's page is at ", options.certificate || options.authority ? "https" : "http",
        "://", at.ToString(), "/", key_.empty() ? "" : "#key=", key_);
    return absl::OkStatus();
  }

 private:
  absl::Status AddRoutes() {
    httplib::Server& server = *server_;
    server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    // Each open connection holds a thread.
    server.set_keep_alive_max_count(1);
    server.set_keep_alive_timeout(1);
    server.set_payload_max_length(0);
    // The library's default would let two brokers share a port.
    server.set_socket_options([](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    server.set_default_headers({{"Content-Security-Policy",
                                 "default-src 'self'; frame-ancestors 'none'; form-action 'none'"},
                                {"X-Content-Type-Options", "nosniff"},
                                {"Cache-Control", "no-store"}});
    server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& reply) {
      const bool reads = request.method == "GET" || request.method == "HEAD";
      if (reads) return httplib::Server::HandlerResponse::Unhandled;
      reply.status = 405;
      return httplib::Server::HandlerResponse::Handled;
    });
    Route("/api/overview", Overview, "application/json");
    Route("/api/jobs", RecentJobs, "application/json");
    Route("/api/explain", Explanation, "application/json");
    Route("/metrics", Metrics, "text/plain; version=0.0.4");
    server.Get("/healthz", [this](const httplib::Request&, httplib::Response& reply) {
      rpc::BlockingChannel channel(broker_, channel_);
      const bool healthy =
          channel.Call("grpc.health.v1.Health.Check", "", After(kBrokerTimeout)).ok();
      reply.status = healthy ? 200 : 503;
      reply.set_content(healthy ? "ok\n" : "the broker does not answer\n", "text/plain");
    });
    const std::string page = InstallPrefix() / "share/encke/page";
    if (server.set_mount_point("/", page)) return absl::OkStatus();
    return absl::FailedPreconditionError("--web needs " + page + "; install Encke again");
  }

  void Route(const char* path, Answer answer, const char* type) {
    server_->Get(path, [=, this](const httplib::Request& request, httplib::Response& reply) {
      const auto respond = [&]() -> absl::StatusOr<std::string> {
        ENCKE_ASSIGN(const rpc::ChannelOptions options, ChannelFor(request));
        rpc::BlockingChannel channel(broker_, options);
        return answer(channel, request);
      };
      const absl::StatusOr<std::string> body = respond();
      if (body.ok()) return reply.set_content(*body, type);
      reply.status = HttpStatusOf(body.status());
      if (reply.status == 401) reply.set_header("WWW-Authenticate", "Bearer");
      reply.set_content(absl::StrCat(body.status().message(), "\n"), "text/plain; charset=utf-8");
    });
  }

  // If the pool has tokens, a call always carries one: on a Unix socket, none would mean an admin.
  absl::StatusOr<rpc::ChannelOptions> ChannelFor(const httplib::Request& request) const {
    constexpr absl::string_view kBearer = "Bearer ";
    const std::string header = request.get_header_value("Authorization");
    const std::string presented =
        absl::StartsWithIgnoreCase(header, kBearer) ? header.substr(kBearer.size()) : "";
    rpc::ChannelOptions options = channel_;
    if (!key_.empty() && !trust::SameSecret(presented, key_)) {
      return absl::UnauthenticatedError("this needs the key at the end of the address in the log");
    }
    if (channel_.tls) {
      const absl::StatusOr<trust::Credential> credential = trust::Credential::Parse(presented);
      if (!credential.ok()) return absl::UnauthenticatedError("this needs a token of the pool's");
      options.claim.token = credential->Bearer();
    }
    options.claim.as_user = request.get_param_value("as");
    if (!options.claim.as_user.empty()) ENCKE_TRY(CheckName("the user", options.claim.as_user));
    return options;
  }

  const std::unique_ptr<httplib::Server> server_;
  const rpc::Address broker_;
  rpc::ChannelOptions channel_;
  std::string key_;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Site>> Site::Start(const SiteOptions& options,
                                                  const rpc::Address& broker) {
  ENCKE_ASSIGN(auto server, MakeServer(options));
  auto site = std::make_unique<HttpSite>(std::move(server), broker);
  ENCKE_TRY(site->Open(options));
  return site;
}

}  // namespace encke::broker
