// Verbs: posting work requests, and polling for their completions.
#include "base/clock.h"
#include "fabric/commands/verbs/verbs.h"

namespace encke::fabric {
namespace {

const Symbols kWorkOpcodes =
    ENCKE_ENUM(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
               IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD,
               IBV_WR_LOCAL_INV, IBV_WR_SEND_WITH_INV);
const Symbols kSendFlags =
    ENCKE_FLAGS(IBV_SEND_FENCE, IBV_SEND_SIGNALED, IBV_SEND_SOLICITED, IBV_SEND_INLINE);
const Symbols kCompletionStatuses = ENCKE_ENUM(
    IBV_WC_SUCCESS, IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR, IBV_WC_LOC_EEC_OP_ERR,
    IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR, IBV_WC_MW_BIND_ERR, IBV_WC_BAD_RESP_ERR,
    IBV_WC_LOC_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR,
    IBV_WC_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR, IBV_WC_LOC_RDD_VIOL_ERR,
    IBV_WC_REM_INV_RD_REQ_ERR, IBV_WC_REM_ABORT_ERR, IBV_WC_INV_EECN_ERR, IBV_WC_INV_EEC_STATE_ERR,
    IBV_WC_FATAL_ERR, IBV_WC_RESP_TIMEOUT_ERR, IBV_WC_GENERAL_ERR);
const Symbols kCompletionOpcodes =
    ENCKE_ENUM(IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ, IBV_WC_COMP_SWAP, IBV_WC_FETCH_ADD,
               IBV_WC_BIND_MW, IBV_WC_LOCAL_INV, IBV_WC_RECV, IBV_WC_RECV_RDMA_WITH_IMM);
const Symbols kCompletionFlags =
    ENCKE_FLAGS(IBV_WC_GRH, IBV_WC_WITH_IMM, IBV_WC_IP_CSUM_OK, IBV_WC_WITH_INV);

// A linked list of work requests that are copies of `first`, with consecutive wr_ids.
template <typename Request>
class RequestChain {
 public:
  explicit RequestChain(Call& call) : call_(call) {
    const Segments segments = ReadSegments(call, {"mr", "lkey", "sg_list", "num_sge"});
    for (const Segment& one : segments.all) parts_.push_back({one.address, one.length, one.key});
    first.sg_list = parts_.data();
    first.num_sge = segments.count;
    ENCKE_READ(first, wr_id, 0);
    count_ = call.Number<uint16_t>("count", 1, "1: the length of the chain that is posted");
    if (count_ == 1) call.Hide("count");
  }

  template <typename Queue>
  void Post(const Handle& queue, int (*post)(Queue*, Request*, Request**)) {
    call_.Invoke([&] {
      std::vector<Request> requests(count_, first);
      for (size_t i = 1; i < requests.size(); ++i) {
        requests[i].wr_id += i;
        requests[i - 1].next = &requests[i];
      }
      Request* refused = nullptr;
      const int code = CodeOf(post(queue.get<Queue>(), requests.data(), &refused));
      call_.Set("posted", code == 0 ? count_ : refused != nullptr ? refused - requests.data() : 0);
      return code;
    });
  }

  Request first{};

 private:
  Call& call_;
  std::vector<ibv_sge> parts_;
  uint16_t count_;
};

void ReadTarget(Call& call, ibv_send_wr& request) {
  const Json& remote = call.Table("remote", "the other end's mr, or for a datagram its qp");
  const auto offset = call.Number<int64_t>("remote_offset", 0);
  const auto address = call.Number<uint64_t>("remote_addr", NumberIn(remote, "addr") + offset,
                                             "the remote's addr, plus remote_offset");
  const auto key = call.Number<uint32_t>("rkey", NumberIn(remote, "rkey"), "the remote's");
  const auto operand = call.Number<uint64_t>("compare_add", 0);
  const auto swap = call.Number<uint64_t>("swap", 0);
  auto* handle = call.OptionalObject("ah", "ah").get<ibv_ah>();
  const auto qp = call.Number<uint32_t>("remote_qpn", NumberIn(remote, "qp_num"), "the remote's");
  const auto qkey = call.Number<uint32_t>("remote_qkey", NumberIn(remote, "qkey"), "the remote's");
  const auto immediate = call.Number<uint32_t>("imm_data", 0);
  const auto invalidated = call.Number<uint32_t>("invalidate_rkey", 0);
  if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
      request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.wr.atomic = {address, operand, swap, key};
  } else if (call.Has("ah")) {
    request.wr.ud = {handle, qp, qkey};
  } else {
    request.wr.rdma = {address, key};
  }
  if (call.Has("invalidate_rkey")) {
    request.invalidate_rkey = invalidated;
  } else {
    request.imm_data = htobe32(immediate);
  }
  for (const char* rare :
       {"remote_offset", "compare_add", "swap", "ah", "imm_data", "invalidate_rkey"}) {
    if (!call.Has(rare)) call.Hide(rare);
  }
  if (!call.Has("ah")) call.Hide("remote_qpn"), call.Hide("remote_qkey");
  if (address == 0 && key == 0) call.Hide("remote_addr"), call.Hide("rkey");
}

void PostSend(Call& call) {
  const Handle& qp = call.Object("qp");
  const auto opcode = call.Symbol<ibv_wr_opcode>("opcode", kWorkOpcodes, IBV_WR_SEND);
  RequestChain<ibv_send_wr> chain(call);
  chain.first.opcode = opcode;
  ENCKE_READ(chain.first, send_flags, kSendFlags, IBV_SEND_SIGNALED);
  ReadTarget(call, chain.first);
  chain.Post(qp, ibv_post_send);
}

void PostRecv(Call& call) {
  const Handle& qp = call.Object("qp");
  RequestChain<ibv_recv_wr>(call).Post(qp, ibv_post_recv);
}

void PostSrqRecv(Call& call) {
  const Handle& srq = call.Object("srq");
  RequestChain<ibv_recv_wr>(call).Post(srq, ibv_post_srq_recv);
}

void SetCompletion(Call& call, const ibv_wc& wc) {
  ENCKE_SET(wc, status, kCompletionStatuses), ENCKE_SET(wc, wr_id), ENCKE_SET(wc, qp_num);
  ENCKE_SET(wc, vendor_err);
  // After an error, the other fields are undefined.
  if (wc.status != IBV_WC_SUCCESS) return;
  ENCKE_SET(wc, opcode, kCompletionOpcodes), ENCKE_SET(wc, byte_len);
  ENCKE_SET(wc, wc_flags, kCompletionFlags), ENCKE_SET(wc, src_qp);
  if ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) call.Set("imm_data", be32toh(wc.imm_data));
}

void PollCq(Call& call) {
  const Handle& cq = call.Object("cq");
  const auto wanted = call.Number<uint16_t>("num_entries", 1, "1: it waits for this many");
  const absl::Time deadline = call.Deadline();
  call.WantByDefault("status", "SUCCESS");
  call.DocumentResult("status", kCompletionStatuses);
  call.DocumentResult("opcode", kCompletionOpcodes);
  call.Invoke([&] {
    // Spin briefly to measure true latencies, then sleep, since a software device needs the CPU.
    const absl::Time spin_until = After(absl::Microseconds(200));
    std::vector<ibv_wc> done(wanted);
    int count = 0;
    int code = 0;
    while (count < wanted && code == 0) {
      const absl::Time now = Now();
      const int more = ibv_poll_cq(cq.get<ibv_cq>(), wanted - count, &done[count]);
      count += std::max(more, 0);
      if (more < 0) code = CodeOf(more);
      if (more != 0) continue;
      if (now >= deadline) code = ETIMEDOUT;
      if (now >= spin_until) PauseFor(std::min((now - spin_until) / 8, absl::Milliseconds(2)));
    }
    for (const ibv_wc& wc : std::span(done).first(count)) {
      call.BeginItem();
      SetCompletion(call, wc);
      call.EndItem();
    }
    call.Set("count", count);
    return code;
  });
}

void RequestNotification(Call& call) {
  const Handle& cq = call.Object("cq");
  const int solicited_only = call.Number("solicited_only", 0);
  call.Invoke([&] { return CodeOf(ibv_req_notify_cq(cq.get<ibv_cq>(), solicited_only)); });
}

void GetCqEvent(Call& call) {
  const Handle& channel = call.Object("channel", "comp_channel");
  const bool acknowledge = call.Boolean("ack", true);
  const absl::Time deadline = call.Deadline();
  call.Invoke([&] {
    auto* events = channel.get<ibv_comp_channel>();
    if (const int code = AwaitReadable(events->fd, deadline)) return code;
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (const int code = CodeOf(ibv_get_cq_event(events, &cq, &context))) return code;
    call.SetObject("cq", cq);
    if (acknowledge) ibv_ack_cq_events(cq, 1);
    return 0;
  });
}

void AckCqEvents(Call& call) {
  const Handle& cq = call.Object("cq");
  const auto count = call.Number<unsigned>("nevents", 1);
  call.InvokeVoid([&] { ibv_ack_cq_events(cq.get<ibv_cq>(), count); });
}

}  // namespace

Commands VerbsWorkCommands() {
  return {{"ibv_post_send", "Post a send, a read, a write or an atomic", PostSend},
          {"ibv_post_recv", "Post a receive", PostRecv},
          {"ibv_post_srq_recv", "Post one to a shared queue", PostSrqRecv},
          {"ibv_poll_cq", "Poll until completions have come; all are in `each`", PollCq},
          {"ibv_req_notify_cq", "Ask for an event at the next completion", RequestNotification},
          {"ibv_get_cq_event", "Wait for that event", GetCqEvent},
          {"ibv_ack_cq_events", "Acknowledge those got with ack=false", AckCqEvents}};
}

}  // namespace encke::fabric
