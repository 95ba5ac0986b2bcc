// The commands of rdma_cm, the RDMA connection manager.
#include <fcntl.h>
#include <rdma/rdma_cma.h>

#include "fabric/commands/verbs/verbs.h"

namespace encke::fabric {
namespace {

const Symbols kPortSpaces = ENCKE_ENUM(RDMA_PS_IPOIB, RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB);
const Symbols kCmEvents = ENCKE_ENUM(
    RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ADDR_ERROR, RDMA_CM_EVENT_ROUTE_RESOLVED,
    RDMA_CM_EVENT_ROUTE_ERROR, RDMA_CM_EVENT_CONNECT_REQUEST, RDMA_CM_EVENT_CONNECT_RESPONSE,
    RDMA_CM_EVENT_CONNECT_ERROR, RDMA_CM_EVENT_UNREACHABLE, RDMA_CM_EVENT_REJECTED,
    RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_DEVICE_REMOVAL,
    RDMA_CM_EVENT_MULTICAST_JOIN, RDMA_CM_EVENT_MULTICAST_ERROR, RDMA_CM_EVENT_ADDR_CHANGE,
    RDMA_CM_EVENT_TIMEWAIT_EXIT);
const Symbols kOptionLevels = ENCKE_ENUM(RDMA_OPTION_ID, RDMA_OPTION_IB);
const Symbols kOptionNames = ENCKE_ENUM(RDMA_OPTION_ID_TOS, RDMA_OPTION_ID_REUSEADDR,
                                        RDMA_OPTION_ID_AFONLY, RDMA_OPTION_ID_ACK_TIMEOUT);

constexpr int kDefaultResolveMilliseconds = 2000;

sockaddr* OrNull(sockaddr_storage& address) {
  return address.ss_family == AF_UNSPEC ? nullptr : reinterpret_cast<sockaddr*>(&address);
}

// Sets the id's context, address and port in the result. rdma_cm opens a context of its own, which
// must become a handle because the id's domains and queues have to be created on it.
void SetBinding(Call& call, rdma_cm_id* id) {
  if (id->verbs != nullptr) {
    Handles& handles = call.env().handles;
    if (handles.LiveAt(id->verbs) == nullptr) {
      const Json nothing = Json::object();
      Call inner(call.env(), nothing, nullptr);
      SetLocalPort(inner, id->verbs);
      inner.Created("context", id->verbs);
    }
    call.SetObject("context", id->verbs);
  }
  call.Set("address", HostOf(rdma_get_local_addr(id)));
  call.Set("port", be16toh(rdma_get_src_port(id)));
}

void CreateEventChannel(Call& call) {
  call.ReadHandleName();
  call.Invoke([&] { return CreatedOrErrno(call, "event_channel", rdma_create_event_channel()); });
}

void CreateId(Call& call) {
  const Handle& channel = call.Object("channel", "event_channel");
  const auto space = call.Symbol<rdma_port_space>("ps", kPortSpaces, RDMA_PS_TCP);
  call.ReadHandleName();
  call.Invoke([&] {
    rdma_cm_id* id = nullptr;
    const int code = CodeOf(rdma_create_id(channel.get<rdma_event_channel>(), &id, nullptr, space));
    if (code == 0) call.Created("id", id);
    return code;
  });
}

void BindAddress(Call& call) {
  const Handle& id = call.Object("id");
  const auto port = call.Number<uint16_t>("port", 0);
  sockaddr_storage address =
      ReadAddress(call, "address", call.Has("address") ? "" : LocalAddress(call),
                  "that of the port that ibv_open_device would choose", port);
  call.Invoke([&] {
    const int code = CodeOf(rdma_bind_addr(id.get<rdma_cm_id>(), OrNull(address)));
    if (code == 0) SetBinding(call, id.get<rdma_cm_id>());
    return code;
  });
}

void ResolveAddress(Call& call) {
  const Handle& id = call.Object("id");
  const Json& remote = call.Table("remote", "the result of the other end's rdma_bind_addr");
  const auto port = call.Number<uint16_t>("port", NumberIn(remote, "port"), "the remote's");
  sockaddr_storage to =
      ReadAddress(call, "dst_addr", TextIn(remote, "address"), "the remote's address", port);
  sockaddr_storage from = ReadAddress(call, "src_addr", "", "NULL: the route decides", 0);
  const int timeout = call.Number("timeout_ms", kDefaultResolveMilliseconds);
  call.Invoke([&] {
    return CodeOf(rdma_resolve_addr(id.get<rdma_cm_id>(), OrNull(from), OrNull(to), timeout));
  });
}

// Makes a command that takes an id and one number.
std::function<void(Call&)> IdAndNumberCommand(const char* name, int fallback,
                                              int (*use)(rdma_cm_id*, int)) {
  return [=](Call& call) {
    const Handle& id = call.Object("id");
    const int number = call.Number(name, fallback);
    call.Invoke([&] { return CodeOf(use(id.get<rdma_cm_id>(), number)); });
  };
}

std::function<void(Call&)> IdCommand(int (*use)(rdma_cm_id*)) {
  return [=](Call& call) {
    const Handle& id = call.Object("id");
    call.Invoke([&] { return CodeOf(use(id.get<rdma_cm_id>())); });
  };
}

void CreateManagedQp(Call& call) {
  const Handle& id = call.Object("id");
  const Handle& pd = call.OptionalObject("pd", "pd", /*latest=*/true);
  ibv_qp_init_attr init = ReadQpInitAttr(call, /*needs_queues=*/false);
  call.Invoke([&] {
    const int code = CodeOf(rdma_create_qp(id.get<rdma_cm_id>(), pd.get<ibv_pd>(), &init));
    if (code != 0) return code;
    ibv_qp* qp = id.get<rdma_cm_id>()->qp;
    // A domain or completion queue that rdma_cm created for the queue pair becomes a handle too.
    Handles& handles = call.env().handles;
    for (const auto& [kind, made] :
         {std::pair<const char*, void*>{"pd", qp->pd}, {"cq", qp->recv_cq}, {"cq", qp->send_cq}}) {
      if (handles.LiveAt(made) == nullptr) handles.Add(kind, "", made);
    }
    call.SetObject("send_cq", qp->send_cq);
    call.SetObject("recv_cq", qp->recv_cq);
    CreatedQp(call, qp, init);
    return 0;
  });
}

void DestroyManagedQp(Call& call) {
  const Handle& id = call.Object("id");
  call.InvokeVoid([&] {
    Handle* qp = call.env().handles.LiveAt(id.get<rdma_cm_id>()->qp);
    rdma_destroy_qp(id.get<rdma_cm_id>());
    if (qp != nullptr) qp->live = false;
  });
}

std::function<void(Call&)> ConnectCommand(int (*connect)(rdma_cm_id*, rdma_conn_param*)) {
  return [=](Call& call) {
    const Handle& id = call.Object("id");
    const auto data = ReadPrivateData<uint8_t>(call, "private_data_len");
    rdma_conn_param param{.private_data = data.bytes.data(), .private_data_len = data.length};
    ENCKE_READ(param, responder_resources, 4);
    ENCKE_READ(param, initiator_depth, 4);
    ENCKE_READ(param, flow_control, 0);
    ENCKE_READ(param, retry_count, 6);
    ENCKE_READ(param, rnr_retry_count, 6);
    ENCKE_READ(param, srq, 0);
    ENCKE_READ(param, qp_num, 0);
    call.Invoke([&] { return CodeOf(connect(id.get<rdma_cm_id>(), &param)); });
  };
}

void Reject(Call& call) {
  const Handle& id = call.Object("id");
  const auto data = ReadPrivateData<uint8_t>(call, "private_data_len");
  call.Invoke(
      [&] { return CodeOf(rdma_reject(id.get<rdma_cm_id>(), data.bytes.data(), data.length)); });
}

void SetCmEvent(Call& call, const rdma_cm_event& event) {
  ENCKE_SET(event, event, kCmEvents), ENCKE_SET(event, status);
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    call.env().handles.Add("id", "", event.id);
    call.SetObject("listen_id", event.listen_id);
  }
  call.SetObject("id", event.id);
  SetBinding(call, event.id);
  call.Set("peer_address", HostOf(rdma_get_peer_addr(event.id)));
  if (event.event < RDMA_CM_EVENT_CONNECT_REQUEST || event.event > RDMA_CM_EVENT_ESTABLISHED)
    return;
  const rdma_conn_param& conn = event.param.conn;
  SetPrivateData(call, conn.private_data, conn.private_data_len);
  if (event.id->ps == RDMA_PS_UDP) return;
  ENCKE_SET(conn, responder_resources), ENCKE_SET(conn, initiator_depth);
  ENCKE_SET(conn, retry_count), ENCKE_SET(conn, rnr_retry_count), ENCKE_SET(conn, qp_num);
}

void GetCmEvent(Call& call) {
  const Handle& channel = call.Object("channel", "event_channel");
  const bool acknowledge = call.Boolean("ack", true);
  call.DocumentResult("event", kCmEvents);
  if (!call.Wants("event")) call.WantByDefault("status", 0);
  const absl::Time deadline = call.Deadline();
  call.Invoke([&] {
    auto* events = channel.get<rdma_event_channel>();
    // librdmacm handles some events internally, and would then block past the deadline.
    fcntl(events->fd, F_SETFL, O_NONBLOCK);
    rdma_cm_event* event = nullptr;
    while (rdma_get_cm_event(events, &event) != 0) {
      if (errno != EAGAIN) return errno;
      if (const int code = AwaitReadable(events->fd, deadline)) return code;
    }
    SetCmEvent(call, *event);
    if (acknowledge) return CodeOf(rdma_ack_cm_event(event));
    call.Created("cm_event", event);
    return 0;
  });
}

void SetOption(Call& call) {
  const Handle& id = call.Object("id");
  const int level = call.Symbol("level", kOptionLevels, RDMA_OPTION_ID);
  const int option = call.Symbol("optname", kOptionNames, RDMA_OPTION_ID_ACK_TIMEOUT);
  uint64_t value = htole64(call.Number<uint64_t>("optval", 16));
  const bool is_byte = option == RDMA_OPTION_ID_TOS || option == RDMA_OPTION_ID_ACK_TIMEOUT;
  const auto length = call.Number<size_t>("optlen", is_byte ? 1 : sizeof(int), "the option's");
  call.Invoke(
      [&] { return CodeOf(rdma_set_option(id.get<rdma_cm_id>(), level, option, &value, length)); });
}

}  // namespace

Commands CmCommands() {
  return {
      {"rdma_create_event_channel", "Make a channel for the manager's events", CreateEventChannel},
      {"rdma_destroy_event_channel", "Destroy it",
       DestroyCommand("event_channel", rdma_destroy_event_channel)},
      {"rdma_create_id", "Make an id, which is like a socket", CreateId},
      {"rdma_destroy_id", "Destroy it", DestroyCommand("id", rdma_destroy_id)},
      {"rdma_set_option", "Set one of its options", SetOption},
      {"rdma_bind_addr", "Bind it, and give its address and port", BindAddress},
      {"rdma_listen", "Listen on it", IdAndNumberCommand("backlog", 8, rdma_listen)},
      {"rdma_resolve_addr", "Find the device that reaches an address", ResolveAddress},
      {"rdma_resolve_route", "Find the path there",
       IdAndNumberCommand("timeout_ms", kDefaultResolveMilliseconds, rdma_resolve_route)},
      {"rdma_create_qp", "Give it a queue pair", CreateManagedQp},
      {"rdma_destroy_qp", "Destroy that", DestroyManagedQp},
      {"rdma_connect", "Ask for a connection", ConnectCommand(rdma_connect)},
      {"rdma_accept", "Accept one", ConnectCommand(rdma_accept)},
      {"rdma_reject", "Reject one", Reject},
      {"rdma_establish", "Complete one that has no managed queue pair", IdCommand(rdma_establish)},
      {"rdma_disconnect", "End one", IdCommand(rdma_disconnect)},
      {"rdma_get_cm_event", "Wait for an event; a request's new id becomes a handle", GetCmEvent},
      {"rdma_ack_cm_event", "Acknowledge one that was got with ack=false",
       DestroyCommand("cm_event", rdma_ack_cm_event)}};
}

}  // namespace encke::fabric
