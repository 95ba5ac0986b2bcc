// uDAPL: endpoints, service points, connections and transfers.
#include "absl/strings/escaping.h"
#include "fabric/commands/dapl/dat.h"

namespace encke::fabric {
namespace {

const Symbols kQosFlags = ENCKE_FLAGS(DAT_QOS_BEST_EFFORT, DAT_QOS_HIGH_THROUGHPUT,
                                      DAT_QOS_LOW_LATENCY, DAT_QOS_ECONOMY, DAT_QOS_PREMIUM);
const Symbols kServices = ENCKE_ENUM(DAT_SERVICE_TYPE_RC);
const Symbols kConnectFlags =
    ENCKE_FLAGS(DAT_CONNECT_DEFAULT_FLAG, DAT_CONNECT_MULTIPATH_REQUESTED_FLAG,
                DAT_CONNECT_MULTIPATH_REQUIRED_FLAG);
const Symbols kServicePointFlags = ENCKE_ENUM(DAT_PSP_CONSUMER_FLAG, DAT_PSP_PROVIDER_FLAG);
const Symbols kEndpointStates = ENCKE_ENUM(
    DAT_EP_STATE_UNCONNECTED, DAT_EP_STATE_UNCONFIGURED_UNCONNECTED, DAT_EP_STATE_RESERVED,
    DAT_EP_STATE_UNCONFIGURED_RESERVED, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING,
    DAT_EP_STATE_UNCONFIGURED_PASSIVE, DAT_EP_STATE_ACTIVE_CONNECTION_PENDING,
    DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING, DAT_EP_STATE_UNCONFIGURED_TENTATIVE,
    DAT_EP_STATE_CONNECTED, DAT_EP_STATE_DISCONNECT_PENDING, DAT_EP_STATE_DISCONNECTED,
    DAT_EP_STATE_COMPLETION_PENDING, DAT_EP_STATE_CONNECTED_SINGLE_PATH,
    DAT_EP_STATE_CONNECTED_MULTI_PATH);

// The bit of ep_param_mask that each parameter of dat_ep_modify belongs to.
constexpr std::pair<const char*, uint64_t> kEndpointMaskBits[] = {
    {"pz", DAT_EP_FIELD_PZ_HANDLE},
    {"recv_evd", DAT_EP_FIELD_RECV_EVD_HANDLE},
    {"request_evd", DAT_EP_FIELD_REQUEST_EVD_HANDLE},
    {"connect_evd", DAT_EP_FIELD_CONNECT_EVD_HANDLE},
    {"service_type", DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE},
    {"max_message_size", DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE},
    {"max_rdma_size", DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE},
    {"qos", DAT_EP_FIELD_EP_ATTR_QOS},
    {"recv_completion_flags", DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS},
    {"request_completion_flags", DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS},
    {"max_recv_dtos", DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS},
    {"max_request_dtos", DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS},
    {"max_recv_iov", DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV},
    {"max_request_iov", DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV},
    {"max_rdma_read_in", DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN},
    {"max_rdma_read_out", DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT},
    {"max_rdma_read_iov", DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV},
    {"max_rdma_write_iov", DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV}};

DAT_EP_PARAM ReadEndpoint(Call& call) {
  DAT_EP_PARAM param{};
  param.pz_handle = call.Object("pz").get();
  param.recv_evd_handle = ReadDispatcherFor(call, "recv_evd", DAT_EVD_DTO_FLAG).get();
  param.request_evd_handle = ReadDispatcherFor(call, "request_evd", DAT_EVD_DTO_FLAG).get();
  param.connect_evd_handle = ReadDispatcherFor(call, "connect_evd", DAT_EVD_CONNECTION_FLAG).get();
  DAT_EP_ATTR& attr = param.ep_attr;
  ENCKE_READ(attr, service_type, kServices, DAT_SERVICE_TYPE_RC);
  ENCKE_READ(attr, max_message_size, 8 << 20);
  ENCKE_READ(attr, max_rdma_size, 8 << 20);
  ENCKE_READ(attr, qos, kQosFlags, DAT_QOS_BEST_EFFORT);
  ENCKE_READ(attr, recv_completion_flags, kDatCompletionFlags, DAT_COMPLETION_DEFAULT_FLAG);
  ENCKE_READ(attr, request_completion_flags, kDatCompletionFlags, DAT_COMPLETION_DEFAULT_FLAG);
  ENCKE_READ(attr, max_recv_dtos, 64);
  ENCKE_READ(attr, max_request_dtos, 64);
  ENCKE_READ(attr, max_recv_iov, 4);
  ENCKE_READ(attr, max_request_iov, 4);
  ENCKE_READ(attr, max_rdma_read_in, 4);
  ENCKE_READ(attr, max_rdma_read_out, 4);
  ENCKE_READ(attr, max_rdma_read_iov, 4);
  ENCKE_READ(attr, max_rdma_write_iov, 4);
  return param;
}

void CreateEndpoint(Call& call) {
  const Handle& ia = call.Object("ia");
  const DAT_EP_PARAM param = ReadEndpoint(call);
  const bool no_attributes = call.Boolean("null_attributes", false);
  call.ReadHandleName();
  call.Invoke(kDatCodes, [&] {
    DAT_EP_HANDLE ep = nullptr;
    const int64_t code = ENCKE_DAT(dat_ep_create, ia.get(), param.pz_handle, param.recv_evd_handle,
                                   param.request_evd_handle, param.connect_evd_handle,
                                   no_attributes ? nullptr : &param.ep_attr, &ep);
    return CreatedIfOk(call, code, "ep", ep);
  });
}

void ModifyEndpoint(Call& call) {
  const Handle& ep = call.Object("ep");
  const DAT_EP_PARAM param = ReadEndpoint(call);
  uint64_t mask = 0;
  for (const auto& [name, bit] : kEndpointMaskBits) mask |= call.Has(name) ? bit : 0;
  mask = call.Number<uint64_t>("ep_param_mask", static_cast<int64_t>(mask), "what is given");
  for (const auto& [name, bit] : kEndpointMaskBits) {
    if ((mask & bit) == 0) call.Hide(name);
  }
  call.Invoke(kDatCodes, [&] { return ENCKE_DAT(dat_ep_modify, ep.get(), mask, &param); });
}

void SetEpParam(Call& call, const DAT_EP_PARAM& param) {
  const DAT_EP_ATTR& attr = param.ep_attr;
  ENCKE_SET(param, ep_state, kEndpointStates);
  call.Set("local_address", HostOf(param.local_ia_address_ptr));
  call.Set("remote_address", HostOf(param.remote_ia_address_ptr));
  ENCKE_SET(param, local_port_qual), ENCKE_SET(param, remote_port_qual);
  call.SetObject("pz", param.pz_handle);
  call.SetObject("recv_evd", param.recv_evd_handle);
  call.SetObject("request_evd", param.request_evd_handle);
  call.SetObject("connect_evd", param.connect_evd_handle);
  ENCKE_SET(attr, max_message_size), ENCKE_SET(attr, max_rdma_size);
  ENCKE_SET(attr, max_recv_dtos), ENCKE_SET(attr, max_request_dtos), ENCKE_SET(attr, max_recv_iov);
  ENCKE_SET(attr, max_request_iov), ENCKE_SET(attr, max_rdma_read_in);
  ENCKE_SET(attr, max_rdma_read_out);
}

void GetEndpointStatus(Call& call) {
  const Handle& ep = call.Object("ep");
  call.Invoke(kDatCodes, [&] {
    DAT_EP_STATE state{};
    DAT_BOOLEAN recv_idle{};
    DAT_BOOLEAN request_idle{};
    const int64_t code = ENCKE_DAT(dat_ep_get_status, ep.get(), &state, &recv_idle, &request_idle);
    if (code != 0) return code;
    call.Set("ep_state", state, kEndpointStates);
    call.Set("recv_idle", recv_idle != DAT_FALSE);
    call.Set("request_idle", request_idle != DAT_FALSE);
    return code;
  });
}

void ConnectEndpoint(Call& call) {
  const Handle& ep = call.Object("ep");
  const Json& remote = call.Table("remote", "the other end's psp or rsp, from exchange");
  sockaddr_storage address =
      ReadAddress(call, "remote_ia_address", TextIn(remote, "address"), "the remote's", 0);
  if (const std::string whole = absl::HexStringToBytes(TextIn(remote, "ia_address"));
      !call.Has("remote_ia_address")) {
    whole.copy(reinterpret_cast<char*>(&address), sizeof address);
  }
  const auto qualifier =
      call.Number<uint64_t>("remote_conn_qual", NumberIn(remote, "conn_qual"), "the remote's");
  const DAT_TIMEOUT timeout = ReadDatTimeout(call);
  auto data = ReadPrivateData<DAT_COUNT>(call, "private_data_size");
  const auto quality = call.Symbol<DAT_QOS>("qos", kQosFlags, DAT_QOS_BEST_EFFORT);
  const auto flags = call.Symbol<DAT_CONNECT_FLAGS>("connect_flags", kConnectFlags, 0);
  call.Invoke(kDatCodes, [&] {
    return ENCKE_DAT(dat_ep_connect, ep.get(), reinterpret_cast<sockaddr*>(&address), qualifier,
                     timeout, data.length, data.bytes.data(), quality, flags);
  });
}

void DisconnectEndpoint(Call& call) {
  const Handle& ep = call.Object("ep");
  const auto flags =
      call.Symbol<DAT_CLOSE_FLAGS>("disconnect_flags", kDatCloseFlags, DAT_CLOSE_GRACEFUL_FLAG);
  call.Invoke(kDatCodes, [&] { return ENCKE_DAT(dat_ep_disconnect, ep.get(), flags); });
}

// The handle gets the address and the qualifier, so that a peer that is given it can connect.
int64_t CreatedServicePoint(Call& call, int64_t code, const Handle& ia, const char* kind,
                            const DAT_HANDLE& point, const DAT_CONN_QUAL& qualifier) {
  if (code != 0) return code;
  call.Set("conn_qual", qualifier);
  for (const char* field : {"address", "ia_address"}) call.Set(field, TextIn(ia.fields, field));
  return CreatedIfOk(call, code, kind, point);
}

std::function<void(Call&)> CreatePspCommand(bool any_qualifier) {
  return [=](Call& call) {
    const Handle& ia = call.Object("ia");
    DAT_CONN_QUAL qualifier = any_qualifier ? 0 : call.Number<uint64_t>("conn_qual", 45248);
    const Handle& evd = ReadDispatcherFor(call, "evd", DAT_EVD_CR_FLAG);
    const auto flags = call.Symbol<DAT_PSP_FLAGS>("psp_flags", kServicePointFlags, 0);
    call.ReadHandleName();
    call.Invoke(kDatCodes, [&] {
      DAT_PSP_HANDLE psp = nullptr;
      const int64_t code =
          any_qualifier
              ? ENCKE_DAT(dat_psp_create_any, ia.get(), &qualifier, evd.get(), flags, &psp)
              : ENCKE_DAT(dat_psp_create, ia.get(), qualifier, evd.get(), flags, &psp);
      return CreatedServicePoint(call, code, ia, "psp", psp, qualifier);
    });
  };
}

void SetPspParam(Call& call, const DAT_PSP_PARAM& param) {
  ENCKE_SET(param, conn_qual), ENCKE_SET(param, psp_flags, kServicePointFlags);
  call.SetObject("evd", param.evd_handle);
}

void CreateRsp(Call& call) {
  const Handle& ia = call.Object("ia");
  const auto qualifier = call.Number<DAT_CONN_QUAL>("conn_qual", 45249);
  const Handle& ep = call.Object("ep");
  const Handle& evd = ReadDispatcherFor(call, "evd", DAT_EVD_CR_FLAG);
  call.ReadHandleName();
  call.Invoke(kDatCodes, [&] {
    DAT_RSP_HANDLE rsp = nullptr;
    const int64_t code = ENCKE_DAT(dat_rsp_create, ia.get(), qualifier, ep.get(), evd.get(), &rsp);
    return CreatedServicePoint(call, code, ia, "rsp", rsp, qualifier);
  });
}

void SetRspParam(Call& call, const DAT_RSP_PARAM& param) {
  ENCKE_SET(param, conn_qual);
  call.SetObject("ep", param.ep_handle);
  call.SetObject("evd", param.evd_handle);
}

void SetCrParam(Call& call, const DAT_CR_PARAM& param) {
  call.Set("remote_address", HostOf(param.remote_ia_address_ptr));
  ENCKE_SET(param, remote_port_qual);
  SetPrivateData(call, param.private_data, param.private_data_size);
}

std::function<void(Call&)> AnswerCommand(bool accepts) {
  return [=](Call& call) {
    Handle& cr = call.Object("cr");
    DAT_EP_HANDLE ep = accepts ? call.Object("ep").get() : nullptr;
    auto data = ReadPrivateData<DAT_COUNT>(call, "private_data_size");
    call.Invoke(kDatCodes, [&] {
      const int64_t code =
          accepts ? ENCKE_DAT(dat_cr_accept, cr.get(), ep, data.length, data.bytes.data())
                  : ENCKE_DAT(dat_cr_reject, cr.get(), data.length, data.bytes.data());
      cr.live &= code != 0;
      return code;
    });
  };
}

DAT_RMR_TRIPLET ReadRemoteTriplet(Call& call, const Segments& local) {
  const Json& remote = call.Table("remote", "the other end's lmr, from exchange");
  const auto offset = call.Number<int64_t>("remote_offset", 0);
  DAT_RMR_TRIPLET target{};
  call.Read("remote_addr", target.virtual_address, NumberIn(remote, "addr") + offset,
            "the remote's addr, plus remote_offset");
  call.Read("remote_length", target.segment_length, static_cast<uint32_t>(local.total_bytes),
            "that of the local segments");
  ENCKE_READ(target, rmr_context, NumberIn(remote, "rmr_context"), "the remote's");
  return target;
}

Command PostCommand(const char* name, const char* summary, bool is_rdma) {
  return {name, summary, [=](Call& call) {
            const Handle& ep = call.Object("ep");
            const Segments local = ReadSegments(call, kDatSegments);
            const DAT_RMR_TRIPLET target =
                is_rdma ? ReadRemoteTriplet(call, local) : DAT_RMR_TRIPLET{};
            const DAT_DTO_COOKIE cookie{.as_64 = call.Number<uint64_t>("cookie", 0)};
            const auto flags =
                call.Symbol<DAT_COMPLETION_FLAGS>("completion_flags", kDatCompletionFlags, 0);
            call.Invoke(kDatCodes, [&] {
              std::vector<DAT_LMR_TRIPLET> parts = TripletsOf(local);
              return is_rdma ? CallDat<decltype(dat_ep_post_rdma_write)>(call, name, ep.get(),
                                                                         local.count, parts.data(),
                                                                         cookie, &target, flags)
                             : CallDat<decltype(dat_ep_post_send)>(
                                   call, name, ep.get(), local.count, parts.data(), cookie, flags);
            });
          }};
}

}  // namespace

Commands DatEndpointCommands() {
  return {{"dat_ep_create", "Make an endpoint", CreateEndpoint},
          {"dat_ep_modify", "Change what is given of it", ModifyEndpoint},
          {"dat_ep_query", "Its state and attributes",
           QueryCommand("ep", DAT_EP_PARAM_MASK{DAT_EP_FIELD_ALL}, SetEpParam)},
          {"dat_ep_get_status", "Its state, and whether it has work", GetEndpointStatus},
          {"dat_ep_connect", "Ask for a connection", ConnectEndpoint},
          {"dat_ep_disconnect", "End it", DisconnectEndpoint},
          HandleCommand("dat_ep_reset", "Make it unconnected again", "ep", /*destroys=*/false),
          HandleCommand("dat_ep_free", "Destroy it", "ep", /*destroys=*/true),
          {"dat_psp_create", "Listen, for any endpoint", CreatePspCommand(false)},
          {"dat_psp_create_any", "The same, on a free qualifier", CreatePspCommand(true)},
          {"dat_psp_query", "Its qualifier and dispatcher",
           QueryCommand("psp", DAT_PSP_FIELD_ALL, SetPspParam)},
          HandleCommand("dat_psp_free", "Stop listening", "psp", /*destroys=*/true),
          {"dat_rsp_create", "Listen, for one endpoint", CreateRsp},
          {"dat_rsp_query", "Its qualifier and endpoint",
           QueryCommand("rsp", DAT_RSP_FIELD_ALL, SetRspParam)},
          HandleCommand("dat_rsp_free", "Stop listening", "rsp", /*destroys=*/true),
          {"dat_cr_query", "A connection request's origin and private data",
           QueryCommand("cr", DAT_CR_FIELD_ALL, SetCrParam)},
          {"dat_cr_accept", "Accept it", AnswerCommand(true)},
          {"dat_cr_reject", "Reject it", AnswerCommand(false)},
          PostCommand("dat_ep_post_send", "Post a send", /*is_rdma=*/false),
          PostCommand("dat_ep_post_recv", "Post a receive", /*is_rdma=*/false),
          PostCommand("dat_ep_post_rdma_read", "Post a read", /*is_rdma=*/true),
          PostCommand("dat_ep_post_rdma_write", "Post a write", /*is_rdma=*/true)};
}

}  // namespace encke::fabric
