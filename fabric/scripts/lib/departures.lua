-- Where stacks are known to depart from the specifications. The cases keep what the specification
-- asks for. A case departs only if it fails in just the way that is listed here.
--
-- Seen with Soft-RoCE in Linux 6.1, rdma-core 44 and OpenFabrics' dapl 2.1.10 (libdaplofa).
-- An entry is: the script, the start of the case's name, the call, and what the call does.
local known = {
  {driver = "rxe", why = "Soft-RoCE does not hold a message to the port's max_msg_sz",
   {"verbs", "a message past the port's largest", "ibv_poll_cq", "status IBV_WC_SUCCESS"}},
  {driver = "rxe", why = "Soft-RoCE raises no event at a responder that refuses access",
   {"verbs", "a wrong remote key raises an event", "ibv_get_async_event", "ETIMEDOUT"}},
  {driver = "rxe", why = "Soft-RoCE reports a wrong local key as an error of the queue pair",
   {"verbs", "a wrong local key", "ibv_poll_cq", "status IBV_WC_LOC_QP_OP_ERR"},
   {"verbs", "a receive with a wrong key", "ibv_poll_cq", "status IBV_WC_LOC_QP_OP_ERR"},
   {"verbs", "a key of another protection domain", "ibv_poll_cq", "status IBV_WC_LOC_QP_OP_ERR"},
   {"dapl", "a wrong local key", "dat_evd_wait", "status DAT_DTO_ERR_LOCAL_EP"},
   {"dapl", "a key of another zone", "dat_evd_wait", "status DAT_DTO_ERR_LOCAL_EP"}},
  {driver = "rxe", why = "Soft-RoCE reports a receive that is too short as an error of operation",
   {"verbs", "a send that is longer", "ibv_poll_cq", "status IBV_WC_REM_OP_ERR"},
   {"verbs", "a send that is longer", "ibv_poll_cq", "status IBV_WC_LOC_QP_OP_ERR"},
   {"dapl", "a send that is longer", "dat_evd_wait", "status DAT_DTO_ERR_LOCAL_EP"}},
  {driver = "rxe", why = "Soft-RoCE refuses a misaligned atomic when it is posted",
   {"verbs", "an atomic that is not aligned", "ibv_post_send", "EINVAL"}},
  {driver = "rxe", why = "Soft-RoCE never flushes a receive that is posted in ERR",
   {"verbs", "work that is posted in ERR is flushed queue=receive", "ibv_poll_cq", "ETIMEDOUT"}},
  {driver = "rxe", why = "Soft-RoCE rounds a queue's size up, and does not say so",
   {"verbs", "a queue is no larger", "check", "7"}},
  {driver = "rxe", why = "Soft-RoCE takes retry_cnt = 7 to mean for ever",
   {"verbs", "seven retries", "ibv_poll_cq", "ETIMEDOUT"}},
  {why = "librdmacm crashes on an id that has no device yet",
   {"cm", "an id that has no device", "rdma_resolve_route", "SIGSEGV"},
   {"cm", "an id that has no device", "rdma_create_qp", "SIGSEGV"}},
  {why = "dapl says that an endpoint without work is not idle",
   {"dapl", "an endpoint without", "dat_ep_get_status", "recv_idle false, request_idle false"}},
  {why = "dapl does not check the size of private data",
   {"dapl", "too much private data", "dat_ep_connect", "DAT_SUCCESS"}},
  {why = "dapl calls a write's completion that of a send",
   {"dapl", "a completion names its operation", "dat_evd_wait", "operation DAT_DTO_SEND"}},
  {why = "dapl does not compare a write with the length of its remote buffer",
   {"dapl", "a write that is longer", "dat_ep_post_rdma_write", "DAT_SUCCESS"}},
  {why = "dapl reports success for a receive with too many segments",
   {"dapl", "too many segments", "dat_ep_post_recv", "DAT_SUCCESS"}},
  {why = "dapl retries for ever while no receive is posted",
   {"dapl", "no receive posted", "dat_evd_wait", "DAT_TIMEOUT_EXPIRED"}},
  {why = "dapl reports a failed receive as an event of its InfiniBand extension",
   {"dapl", "a flushed receive", "dat_evd_wait", "event DAT_IB_DTO_EVENT"}},
  {why = "dapl flushes work in flight even if the disconnection is graceful",
   {"dapl", "a graceful disconnection", "dat_evd_wait", "status DAT_DTO_ERR_FLUSHED"}},
}

local departures = {}

function departures.apply(script, name, driver)
  for _, kind in ipairs(known) do
    for _, entry in ipairs(kind) do
      local of_this_case = entry[1] == script and name:sub(1, #entry[2]) == entry[2]
      if of_this_case and (kind.driver == nil or kind.driver == driver) then
        departure{call = entry[3], actual = entry[4], why = kind.why}
      end
    end
  end
end

return departures
