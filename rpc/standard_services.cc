#include "rpc/standard_services.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <set>
#include <utility>

#include "base/status.h"
#include "base/units.h"
#include "grpc/health.pb.h"
#include "grpc/reflection.pb.h"

namespace encke::rpc {
namespace {

namespace health = grpc::health::v1;
namespace reflection = grpc::reflection::v1alpha;
using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using ServiceNames = std::set<std::string>;

// Anyone may call these methods, so they get only a small part of the server's calls and memory.
constexpr size_t kMaxOpenHealthCalls = 1024;
constexpr size_t kMaxOpenReflectionCalls = 64;
constexpr size_t kMaxStandardRequestBytes = 4 * kKiB;
constexpr size_t kMaxUnreadStandardBytes = 4 * kMiB;

Acceptor LimitOpenCalls(size_t calls, const Acceptor& accept) {
  return [=, open = std::make_shared<size_t>(0)](const std::shared_ptr<Stream>& stream) {
    if (*open >= calls) {
      stream->Finish(absl::ResourceExhaustedError(
          absl::StrCat("this method has its limit of ", calls, " open calls; end some first")));
      return Stream::Handlers();
    }
    ++*open;
    Stream::Handlers handlers = accept(stream);
    handlers.on_close = [open](const absl::Status&) { --*open; };
    return handlers;
  };
}

template <typename Request>
Stream::Handlers RequestHandlers(const std::shared_ptr<Stream>& stream,
                                 std::function<void(const Request&)> answer) {
  return {.on_message = [stream, answer = std::move(answer)](const std::string& bytes) {
    if (bytes.size() > kMaxStandardRequestBytes) {
      return stream->Finish(
          Invalid("this method's requests have at most ", FormatBytes(kMaxStandardRequestBytes)));
    }
    if (stream->backlog_bytes() > kMaxUnreadStandardBytes) {
      return stream->Abort(absl::ResourceExhaustedError(
          absl::StrCat(FormatBytes(kMaxUnreadStandardBytes),
                       " of answers are unread; read before asking more")));
    }
    Request request;
    if (!request.ParseFromString(bytes)) return stream->Finish(Invalid("malformed request"));
    answer(request);
  }};
}

Acceptor HealthAcceptor(const ServiceNames& services, bool watch) {
  return [=](const std::shared_ptr<Stream>& stream) {
    const auto answered = std::make_shared<bool>(false);
    return RequestHandlers<health::HealthCheckRequest>(stream, [=](const auto& request) {
      if (std::exchange(*answered, true)) return;
      const bool known = request.service().empty() || services.contains(request.service());
      if (!known && !watch) return stream->Finish(absl::NotFoundError("no such service"));
      health::HealthCheckResponse response;
      response.set_status(known ? health::HealthCheckResponse::SERVING
                                : health::HealthCheckResponse::SERVICE_UNKNOWN);
      stream->Send(response);
      if (!watch) stream->Finish(absl::OkStatus());
    });
  };
}

void AddWithImports(const FileDescriptor* file, std::set<const FileDescriptor*>& added,
                    reflection::FileDescriptorResponse& response) {
  if (!added.insert(file).second) return;
  google::protobuf::FileDescriptorProto description;
  file->CopyTo(&description);
  file->CopyJsonNameTo(&description);
  response.add_file_descriptor_proto(description.SerializeAsString());
  for (int i = 0; i < file->dependency_count(); ++i) {
    AddWithImports(file->dependency(i), added, response);
  }
}

reflection::ServerReflectionResponse Reflect(const ServiceNames& services,
                                             const reflection::ServerReflectionRequest& request) {
  reflection::ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  if (request.has_list_services()) {
    for (const std::string& name : services) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
    return response;
  }
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddWithImports(file, added, *response.mutable_file_descriptor_response());
  } else if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    // No message here has extensions.
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("no such file or symbol");
  }
  return response;
}

Acceptor ReflectionAcceptor(const ServiceNames& services) {
  return [=](const std::shared_ptr<Stream>& stream) {
    Stream::Handlers handlers = RequestHandlers<reflection::ServerReflectionRequest>(
        stream, [=](const auto& request) { stream->Send(Reflect(services, request)); });
    handlers.on_half_close = [stream] { stream->Finish(absl::OkStatus()); };
    return handlers;
  };
}

}  // namespace

void AddStandardServices(Methods& methods) {
  ServiceNames services = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"};
  for (const auto& [name, acceptor] : methods) services.insert(name.substr(0, name.rfind('.')));
  methods["grpc.health.v1.Health.Check"] =
      LimitOpenCalls(kMaxOpenHealthCalls, HealthAcceptor(services, false));
  methods["grpc.health.v1.Health.Watch"] =
      LimitOpenCalls(kMaxOpenHealthCalls, HealthAcceptor(services, true));
  // The two versions differ in name only.
  methods["grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo"] =
      methods["grpc.reflection.v1.ServerReflection.ServerReflectionInfo"] =
          LimitOpenCalls(kMaxOpenReflectionCalls, ReflectionAcceptor(services));
}

}  // namespace encke::rpc
