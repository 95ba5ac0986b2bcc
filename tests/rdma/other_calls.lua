-- Each command that no shipped script calls, so that all have run on a real stack.
local verbs, dapl = require("verbs_link"), require("dapl_link")

case("events that are acknowledged by hand", function()
  verbs.open()
  ibv_create_comp_channel{}
  verbs.connect{qp = {srq = ibv_create_srq{}}}
  verbs.share(64)
  ibv_post_srq_recv{}
  ibv_modify_srq{srq_limit = 1}
  ibv_req_notify_cq{}
  barrier()
  ibv_post_send{}
  ibv_get_cq_event{ack = false}
  ibv_ack_cq_events{}
  ibv_get_async_event{ack = false, want = {event_type = "SRQ_LIMIT_REACHED"}}
  ibv_ack_async_event{}
  ibv_poll_cq{num_entries = 2}
  barrier()
  -- Each would wait for ever for an event that was not acknowledged.
  ibv_destroy_qp{}
  ibv_destroy_srq{}
  ibv_destroy_cq{}
end)

case("what Soft-RoCE may lack", function()
  verbs.open()
  ibv_destroy_ah{ah = ibv_create_ah{}}
  buffer{}
  ibv_reg_mr{}
  ibv_rereg_mr{access = "LOCAL_WRITE", expect = {"SUCCESS", "EOPNOTSUPP"}}
end)

case("the connection manager", function()
  local context = verbs.open()
  rdma_create_event_channel{}
  rdma_create_id{}
  rdma_set_option{optname = "TOS", optval = 32}
  rdma_set_option{optname = "ACK_TIMEOUT", optlen = 4, expect = "EINVAL"}
  rdma_resolve_addr{dst_addr = exchange(context.address), port = 7600}
  rdma_get_cm_event{ack = false, want = {event = "ADDR_RESOLVED", id = "id1", context = "context2"}}
  rdma_ack_cm_event{}
  rdma_establish{expect = "EINVAL"}
  rdma_destroy_id{}
  rdma_destroy_event_channel{}
end)

case("the manager's defaults connect", function()
  rdma_create_event_channel{}
  rdma_create_id{}
  local bound = rdma_bind_addr{}
  if role == "server" then rdma_listen{} end
  local remote = exchange(bound)
  if role == "client" then
    rdma_resolve_addr{remote = remote}
    rdma_get_cm_event{}
    rdma_resolve_route{}
  end
  rdma_get_cm_event{}
  rdma_create_qp{}
  if role == "client" then rdma_connect{} else rdma_accept{} end
  rdma_get_cm_event{want = {event = "ESTABLISHED"}}
  ibv_post_send{opcode = "RDMA_READ", remote = select(2, verbs.share(64))}
  ibv_poll_cq{}
  ibv_open_device{port_num = 2, want = {port_num = 2}}
  ibv_query_port{expect = "EINVAL"}
end)

case("uDAPL", function()
  dapl.open()
  local cno = dat_cno_create{}
  dapl.endpoint()
  dat_ep_modify{max_recv_dtos = 8}
  dat_ep_query{want = {max_recv_dtos = 8}}
  local evd = dat_evd_create{evd_flags = "SOFTWARE", evd_min_qlen = 4}
  dat_evd_resize{evd_min_qlen = 16}
  check("its length", dat_evd_query{}.evd_qlen >= 16)
  dat_evd_modify_cno{}
  dat_evd_query{want = {cno = cno.name}}
  dat_evd_disable{}
  dat_evd_enable{}
  dat_evd_set_unwaitable{}
  dat_evd_clear_unwaitable{}
  dat_evd_wait{timeout = 0.001, expect = "TIMEOUT_EXPIRED"}
  dat_evd_free{evd = evd}
  dat_cno_free{}
  dapl.share(64)
  dat_lmr_sync_rdma_read{}
  dat_lmr_sync_rdma_write{}
  dat_evd_create{evd_flags = "CR"}
  dat_rsp_free{rsp = dat_rsp_create{}}
  -- This provider has no remote memory regions.
  dat_rmr_create{expect = "failure"}
  dat_rmr_bind{rmr = NULL, expect = "INVALID_HANDLE"}
  dat_rmr_query{rmr = NULL, expect = "INVALID_HANDLE"}
  dat_rmr_free{rmr = NULL, expect = "INVALID_HANDLE"}
end)
