// Verbs: completion queues, shared receive queues, address handles, and queue pairs.
#include <arpa/inet.h>

#include <algorithm>

#include "base/status.h"
#include "fabric/commands/verbs/verbs.h"

namespace encke::fabric {
namespace {

const Symbols kQpTypes = ENCKE_ENUM(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_RAW_PACKET);
const Symbols kQpStates = ENCKE_ENUM(IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
                                     IBV_QPS_SQD, IBV_QPS_SQE, IBV_QPS_ERR, IBV_QPS_UNKNOWN);
const Symbols kMigrationStates = ENCKE_ENUM(IBV_MIG_MIGRATED, IBV_MIG_REARM, IBV_MIG_ARMED);
const Symbols kQpMask = ENCKE_FLAGS(
    IBV_QP_STATE, IBV_QP_CUR_STATE, IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_ACCESS_FLAGS,
    IBV_QP_PKEY_INDEX, IBV_QP_PORT, IBV_QP_QKEY, IBV_QP_AV, IBV_QP_PATH_MTU, IBV_QP_TIMEOUT,
    IBV_QP_RETRY_CNT, IBV_QP_RNR_RETRY, IBV_QP_RQ_PSN, IBV_QP_MAX_QP_RD_ATOMIC, IBV_QP_ALT_PATH,
    IBV_QP_MIN_RNR_TIMER, IBV_QP_SQ_PSN, IBV_QP_MAX_DEST_RD_ATOMIC, IBV_QP_PATH_MIG_STATE,
    IBV_QP_CAP, IBV_QP_DEST_QPN, IBV_QP_RATE_LIMIT);
const Symbols kSrqMask = ENCKE_FLAGS(IBV_SRQ_MAX_WR, IBV_SRQ_LIMIT);

constexpr int kDefaultDepth = 64;
constexpr int kDefaultSegments = 4;
constexpr uint32_t kDefaultQkey = 0x1234;

// The parameters of ibv_modify_qp that belong to each bit of attr_mask.
const std::pair<int, std::vector<const char*>> kMaskBits[] = {
    {IBV_QP_CUR_STATE, {"cur_qp_state"}},
    {IBV_QP_EN_SQD_ASYNC_NOTIFY, {"en_sqd_async_notify"}},
    {IBV_QP_ACCESS_FLAGS, {"qp_access_flags"}},
    {IBV_QP_PKEY_INDEX, {"pkey_index"}},
    {IBV_QP_PORT, {"port_num"}},
    {IBV_QP_QKEY, {"qkey"}},
    {IBV_QP_AV,
     {"dgid", "dlid", "sgid_index", "flow_label", "hop_limit", "traffic_class", "sl",
      "src_path_bits", "static_rate", "is_global", "ah_port_num"}},
    {IBV_QP_PATH_MTU, {"path_mtu"}},
    {IBV_QP_TIMEOUT, {"timeout"}},
    {IBV_QP_RETRY_CNT, {"retry_cnt"}},
    {IBV_QP_RNR_RETRY, {"rnr_retry"}},
    {IBV_QP_RQ_PSN, {"rq_psn"}},
    {IBV_QP_MAX_QP_RD_ATOMIC, {"max_rd_atomic"}},
    {IBV_QP_ALT_PATH, {"alt_pkey_index", "alt_port_num", "alt_timeout"}},
    {IBV_QP_MIN_RNR_TIMER, {"min_rnr_timer"}},
    {IBV_QP_SQ_PSN, {"sq_psn"}},
    {IBV_QP_MAX_DEST_RD_ATOMIC, {"max_dest_rd_atomic"}},
    {IBV_QP_PATH_MIG_STATE, {"path_mig_state"}},
    {IBV_QP_CAP, {"max_send_wr", "max_recv_wr", "max_send_sge", "max_recv_sge", "max_inline_data"}},
    {IBV_QP_DEST_QPN, {"dest_qp_num"}},
    {IBV_QP_RATE_LIMIT, {"rate_limit"}}};

// The attributes that the transition to `state` requires, according to ibv_modify_qp(3).
int RequiredMask(int64_t type, int state) {
  const bool datagram = type == IBV_QPT_UD;
  const bool reliable = type == IBV_QPT_RC;
  switch (state) {
    case IBV_QPS_INIT:
      return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    case IBV_QPS_RTR:
      return (datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
             (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    case IBV_QPS_RTS:
      return IBV_QP_SQ_PSN | (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                             IBV_QP_MAX_QP_RD_ATOMIC
                                       : 0);
    default:
      return 0;
  }
}

void ReadCapacity(Call& call, ibv_qp_cap& cap) {
  ENCKE_READ(cap, max_send_wr, kDefaultDepth);
  ENCKE_READ(cap, max_recv_wr, kDefaultDepth);
  ENCKE_READ(cap, max_send_sge, kDefaultSegments);
  ENCKE_READ(cap, max_recv_sge, kDefaultSegments);
  ENCKE_READ(cap, max_inline_data, 0);
}

void SetCapacity(Call& call, const ibv_qp_cap& cap) {
  ENCKE_SET(cap, max_send_wr), ENCKE_SET(cap, max_recv_wr), ENCKE_SET(cap, max_send_sge);
  ENCKE_SET(cap, max_recv_sge), ENCKE_SET(cap, max_inline_data);
}

void CreateChannel(Call& call) {
  const Handle& context = call.Object("context");
  call.ReadHandleName();
  call.Invoke([&] {
    return CreatedOrErrno(call, "comp_channel",
                          ibv_create_comp_channel(context.get<ibv_context>()));
  });
}

void CreateCq(Call& call) {
  const Handle& context = call.Object("context");
  const int entries = call.Number("cqe", 4 * kDefaultDepth);
  const Handle& channel = call.OptionalObject("channel", "comp_channel", /*latest=*/true);
  const int vector = call.Number("comp_vector", 0);
  call.ReadHandleName();
  call.Invoke([&] {
    ibv_cq* cq = ibv_create_cq(context.get<ibv_context>(), entries, nullptr,
                               channel.get<ibv_comp_channel>(), vector);
    if (cq != nullptr) ENCKE_SET(*cq, cqe);
    return CreatedOrErrno(call, "cq", cq);
  });
}

void ResizeCq(Call& call) {
  const Handle& cq = call.Object("cq");
  const int entries = call.Number("cqe", 8 * kDefaultDepth);
  call.Invoke([&] {
    const int code = CodeOf(ibv_resize_cq(cq.get<ibv_cq>(), entries));
    ENCKE_SET(*cq.get<ibv_cq>(), cqe);
    return code;
  });
}

void SetSrq(Call& call, const ibv_srq_attr& attr) {
  ENCKE_SET(attr, max_wr), ENCKE_SET(attr, max_sge), ENCKE_SET(attr, srq_limit);
}

ibv_srq_attr ReadSrq(Call& call) {
  ibv_srq_attr attr{};
  ENCKE_READ(attr, max_wr, kDefaultDepth);
  ENCKE_READ(attr, max_sge, kDefaultSegments);
  ENCKE_READ(attr, srq_limit, 0);
  return attr;
}

void CreateSrq(Call& call) {
  const Handle& pd = call.Object("pd");
  ibv_srq_init_attr init{.attr = ReadSrq(call)};
  call.ReadHandleName();
  call.Invoke([&] {
    ibv_srq* srq = ibv_create_srq(pd.get<ibv_pd>(), &init);
    if (srq != nullptr) SetSrq(call, init.attr);
    return CreatedOrErrno(call, "srq", srq);
  });
}

void ModifySrq(Call& call) {
  const Handle& srq = call.Object("srq");
  ibv_srq_attr attr = ReadSrq(call);
  const int given =
      (call.Has("max_wr") ? IBV_SRQ_MAX_WR : 0) | (call.Has("srq_limit") ? IBV_SRQ_LIMIT : 0);
  const int mask = call.Symbol("srq_attr_mask", kSrqMask, given, "what is given");
  call.Invoke([&] { return CodeOf(ibv_modify_srq(srq.get<ibv_srq>(), &attr, mask)); });
}

void QuerySrq(Call& call) {
  const Handle& srq = call.Object("srq");
  call.Invoke([&] {
    ibv_srq_attr attr{};
    const int code = CodeOf(ibv_query_srq(srq.get<ibv_srq>(), &attr));
    if (code == 0) SetSrq(call, attr);
    return code;
  });
}

// `local` and `remote` are the fields of a queue pair or a context, and supply the defaults.
ibv_ah_attr ReadAddressVector(Call& call, const Json& local, const Json& remote) {
  ibv_ah_attr attr{};
  const std::string gid = call.Text("dgid", TextIn(remote, "gid"), "the remote's gid");
  if (!gid.empty() && inet_pton(AF_INET6, gid.c_str(), attr.grh.dgid.raw) != 1) {
    call.AddError(Invalid("dgid is written as an IPv6 address, such as ::ffff:192.0.2.1"));
  }
  ENCKE_READ(attr, dlid, NumberIn(remote, "lid"), "the remote's lid");
  ENCKE_READ(attr.grh, sgid_index, NumberIn(local, "gid_index"), "this end's gid_index");
  ENCKE_READ(attr.grh, flow_label, 0);
  ENCKE_READ(attr.grh, hop_limit, 64);
  ENCKE_READ(attr.grh, traffic_class, 0);
  ENCKE_READ(attr, sl, 0);
  ENCKE_READ(attr, src_path_bits, 0);
  ENCKE_READ(attr, static_rate, 0);
  ENCKE_READ(attr, is_global, attr.dlid == 0, "1 unless there is a dlid");
  call.Read("ah_port_num", attr.port_num, NumberIn(local, "port_num"), "this end's port_num");
  return attr;
}

const Json& ReadRemote(Call& call, const Json& own) {
  const Json& remote = call.Table("remote", "this end; or the other's qp, from exchange");
  return remote.is_null() ? own : remote;
}

void CreateAh(Call& call) {
  const Handle& pd = call.Object("pd");
  const Json& local = call.Object("context").fields;
  ibv_ah_attr attr = ReadAddressVector(call, local, ReadRemote(call, local));
  call.ReadHandleName();
  call.Invoke([&] { return CreatedOrErrno(call, "ah", ibv_create_ah(pd.get<ibv_pd>(), &attr)); });
}

void CreateQp(Call& call) {
  const Handle& pd = call.Object("pd");
  ibv_qp_init_attr init = ReadQpInitAttr(call, /*needs_queues=*/true);
  call.Invoke([&] {
    ibv_qp* qp = ibv_create_qp(pd.get<ibv_pd>(), &init);
    if (qp == nullptr) return CreatedOrErrno(call, "qp", nullptr);
    CreatedQp(call, qp, init);
    return 0;
  });
}

void ReadQpAttr(Call& call, const Json& own, ibv_qp_attr& attr) {
  const Json& remote = ReadRemote(call, own);
  const auto mtu_of = [](const Json& end) {
    return kMtus.Parse(TextIn(end, "mtu")).value_or(IBV_MTU_4096);
  };
  ENCKE_READ(attr, qp_state, kQpStates, IBV_QPS_INIT);
  ENCKE_READ(attr, cur_qp_state, kQpStates, IBV_QPS_RESET);
  ENCKE_READ(attr, qp_access_flags, kAccessFlags,
             IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
  ENCKE_READ(attr, pkey_index, 0);
  ENCKE_READ(attr, port_num, NumberIn(own, "port_num"), "the queue pair's");
  ENCKE_READ(attr, qkey, kDefaultQkey);
  ENCKE_READ(attr, path_mtu, kMtus, std::min(mtu_of(own), mtu_of(remote)),
             "the smaller of the two ends'");
  ENCKE_READ(attr, dest_qp_num, NumberIn(remote, "qp_num"), "the remote's qp_num");
  attr.ah_attr = ReadAddressVector(call, own, remote);
  ENCKE_READ(attr, rq_psn, 0);
  ENCKE_READ(attr, max_dest_rd_atomic, 4);
  ENCKE_READ(attr, min_rnr_timer, 12);
  ENCKE_READ(attr, sq_psn, 0);
  ENCKE_READ(attr, timeout, 16);
  // Not 7, which means "retry for ever": for rnr_retry everywhere, and for retry_cnt on Soft-RoCE.
  ENCKE_READ(attr, retry_cnt, 6);
  ENCKE_READ(attr, rnr_retry, 6);
  ENCKE_READ(attr, max_rd_atomic, 4);
  ENCKE_READ(attr, en_sqd_async_notify, 0);
  ENCKE_READ(attr, path_mig_state, kMigrationStates, IBV_MIG_MIGRATED);
  ENCKE_READ(attr, alt_pkey_index, 0);
  ENCKE_READ(attr, alt_port_num, attr.port_num, "port_num");
  ENCKE_READ(attr, alt_timeout, attr.timeout, "timeout");
  attr.alt_ah_attr = attr.ah_attr;
  attr.alt_ah_attr.port_num = attr.alt_port_num;
  ReadCapacity(call, attr.cap);
  ENCKE_READ(attr, rate_limit, 0);
}

void ModifyQp(Call& call) {
  const Handle& qp = call.Object("qp");
  ibv_qp_attr attr{};
  ReadQpAttr(call, qp.fields, attr);
  const int64_t type = kQpTypes.Parse(TextIn(qp.fields, "qp_type")).value_or(IBV_QPT_RC);
  int mask = 0;
  for (const auto& [bit, names] : kMaskBits) {
    for (const char* name : names) mask |= call.Has(name) ? bit : 0;
  }
  if (call.Has("qp_state") || mask == 0) mask |= IBV_QP_STATE | RequiredMask(type, attr.qp_state);
  mask = call.Symbol("attr_mask", kQpMask, mask, "what qp_state needs, and what is given");
  for (const auto& [bit, names] : kMaskBits) {
    if ((mask & bit) != 0) continue;
    for (const char* name : names) call.Hide(name);
  }
  if ((mask & IBV_QP_STATE) == 0) call.Hide("qp_state");
  call.Invoke([&] { return CodeOf(ibv_modify_qp(qp.get<ibv_qp>(), &attr, mask)); });
}

void QueryQp(Call& call) {
  const Handle& qp = call.Object("qp");
  const int mask = call.Symbol("attr_mask", kQpMask, 2 * IBV_QP_DEST_QPN - 1, "all");
  if (!call.Has("attr_mask")) call.Hide("attr_mask");
  call.Invoke([&] {
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    if (const int code = CodeOf(ibv_query_qp(qp.get<ibv_qp>(), &attr, mask, &init))) return code;
    ENCKE_SET(attr, qp_state, kQpStates), ENCKE_SET(init, qp_type, kQpTypes);
    ENCKE_SET(attr, path_mtu, kMtus), ENCKE_SET(attr, qp_access_flags, kAccessFlags);
    ENCKE_SET(attr, qkey), ENCKE_SET(attr, rq_psn), ENCKE_SET(attr, sq_psn);
    ENCKE_SET(attr, dest_qp_num), ENCKE_SET(attr, pkey_index), ENCKE_SET(attr, port_num);
    ENCKE_SET(attr, max_rd_atomic), ENCKE_SET(attr, max_dest_rd_atomic);
    ENCKE_SET(attr, min_rnr_timer), ENCKE_SET(attr, timeout), ENCKE_SET(attr, retry_cnt);
    ENCKE_SET(attr, rnr_retry), ENCKE_SET(attr, sq_draining), ENCKE_SET(init, sq_sig_all);
    SetCapacity(call, attr.cap);
    return 0;
  });
}

}  // namespace

ibv_qp_init_attr ReadQpInitAttr(Call& call, bool needs_queues) {
  const auto queue = [&](const char* name) {
    return (needs_queues ? call.Object(name, "cq") : call.OptionalObject(name, "cq", true))
        .get<ibv_cq>();
  };
  ibv_qp_init_attr init{};
  init.send_cq = queue("send_cq");
  init.recv_cq = queue("recv_cq");
  init.srq = call.OptionalObject("srq", "srq").get<ibv_srq>();
  ReadCapacity(call, init.cap);
  ENCKE_READ(init, qp_type, kQpTypes, IBV_QPT_RC);
  ENCKE_READ(init, sq_sig_all, 0);
  call.ReadHandleName();
  return init;
}

void CreatedQp(Call& call, ibv_qp* qp, const ibv_qp_init_attr& init) {
  ENCKE_SET(*qp, qp_num), ENCKE_SET(init, qp_type, kQpTypes);
  call.Set("qkey", kDefaultQkey);
  SetCapacity(call, init.cap);
  SetLocalPort(call, qp->context);
  call.Created("qp", qp);
}

Commands VerbsQueueCommands() {
  return {{"ibv_create_comp_channel", "Make a channel for completion events", CreateChannel},
          {"ibv_destroy_comp_channel", "Destroy it",
           DestroyCommand("comp_channel", ibv_destroy_comp_channel)},
          {"ibv_create_cq", "Make a completion queue", CreateCq},
          {"ibv_resize_cq", "Resize it", ResizeCq},
          {"ibv_destroy_cq", "Destroy it", DestroyCommand("cq", ibv_destroy_cq)},
          {"ibv_create_srq", "Make a shared receive queue", CreateSrq},
          {"ibv_modify_srq", "Change its size or limit", ModifySrq},
          {"ibv_query_srq", "Its size and limit", QuerySrq},
          {"ibv_destroy_srq", "Destroy it", DestroyCommand("srq", ibv_destroy_srq)},
          {"ibv_create_ah", "Make an address handle, for datagrams", CreateAh},
          {"ibv_destroy_ah", "Destroy it", DestroyCommand("ah", ibv_destroy_ah)},
          {"ibv_create_qp", "Make a queue pair", CreateQp},
          {"ibv_modify_qp", "Change its state or attributes", ModifyQp},
          {"ibv_query_qp", "Its state and attributes", QueryQp},
          {"ibv_destroy_qp", "Destroy it", DestroyCommand("qp", ibv_destroy_qp)}};
}

}  // namespace encke::fabric
