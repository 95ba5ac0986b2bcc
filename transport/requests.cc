#include "transport/requests.h"

#include "base/ids.h"
#include "base/status.h"

namespace encke::transport {
namespace {

template <typename Extent>
Extent ExtentOf(const Contents& contents) {
  if (contents.memory) return *contents.memory;
  return FileRange{contents.fd, 0, contents.size_bytes};
}

// Tells the peer to begin.
absl::StatusOr<std::unique_ptr<Carrier>> AcceptTransfer(Link& link, const Contents& contents,
                                                        const std::string& checksum) {
  v1::DataReply reply;
  reply.set_checksum(checksum);
  ENCKE_TRY(link.Send(reply, {&contents.fd, link.is_local() ? 1U : 0U}));
  return link.is_local() ? FileOwnerCarrier(link) : TcpCarrier(link);
}

absl::Status Fill(Incoming& incoming, Link& link) {
  ENCKE_ASSIGN(const auto carrier, AcceptTransfer(link, incoming.contents(), ""));
  ENCKE_ASSIGN(const auto checksum, ReceiveBuffer(ExtentOf<Sink>(incoming.contents()), *carrier));
  return incoming.Commit(checksum);
}

absl::Status AnswerPut(const v1::DataRequest& request, Store& store, Link& link) {
  auto incoming = store.BeginPut(request.buffer(), request.size_bytes());
  if (!incoming.ok()) return link.Reply(incoming.status());
  absl::Status verdict = Fill(**incoming, link);
  // First, so that a peer which hears of a failure can try again at once.
  incoming->reset();
  verdict.Update(link.Reply(verdict));
  return verdict;
}

absl::Status AnswerGet(const v1::DataRequest& request, Store& store, Link& link) {
  const auto outgoing = store.BeginGet(request.buffer());
  if (!outgoing.ok()) return link.Reply(outgoing.status());
  const Contents contents = (*outgoing)->contents();
  const uint64_t offset = request.offset();
  if (request.verb() == v1::DataRequest::READ) {
    if (offset > contents.size_bytes || request.size_bytes() > contents.size_bytes - offset) {
      return link.Reply(absl::OutOfRangeError(
          absl::StrCat("it has ", contents.size_bytes, " bytes, so there are no ",
                       request.size_bytes(), " at offset ", offset)));
    }
  } else if (contents.size_bytes != request.size_bytes() || offset != 0) {
    return link.Reply(
        Invalid("it has ", contents.size_bytes, " bytes, not ", request.size_bytes()));
  }
  ENCKE_ASSIGN(const auto carrier, AcceptTransfer(link, contents, (*outgoing)->checksum()));
  ENCKE_TRY(SendBuffer(PartOf(ExtentOf<Source>(contents), offset, request.size_bytes()), *carrier)
                .status());
  // A peer that shares the memory is still reading it.
  return link.AwaitVerdict(contents.size_bytes);
}

}  // namespace

absl::Status AnswerRequest(const v1::DataRequest& request, const std::string& node, Store& store,
                           Link& link) {
  if (request.node() != node) {
    absl::Status stranger = absl::UnavailableError("another node answers at that address");
    link.Reply(stranger).IgnoreError();
    return stranger;
  }
  if (request.verb() == v1::DataRequest::HELLO) return link.Reply(absl::OkStatus());
  if (const absl::Status bad = CheckName("the buffer", request.buffer()); !bad.ok()) {
    return link.Reply(bad);
  }
  switch (request.verb()) {
    case v1::DataRequest::PUT:
      return Annotate(AnswerPut(request, store, link), "cannot receive buffer ", request.buffer());
    case v1::DataRequest::GET:
    case v1::DataRequest::READ:
      return Annotate(AnswerGet(request, store, link), "cannot send buffer ", request.buffer());
    case v1::DataRequest::RELEASE:
      store.Release(request.buffer());
      return link.Reply(absl::OkStatus());
    default:
      return link.Reply(absl::UnimplementedError("the node does not know that request"));
  }
}

}  // namespace encke::transport
