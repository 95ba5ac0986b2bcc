#include "bench/echo.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/sync_stream.h>

#include <chrono>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "rpc/settings.h"

namespace encke::bench {
namespace {

constexpr int kWarmUpRoundTrips = 100;

void EchoOneCall(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue) {
  const auto completed = [&queue] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream(&context);
  service.RequestCall(&context, &stream, &queue, &queue, &stream);
  if (!completed()) return;
  grpc::ByteBuffer message;
  do {
    stream.Read(&message, &stream);
    if (!completed()) break;
    stream.Write(message, &stream);
  } while (completed());
  stream.Finish(grpc::Status::OK, &stream);
  completed();
}

}  // namespace

absl::Status ServeEcho(const rpc::Address& address,
                       const std::function<void(const rpc::Address& bound)>& ready) {
  rpc::StartGrpc();
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(rpc::ListeningName(address), grpc::InsecureServerCredentials(), &port);
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  if (!server) return absl::FailedPreconditionError("cannot listen on " + address.ToString());
  rpc::Address bound = address;
  if (bound.is_tcp()) bound.port = port;
  ready(bound);
  while (true) EchoOneCall(service, *queue);
}

absl::StatusOr<std::vector<double>> TimeEcho(const rpc::Address& address, int round_trips) {
  rpc::StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto channel = grpc::CreateCustomChannel(rpc::TargetName(address),
                                                 grpc::InsecureChannelCredentials(), arguments);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(5));
  // This opens the stream in the same way as a generated stub.
  const grpc::internal::RpcMethod method("/encke.Echo/Echo",
                                         grpc::internal::RpcMethod::BIDI_STREAMING);
  using Factory = grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  const std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream(
      Factory::Create(channel.get(), method, &context));

  const grpc::Slice payload("12345678");
  const grpc::ByteBuffer request(&payload, 1);
  grpc::ByteBuffer reply;
  std::vector<double> seconds;
  for (int trip = -kWarmUpRoundTrips; trip < round_trips; ++trip) {
    const absl::Time start = Now();
    if (!stream->Write(request) || !stream->Read(&reply) || reply.Length() != payload.size()) {
      context.TryCancel();
      return absl::UnavailableError(absl::StrCat("no echo from ", address.ToString()));
    }
    if (trip >= 0) seconds.push_back(SecondsSince(start));
  }
  stream->WritesDone();
  const grpc::Status status = stream->Finish();
  if (!status.ok()) return absl::UnavailableError(status.error_message());
  return seconds;
}

}  // namespace encke::bench
