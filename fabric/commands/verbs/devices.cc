// Verbs: devices, ports, GIDs, protection domains, memory regions and asynchronous events.
#include <arpa/inet.h>

#include <array>
#include <memory>

#include "base/files.h"
#include "base/status.h"
#include "base/unique_handle.h"
#include "base/units.h"
#include "fabric/commands/verbs/verbs.h"

namespace encke::fabric {
namespace {

const Symbols kPortStates = ENCKE_ENUM(IBV_PORT_NOP, IBV_PORT_DOWN, IBV_PORT_INIT, IBV_PORT_ARMED,
                                       IBV_PORT_ACTIVE, IBV_PORT_ACTIVE_DEFER);
const Symbols kLinkLayers =
    ENCKE_ENUM(IBV_LINK_LAYER_UNSPECIFIED, IBV_LINK_LAYER_INFINIBAND, IBV_LINK_LAYER_ETHERNET);
const Symbols kGidTypes = ENCKE_ENUM(IBV_GID_TYPE_IB, IBV_GID_TYPE_ROCE_V1, IBV_GID_TYPE_ROCE_V2);
const Symbols kTransports = ENCKE_ENUM(IBV_TRANSPORT_UNKNOWN, IBV_TRANSPORT_IB, IBV_TRANSPORT_IWARP,
                                       IBV_TRANSPORT_USNIC, IBV_TRANSPORT_UNSPECIFIED);
const Symbols kAtomicCaps = ENCKE_ENUM(IBV_ATOMIC_NONE, IBV_ATOMIC_HCA, IBV_ATOMIC_GLOB);
const Symbols kReregFlags = ENCKE_FLAGS(IBV_REREG_MR_CHANGE_TRANSLATION, IBV_REREG_MR_CHANGE_PD,
                                        IBV_REREG_MR_CHANGE_ACCESS);
const Symbols kAsyncEvents =
    ENCKE_ENUM(IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR,
               IBV_EVENT_COMM_EST, IBV_EVENT_SQ_DRAINED, IBV_EVENT_PATH_MIG, IBV_EVENT_PATH_MIG_ERR,
               IBV_EVENT_DEVICE_FATAL, IBV_EVENT_PORT_ACTIVE, IBV_EVENT_PORT_ERR,
               IBV_EVENT_LID_CHANGE, IBV_EVENT_PKEY_CHANGE, IBV_EVENT_SM_CHANGE, IBV_EVENT_SRQ_ERR,
               IBV_EVENT_SRQ_LIMIT_REACHED, IBV_EVENT_QP_LAST_WQE_REACHED,
               IBV_EVENT_CLIENT_REREGISTER, IBV_EVENT_GID_CHANGE, IBV_EVENT_WQ_FATAL);

constexpr int kDefaultAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

using DeviceList = UniqueHandle<ibv_device*, ibv_free_device_list>;

std::string GidText(const ibv_gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, gid.raw, text.data(), text.size());
}

std::string DriverOf(ibv_device* device) {
  // Soft-RoCE has no driver of its own in sysfs.
  const std::filesystem::path folder = device->ibdev_path;
  std::error_code error;
  const std::filesystem::path driver =
      std::filesystem::read_symlink(folder / "device/driver", error);
  const std::string description = ReadFile(folder / "node_desc", kKiB).value_or("");
  if (description.starts_with("rxe")) return "rxe";
  return error ? "unknown" : driver.filename().string();
}

// Returns the routable IP address that a RoCE GID encodes, or else an empty string.
std::string IpOf(const ibv_gid_entry& entry) {
  const auto* address = reinterpret_cast<const in6_addr*>(entry.gid.raw);
  if (entry.gid_type == IBV_GID_TYPE_IB || IN6_IS_ADDR_LINKLOCAL(address)) return "";
  const std::string text = GidText(entry.gid);
  return IN6_IS_ADDR_V4MAPPED(address) ? text.substr(text.rfind(':') + 1) : text;
}

std::vector<ibv_gid_entry> GidTable(ibv_context* context, size_t capacity, int flags, int& code) {
  std::vector<ibv_gid_entry> entries(capacity);
  const ssize_t count = ibv_query_gid_table(context, entries.data(), capacity, flags);
  code = count < 0 ? CodeOf(static_cast<int>(count)) : 0;
  entries.resize(std::max<ssize_t>(count, 0));
  return entries;
}

struct LocalPort {
  // Compared in order: has the wanted address, is on an active port, is routable, is RoCE v2.
  std::tuple<bool, bool, bool, bool> rank;
  ibv_gid_entry entry{};
  ibv_port_attr port{};
};

// Picks the device's best GID, on `port`, or on any port if that is 0.
LocalPort FindLocalPort(ibv_context* context, const std::string& address, uint32_t port = 0) {
  constexpr size_t kMaxGids = 1024;
  LocalPort best{.entry = {.port_num = std::max(port, 1U)}};
  int code = 0;
  for (const ibv_gid_entry& entry : GidTable(context, kMaxGids, 0, code)) {
    if (port != 0 && entry.port_num != port) continue;
    LocalPort one{.entry = entry};
    ibv_query_port(context, entry.port_num, &one.port);
    const std::string ip = IpOf(entry);
    one.rank = {!ip.empty() && ip == address, one.port.state == IBV_PORT_ACTIVE,
                !ip.empty() || entry.gid_type == IBV_GID_TYPE_IB,
                entry.gid_type == IBV_GID_TYPE_ROCE_V2};
    if (one.rank > best.rank) best = one;
  }
  return best;
}

std::pair<ibv_device*, LocalPort> BestDevice(Call& call, std::span<ibv_device*> devices) {
  const Environment& env = call.env();
  ibv_device* best = nullptr;
  LocalPort best_port;
  for (ibv_device* device : devices) {
    const UniqueHandle<ibv_context, ibv_close_device> context(ibv_open_device(device));
    const LocalPort local = context ? FindLocalPort(context.get(), env.address) : LocalPort();
    if (best != nullptr && local.rank <= best_port.rank) continue;
    best = device;
    best_port = local;
    if (std::get<0>(local.rank)) break;
  }
  // Only on Ethernet is this an error, since InfiniBand's GIDs do not encode IP addresses.
  if (best != nullptr && env.address_is_given && !std::get<0>(best_port.rank) &&
      best_port.port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    call.AddError(Invalid("no RDMA port has the --address ", env.address));
    return {};
  }
  return {best, best_port};
}

void GetDeviceList(Call& call) {
  call.Invoke([&] {
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count));
    if (!list) return errno;
    Json devices = Json::array();
    for (ibv_device* device : std::span(list.get(), count)) {
      devices.push_back({{"name", ibv_get_device_name(device)},
                         {"guid", absl::StrCat(absl::Hex(be64toh(ibv_get_device_guid(device)),
                                                         absl::kZeroPad16))},
                         {"transport_type", kTransports.Name(device->transport_type)},
                         {"driver", DriverOf(device)}});
    }
    call.Set("num_devices", count);
    call.Set("devices", devices);
    return 0;
  });
}

void OpenDevice(Call& call) {
  const std::string name = call.Text("device", TextIn(call.env().settings, "device"),
                                     "that of --set device or --address, or the best");
  const auto port = call.Number<uint8_t>("port_num", NumberIn(call.env().settings, "port"),
                                         "that of --set port, or 0 for the best");
  call.ReadHandleName();
  call.Invoke([&] {
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count));
    const std::span devices(list.get(), list ? count : 0);
    ibv_device* chosen = name.empty() ? BestDevice(call, devices).first : nullptr;
    for (ibv_device* device : devices) {
      if (name == ibv_get_device_name(device)) chosen = device;
    }
    if (chosen == nullptr) return ENODEV;
    ibv_context* context = ibv_open_device(chosen);
    call.env().ports[context] = port;
    if (context != nullptr) SetLocalPort(call, context);
    return CreatedOrErrno(call, "context", context);
  });
}

void QueryDevice(Call& call) {
  const Handle& context = call.Object("context");
  call.Invoke([&] {
    ibv_device_attr attr{};
    if (const int code = CodeOf(ibv_query_device(context.get<ibv_context>(), &attr))) return code;
    call.Set("fw_ver", std::string(attr.fw_ver));
    ENCKE_SET(attr, vendor_id), ENCKE_SET(attr, vendor_part_id), ENCKE_SET(attr, hw_ver);
    ENCKE_SET(attr, max_mr_size), ENCKE_SET(attr, page_size_cap), ENCKE_SET(attr, device_cap_flags);
    ENCKE_SET(attr, max_qp), ENCKE_SET(attr, max_qp_wr), ENCKE_SET(attr, max_sge);
    ENCKE_SET(attr, max_sge_rd), ENCKE_SET(attr, max_cq), ENCKE_SET(attr, max_cqe);
    ENCKE_SET(attr, max_mr), ENCKE_SET(attr, max_pd), ENCKE_SET(attr, max_qp_rd_atom);
    ENCKE_SET(attr, max_qp_init_rd_atom), ENCKE_SET(attr, max_res_rd_atom), ENCKE_SET(attr, max_mw);
    ENCKE_SET(attr, max_ah), ENCKE_SET(attr, max_srq), ENCKE_SET(attr, max_srq_wr);
    ENCKE_SET(attr, max_srq_sge), ENCKE_SET(attr, max_pkeys), ENCKE_SET(attr, local_ca_ack_delay);
    ENCKE_SET(attr, phys_port_cnt), ENCKE_SET(attr, atomic_cap, kAtomicCaps);
    return 0;
  });
}

template <typename Integer>
Integer ReadPort(Call& call, const Handle& context) {
  return call.Number<Integer>("port_num", NumberIn(context.fields, "port_num"), "the context's");
}

void QueryPort(Call& call) {
  const Handle& context = call.Object("context");
  const auto port = ReadPort<uint8_t>(call, context);
  call.Invoke([&] {
    ibv_port_attr attr{};
    if (const int code = CodeOf(ibv_query_port(context.get<ibv_context>(), port, &attr)))
      return code;
    ENCKE_SET(attr, state, kPortStates), ENCKE_SET(attr, link_layer, kLinkLayers);
    ENCKE_SET(attr, max_mtu, kMtus), ENCKE_SET(attr, active_mtu, kMtus);
    ENCKE_SET(attr, gid_tbl_len), ENCKE_SET(attr, pkey_tbl_len), ENCKE_SET(attr, port_cap_flags);
    ENCKE_SET(attr, max_msg_sz), ENCKE_SET(attr, bad_pkey_cntr), ENCKE_SET(attr, qkey_viol_cntr);
    ENCKE_SET(attr, lid), ENCKE_SET(attr, sm_lid), ENCKE_SET(attr, lmc);
    ENCKE_SET(attr, active_width), ENCKE_SET(attr, active_speed), ENCKE_SET(attr, phys_state);
    return 0;
  });
}

void SetGidEntry(Call& call, const ibv_gid_entry& entry) {
  call.Set("gid", GidText(entry.gid));
  call.Set("address", IpOf(entry));
  ENCKE_SET(entry, gid_index), ENCKE_SET(entry, port_num), ENCKE_SET(entry, ndev_ifindex);
  ENCKE_SET(entry, gid_type, kGidTypes);
}

void QueryGid(Call& call) {
  const Handle& context = call.Object("context");
  const auto port = ReadPort<uint8_t>(call, context);
  const int index = call.Number("index", NumberIn(context.fields, "gid_index"), "the context's");
  call.Invoke([&] {
    ibv_gid gid{};
    const int code = CodeOf(ibv_query_gid(context.get<ibv_context>(), port, index, &gid));
    if (code == 0) call.Set("gid", GidText(gid));
    return code;
  });
}

void QueryGidEx(Call& call) {
  const Handle& context = call.Object("context");
  const auto port = ReadPort<uint32_t>(call, context);
  const auto index =
      call.Number<uint32_t>("gid_index", NumberIn(context.fields, "gid_index"), "the context's");
  const auto flags = call.Number<uint32_t>("flags", 0);
  call.Invoke([&] {
    ibv_gid_entry entry{};
    const int code =
        CodeOf(ibv_query_gid_ex(context.get<ibv_context>(), port, index, &entry, flags));
    if (code == 0) SetGidEntry(call, entry);
    return code;
  });
}

void QueryGidTable(Call& call) {
  const Handle& context = call.Object("context");
  const auto capacity = call.Number<uint16_t>("max_entries", 1024);
  const int flags = call.Number("flags", 0);
  call.Invoke([&] {
    int code = 0;
    for (const ibv_gid_entry& entry : GidTable(context.get<ibv_context>(), capacity, flags, code)) {
      call.BeginItem();
      SetGidEntry(call, entry);
      call.EndItem();
    }
    return code;
  });
}

void QueryPkey(Call& call) {
  const Handle& context = call.Object("context");
  const auto port = ReadPort<uint8_t>(call, context);
  const int index = call.Number("index", 0);
  call.Invoke([&] {
    __be16 pkey = 0;
    const int code = CodeOf(ibv_query_pkey(context.get<ibv_context>(), port, index, &pkey));
    if (code == 0) call.Set("pkey", be16toh(pkey));
    return code;
  });
}

void AllocPd(Call& call) {
  const Handle& context = call.Object("context");
  call.ReadHandleName();
  call.Invoke([&] { return CreatedOrErrno(call, "pd", ibv_alloc_pd(context.get<ibv_context>())); });
}

void SetRegion(Call& call, const ibv_mr& mr) {
  call.Set("addr", reinterpret_cast<intptr_t>(mr.addr));
  ENCKE_SET(mr, length), ENCKE_SET(mr, lkey), ENCKE_SET(mr, rkey);
}

void RegMr(Call& call) {
  const Handle& pd = call.Object("pd");
  const Extent extent = ReadExtent(call);
  const auto access = call.Symbol<unsigned>("access", kAccessFlags, kDefaultAccess);
  const auto iova = call.Number<uint64_t>("iova", reinterpret_cast<intptr_t>(extent.start), "addr");
  if (!call.Has("iova")) call.Hide("iova");
  call.ReadHandleName();
  call.Invoke([&] {
    ibv_mr* mr = ibv_reg_mr_iova2(pd.get<ibv_pd>(), extent.start, extent.length, iova, access);
    if (mr != nullptr) SetRegion(call, *mr);
    return CreatedOrErrno(call, "mr", mr);
  });
}

void ReregMr(Call& call) {
  Handle& mr = call.Object("mr");
  const int flags = call.Symbol("flags", kReregFlags, IBV_REREG_MR_CHANGE_ACCESS);
  const Handle& pd = call.Object("pd");
  const Extent extent = ReadExtent(call);
  const int access = call.Symbol("access", kAccessFlags, kDefaultAccess);
  call.Invoke([&] {
    const int failure = ibv_rereg_mr(mr.get<ibv_mr>(), flags, pd.get<ibv_pd>(), extent.start,
                                     extent.length, access);
    if (failure != 0) return CodeOf(-1);
    SetRegion(call, *mr.get<ibv_mr>());
    mr.fields.update(call.result());
    return 0;
  });
}

void GetAsyncEvent(Call& call) {
  const Handle& context = call.Object("context");
  const bool acknowledge = call.Boolean("ack", true);
  call.DocumentResult("event_type", kAsyncEvents);
  const absl::Time deadline = call.Deadline();
  call.Invoke([&] {
    auto* device = context.get<ibv_context>();
    if (const int code = AwaitReadable(device->async_fd, deadline)) return code;
    const auto event = std::make_shared<ibv_async_event>();
    if (const int code = CodeOf(ibv_get_async_event(device, event.get()))) return code;
    const ibv_event_type type = event->event_type;
    call.Set("event_type", type, kAsyncEvents);
    if ((type >= IBV_EVENT_PORT_ACTIVE && type <= IBV_EVENT_SM_CHANGE) ||
        type == IBV_EVENT_CLIENT_REREGISTER || type == IBV_EVENT_GID_CHANGE) {
      call.Set("port_num", event->element.port_num);
    } else if (type != IBV_EVENT_DEVICE_FATAL) {
      call.SetObject("element", event->element.qp);
    }
    if (acknowledge) {
      ibv_ack_async_event(event.get());
    } else {
      call.Created("async_event", event.get()).storage = event;
    }
    return 0;
  });
}

}  // namespace

std::string LocalAddress(Call& call) {
  const Environment& env = call.env();
  if (env.address_is_given || call.is_for_help()) return env.address;
  int count = 0;
  const DeviceList list(ibv_get_device_list(&count));
  const std::string ip =
      IpOf(BestDevice(call, {list.get(), list ? static_cast<size_t>(count) : 0}).second.entry);
  return ip.empty() ? env.address : ip;
}

void SetLocalPort(Call& call, ibv_context* context) {
  const LocalPort local = FindLocalPort(context, call.env().address, call.env().ports[context]);
  call.Set("device", ibv_get_device_name(context->device));
  call.Set("driver", DriverOf(context->device));
  ENCKE_SET(local.entry, port_num), ENCKE_SET(local.entry, gid_index), ENCKE_SET(local.port, lid);
  call.Set("gid", GidText(local.entry.gid));
  call.Set("mtu", local.port.active_mtu, kMtus);
  const bool on_infiniband = local.port.link_layer == IBV_LINK_LAYER_INFINIBAND;
  call.Set("address", on_infiniband ? call.env().address : IpOf(local.entry));
}

Commands VerbsDeviceCommands() {
  return {{"ibv_get_device_list", "List the devices", GetDeviceList},
          {"ibv_open_device", "Open one, and choose its port and GID", OpenDevice},
          {"ibv_close_device", "Close it", DestroyCommand("context", ibv_close_device)},
          {"ibv_query_device", "Its limits", QueryDevice},
          {"ibv_query_port", "A port's state, MTU and limits", QueryPort},
          {"ibv_query_gid", "One GID", QueryGid},
          {"ibv_query_gid_ex", "One GID, with its type and interface", QueryGidEx},
          {"ibv_query_gid_table", "Every GID, in `each`", QueryGidTable},
          {"ibv_query_pkey", "A partition key", QueryPkey},
          {"ibv_alloc_pd", "Make a protection domain", AllocPd},
          {"ibv_dealloc_pd", "Destroy it", DestroyCommand("pd", ibv_dealloc_pd)},
          {"ibv_reg_mr", "Register memory", RegMr},
          {"ibv_rereg_mr", "Change a region", ReregMr},
          {"ibv_dereg_mr", "Deregister it", DestroyCommand("mr", ibv_dereg_mr)},
          {"ibv_get_async_event", "Wait for an asynchronous event", GetAsyncEvent},
          {"ibv_ack_async_event", "Acknowledge one that was got with ack=false",
           DestroyCommand("async_event", ibv_ack_async_event)}};
}

}  // namespace encke::fabric
