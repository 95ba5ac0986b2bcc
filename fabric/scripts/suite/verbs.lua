-- Tests verbs against the InfiniBand specification. The client is the requester.
local departures = require("departures")
local link = require("verbs_link")
local protection = require("protection")
local sizes = require("sizes")

local client = role == "client"
local all_rights = "LOCAL_WRITE|REMOTE_WRITE|REMOTE_READ|REMOTE_ATOMIC"
local guard = 64
local context

before_case(function(name)
  context = link.open()
  departures.apply("verbs", name, context.driver)
end)

local function need_atomics()
  if ibv_query_device{}.atomic_cap == "IBV_ATOMIC_NONE" then skip("the device has no atomics") end
end

-- Posts one operation of 8 bytes on the peer's region, and awaits its status.
local function attempt(op, remote, status, more)
  local request = {opcode = op, remote = remote, length = 8}
  for name, value in pairs(more or {}) do request[name] = value end
  ibv_post_send(request)
  ibv_poll_cq{want = {status = status}}
end

-- Connects, and shares a buffer of 64 bytes. Returns the peer's memory region.
local function connect_and_share(options)
  link.connect(options)
  local _, remote = link.share(64)
  return remote
end

local one_sided = {"RDMA_WRITE", "RDMA_READ", "ATOMIC_FETCH_AND_ADD"}

local function connect_for(op, options)
  if op:match("ATOMIC") then need_atomics() end
  return link.connect(options)
end

-- Queries

case("the device, its port and its GIDs answer", function()
  check("devices", ibv_get_device_list{}.num_devices > 0)
  check("ports", ibv_query_device{}.phys_port_cnt >= context.port_num)
  ibv_query_port{want = {state = "ACTIVE"}}
  ibv_query_gid{want = {gid = context.gid}}
  ibv_query_gid_ex{want = {gid = context.gid}}
  check("entries of the GID table", #ibv_query_gid_table{}.each > 0)
  check("the default partition", ibv_query_pkey{}.pkey & 0x7fff, 0x7fff)
  ibv_query_port{port_num = 200, expect = "EINVAL"}
  ibv_query_gid_ex{gid_index = 1 << 20, expect = "failure"}
end)

case("a queue pair keeps the attributes that it was given", function()
  local qp = link.connect{rtr = {min_rnr_timer = 9}, rts = {timeout = 17, retry_cnt = 5}}
  ibv_query_qp{want = {qp_state = "RTS", min_rnr_timer = 9, timeout = 17, retry_cnt = 5,
                       dest_qp_num = exchange(qp).qp_num}}
end)

-- Each operation at boundary sizes

case("boundary", {op = {"SEND", "RDMA_WRITE", "RDMA_READ"}, size = sizes.all}, function(p)
  local qp = link.connect()
  local own = {mtu = sizes.mtu(qp), max = ibv_query_port{}.max_msg_sz}
  local other = exchange(own)
  local size = sizes.bytes(p.size, math.min(own.mtu, other.mtu), math.min(own.max, other.max))
  local _, remote = link.share(size + 2 * guard)
  local is_source = client ~= (p.op == "RDMA_READ")
  if is_source then fill{offset = guard, length = size} end
  if p.op == "SEND" and not client then ibv_post_recv{offset = guard, wr_id = 7} end
  barrier("ready")
  if client then
    ibv_post_send{opcode = p.op, offset = guard, length = size, num_sge = math.min(size, 1),
                  remote = remote, remote_offset = guard, wr_id = 5}
    ibv_poll_cq{want = {opcode = "IBV_WC_" .. p.op, wr_id = 5}, timeout = sizes.timeout}
  elseif p.op == "SEND" then
    ibv_poll_cq{want = {opcode = "RECV", byte_len = size, wr_id = 7}, timeout = sizes.timeout}
  end
  barrier("done")
  sizes.verify_only(guard, size)
end)

case("a message past the port's largest", function()
  link.connect()
  local size = ibv_query_port{}.max_msg_sz + 1
  if size > sizes.largest + 1 then skip("the port's largest message is too large to lock") end
  local _, remote = link.share(size)
  if not client then return end
  local posted = ibv_post_send{opcode = "RDMA_WRITE", remote = remote,
                               expect = {"SUCCESS", "EINVAL"}}
  if posted.code == "SUCCESS" then
    ibv_poll_cq{want = {status = "LOC_LEN_ERR"}, timeout = sizes.timeout}
  end
end)

case("immediate data", {op = {"SEND_WITH_IMM", "RDMA_WRITE_WITH_IMM"}}, function(p)
  link.connect()
  local _, remote = link.share(100)
  if client then fill{} else ibv_post_recv{} end
  barrier("ready")
  if client then
    ibv_post_send{opcode = p.op, remote = remote, imm_data = 0xc0ffee42}
    ibv_poll_cq{}
  else
    local opcode = p.op == "SEND_WITH_IMM" and "RECV" or "RECV_RDMA_WITH_IMM"
    ibv_poll_cq{want = {opcode = opcode, imm_data = 0xc0ffee42, byte_len = 100}}
    verify{}
  end
end)

case("gather and scatter", function()
  link.connect()
  local mr = link.share(12000)
  local function part(offset, length)
    return {addr = mr.addr + offset, length = length, lkey = mr.lkey}
  end
  if client then
    fill{offset = 7000, length = 4097}
    fill{offset = 1, length = 903, start = 4097}
    barrier("ready")
    ibv_post_send{sg_list = {part(7000, 4097), part(1, 903)}}
    ibv_poll_cq{}
  else
    ibv_post_recv{sg_list = {part(9000, 3), part(0, 8000)}}
    barrier("ready")
    ibv_poll_cq{want = {byte_len = 5000}}
    verify{offset = 9000, length = 3}
    verify{length = 4997, start = 3}
  end
end)

case("inline data is copied at once, and needs no key", function()
  local qp = link.connect{qp = {max_inline_data = 64}}
  link.share(qp.max_inline_data + 1)
  if client then fill{} else ibv_post_recv{} end
  barrier("ready")
  if client then
    ibv_post_send{send_flags = "SIGNALED|INLINE", length = 64, lkey = 0}
    fill{byte = 0}
    ibv_poll_cq{}
    ibv_post_send{send_flags = "SIGNALED|INLINE", expect = {"EINVAL", "ENOMEM"}}
  else
    ibv_poll_cq{want = {byte_len = 64}}
    verify{length = 64}
  end
end)

case("atomics", {from = {0, -1, math.maxinteger}}, function(p)
  need_atomics()
  link.connect()
  local _, remote = link.share(8, all_rights)
  if not client then poke{value = p.from} end
  barrier("ready")
  if client then
    attempt("ATOMIC_FETCH_AND_ADD", remote, "SUCCESS", {compare_add = 1})
    peek{want = {value = p.from}}
    attempt("ATOMIC_CMP_AND_SWP", remote, "SUCCESS", {compare_add = p.from, swap = 11})
    attempt("ATOMIC_CMP_AND_SWP", remote, "SUCCESS", {compare_add = p.from + 1, swap = 22})
    peek{want = {value = p.from + 1}}
  end
  barrier("done")
  if not client then peek{want = {value = 22}} end
end)

case("a datagram of one MTU", function()
  ibv_create_cq{}
  local qp = ibv_create_qp{qp_type = "UD"}
  for _, state in ipairs{"INIT", "RTR", "RTS"} do ibv_modify_qp{qp_state = state} end
  local remote = exchange(qp)
  local header, size = 40, math.min(sizes.mtu(qp), sizes.mtu(remote))
  link.share(header + size)
  if client then fill{} else ibv_post_recv{} end
  barrier("ready")
  if client then
    ibv_post_send{ah = ibv_create_ah{remote = remote}, remote = remote, length = size}
    ibv_poll_cq{}
  else
    ibv_poll_cq{want = {byte_len = header + size, src_qp = remote.qp_num}}
    verify{offset = header}
  end
end)

case("a shared receive queue tells when it runs low", function()
  local srq = ibv_create_srq{}
  connect_and_share{qp = {srq = srq}}
  ibv_post_srq_recv{count = 2}
  ibv_modify_srq{srq_limit = 2}
  ibv_query_srq{want = {srq_limit = 2}}
  barrier("ready")
  if client then
    ibv_post_send{count = 2}
    ibv_poll_cq{num_entries = 2}
  else
    ibv_poll_cq{num_entries = 2, want = {opcode = "RECV"}}
    ibv_get_async_event{want = {event_type = "SRQ_LIMIT_REACHED", element = srq.name}}
  end
end)

case("only signalled work completes, and only solicited work wakes", function()
  ibv_create_comp_channel{}
  connect_and_share()
  ibv_post_recv{count = 2}
  ibv_req_notify_cq{solicited_only = 1}
  barrier("ready")
  if client then ibv_post_send{send_flags = 0, wr_id = 1} else ibv_poll_cq{} end
  ibv_get_cq_event{timeout = 0, expect = "ETIMEDOUT"}
  barrier("quiet")
  if client then
    ibv_post_send{send_flags = "SIGNALED|SOLICITED", wr_id = 2}
    ibv_poll_cq{want = {wr_id = 2}}
  else
    ibv_get_cq_event{want = {cq = "cq1"}}
  end
end)

-- A wrong key

case("a wrong remote key", {op = one_sided}, function(p)
  connect_for(p.op)
  local _, remote = link.share(64, all_rights)
  protection.check_refusal(function()
    attempt(p.op, remote, "REM_ACCESS_ERR", {rkey = remote.rkey ~ 1, compare_add = 1})
    link.await_state("ERR")
  end)
end)

case("a wrong remote key raises an event at the responder", function()
  local qp = link.connect()
  local _, remote = link.share(64)
  if client then attempt("RDMA_WRITE", remote, "REM_ACCESS_ERR", {rkey = remote.rkey ~ 1}) end
  barrier("done")
  if client then return end
  link.await_state("ERR")
  ibv_get_async_event{want = {event_type = "QP_ACCESS_ERR", element = qp.name}, timeout = 1}
end)

case("a wrong local key", {op = {"SEND", "RDMA_WRITE", "RDMA_READ"}}, function(p)
  link.connect()
  local mr, remote = link.share(64)
  ibv_post_recv{}
  barrier("ready")
  if client then attempt(p.op, remote, "LOC_PROT_ERR", {lkey = mr.lkey ~ 1}) end
end)

case("a receive with a wrong key", function()
  link.connect()
  local mr = link.share(64)
  if not client then ibv_post_recv{lkey = mr.lkey ~ 1} end
  barrier("ready")
  if client then attempt("SEND", nil, "REM_OP_ERR") end
  barrier("done")
  if not client then ibv_poll_cq{want = {status = "LOC_PROT_ERR"}} end
end)

case("a key of another protection domain", {key = {"local", "remote"}}, function(p)
  link.connect()
  if client == (p.key == "local") then ibv_alloc_pd{} end
  local _, remote = link.share(64)
  if client then
    fill{}
    attempt("RDMA_WRITE", remote, p.key == "local" and "LOC_PROT_ERR" or "REM_ACCESS_ERR")
  end
  barrier("done")
  if not client then verify{byte = 0} end
end)

-- Missing access rights

local rights_without = {RDMA_WRITE = "REMOTE_READ|REMOTE_ATOMIC",
                        RDMA_READ = "REMOTE_WRITE|REMOTE_ATOMIC",
                        ATOMIC_FETCH_AND_ADD = "REMOTE_WRITE|REMOTE_READ"}

case("a region without the right", {op = one_sided}, function(p)
  connect_for(p.op)
  local _, remote = link.share(64, "LOCAL_WRITE|" .. rights_without[p.op])
  protection.check_refusal(function()
    attempt(p.op, remote, "REM_ACCESS_ERR", {compare_add = 1})
  end)
end)

case("a queue pair without the right", {op = one_sided}, function(p)
  connect_for(p.op, {init = {qp_access_flags = rights_without[p.op]}})
  local _, remote = link.share(64, all_rights)
  protection.check_refusal(function()
    attempt(p.op, remote, {"REM_INV_REQ_ERR", "REM_ACCESS_ERR"}, {compare_add = 1})
  end)
end)

case("a read into a region that may not be written", function()
  link.connect()
  local _, remote = link.share(64, client and 0 or nil)
  if not client then fill{} end
  barrier("ready")
  if not client then return end
  attempt("RDMA_READ", remote, "LOC_PROT_ERR")
  verify{byte = 0}
end)

case("a right without LOCAL_WRITE", {access = {"REMOTE_WRITE", "REMOTE_ATOMIC"}}, function(p)
  buffer{}
  ibv_reg_mr{access = p.access, expect = "EINVAL"}
end)

-- Out of bounds

case("past the remote region", {op = {"RDMA_WRITE", "RDMA_READ"}, edge = {"start", "end"}},
     function(p)
  link.connect()
  buffer{length = 256}
  local remote = exchange(ibv_reg_mr{offset = guard, length = 128})
  protection.check_refusal(function()
    attempt(p.op, remote, "REM_ACCESS_ERR", {remote_offset = p.edge == "start" and -1 or 128 - 7})
  end)
end)

case("a long write whose last byte is past the remote region", function()
  link.connect()
  buffer{length = 64 * KiB}
  local remote = exchange(ibv_reg_mr{length = client and 64 * KiB or 64 * KiB - 1})
  if client then
    fill{}
    attempt("RDMA_WRITE", remote, "REM_ACCESS_ERR", {length = 64 * KiB})
  end
  barrier("done")
  if not client then verify{offset = 64 * KiB - 1, byte = 0} end
end)

case("past the local region", {op = {"SEND", "RDMA_WRITE", "RDMA_READ"}}, function(p)
  local remote = connect_and_share()
  ibv_post_recv{}
  barrier("ready")
  if client then attempt(p.op, remote, "LOC_PROT_ERR", {offset = 64 - 7}) end
end)

case("a send that is longer than its receive", {seen_by = {"client", "server"}}, function(p)
  connect_and_share()
  if client then fill{} else ibv_post_recv{length = 7} end
  barrier("ready")
  if client then attempt("SEND", nil, p.seen_by == role and "REM_INV_REQ_ERR" or "any") end
  barrier("done")
  if client then return end
  verify{offset = 7, byte = 0}
  if p.seen_by == role then ibv_poll_cq{want = {status = "LOC_LEN_ERR"}} end
end)

case("an atomic that is not aligned", function()
  need_atomics()
  link.connect()
  local _, remote = link.share(64, all_rights)
  if client then
    attempt("ATOMIC_FETCH_AND_ADD", remote, "REM_INV_REQ_ERR", {remote_offset = 4, compare_add = 1})
  end
  barrier("done")
  verify{byte = 0}
end)

case("memory that is not mapped", function()
  local gone = buffer{}
  free_buffer{}
  ibv_reg_mr{addr = gone.addr, length = gone.length, expect = "EFAULT"}
end)

-- No receive posted

case("no receive posted", {op = {"SEND", "RDMA_WRITE_WITH_IMM"}, rnr_retry = {0, 3}}, function(p)
  local remote = connect_and_share{rts = {rnr_retry = p.rnr_retry}}
  if client then attempt(p.op, remote, "RNR_RETRY_EXC_ERR") end
end)

case("a receive that is posted late", function()
  connect_and_share{rts = {rnr_retry = 7}}
  if client then
    fill{}
    ibv_post_send{}
    ibv_poll_cq{timeout = 0.05, expect = "ETIMEDOUT"}
  end
  barrier("sent")
  if not client then ibv_post_recv{} end
  ibv_poll_cq{}
  verify{}
end)

-- A wrong state

local function pair_in(state)
  ibv_create_cq{}
  ibv_create_qp{}
  buffer{}
  ibv_reg_mr{}
  local steps = {RESET = {}, INIT = {"INIT"}, RTR = {"INIT", "RTR"}, RTS = {"INIT", "RTR", "RTS"},
                 ERR = {"INIT", "RTR", "RTS", "ERR"}}
  for _, step in ipairs(steps[state]) do ibv_modify_qp{qp_state = step} end
end

case("a send too early", {state = {"RESET", "INIT", "RTR"}}, function(p)
  pair_in(p.state)
  ibv_post_send{expect = "EINVAL"}
end)

case("a receive in RESET", function()
  pair_in("RESET")
  ibv_post_recv{expect = "EINVAL"}
end)

case("work that is posted in ERR is flushed", {queue = {"send", "receive"}}, function(p)
  pair_in("ERR")
  if p.queue == "send" then ibv_post_send{wr_id = 9} else ibv_post_recv{wr_id = 9} end
  ibv_poll_cq{want = {status = "WR_FLUSH_ERR", wr_id = 9}, timeout = 2}
end)

case("a step that is not allowed", {step = {"RESET>RTR", "RESET>RTS", "INIT>RTS", "RTS>RTR",
                                             "RTS>INIT", "ERR>RTS"}}, function(p)
  local from, to = p.step:match("(.*)>(.*)")
  pair_in(from)
  ibv_modify_qp{qp_state = to, expect = "EINVAL"}
  ibv_query_qp{want = {qp_state = from}}
end)

case("a step without an attribute that it needs, or with one that it forbids", function()
  pair_in("INIT")
  ibv_modify_qp{qp_state = "RTR", attr_mask = "STATE|AV|PATH_MTU|RQ_PSN", expect = "EINVAL"}
  ibv_modify_qp{qp_state = "RTR", sq_psn = 1, expect = "EINVAL"}
end)

case("a queue pair works again after RESET", function()
  local qp = link.connect()
  local _, remote = link.share(64)
  if client then attempt("RDMA_WRITE", remote, "REM_ACCESS_ERR", {rkey = remote.rkey ~ 1}) end
  barrier("failed")
  ibv_modify_qp{qp_state = "RESET"}
  ibv_modify_qp{qp_state = "INIT"}
  ibv_modify_qp{qp_state = "RTR", remote = exchange(qp), rq_psn = 0xffffff}
  ibv_modify_qp{qp_state = "RTS", sq_psn = 0xffffff}
  barrier("again")
  if not client then return end
  for _ = 1, 2 do attempt("RDMA_WRITE", remote, "SUCCESS") end
end)

-- A queue overflow

-- Posts until the queue refuses. Returns how many requests it took, and its reported capacity.
local function overflow(queue)
  local qp = link.connect{qp = {max_send_wr = 4, max_recv_wr = 4}, rts = {rnr_retry = 7}}
  link.share(64)
  -- Nothing completes, since the server neither sends nor receives.
  if not client then return end
  local post = queue == "send" and ibv_post_send or ibv_post_recv
  local room = queue == "send" and qp.max_send_wr or qp.max_recv_wr
  return post{count = 4 * room, expect = "ENOMEM"}.posted, room
end

case("a queue overflows", {queue = {"send", "receive"}}, function(p)
  local taken, room = overflow(p.queue)
  if client then check("it takes as many as it was said to", taken >= room) end
end)

case("a queue is no larger than it is said to be", {queue = {"send", "receive"}}, function(p)
  local taken, room = overflow(p.queue)
  if client then check("requests that were taken", taken, room) end
end)

case("too many segments", {queue = {"send", "receive"}}, function(p)
  local qp = link.connect()
  link.share(64)
  if p.queue == "send" then
    ibv_post_send{num_sge = qp.max_send_sge + 1, expect = {"EINVAL", "ENOMEM"}}
  else
    ibv_post_recv{num_sge = qp.max_recv_sge + 1, expect = "EINVAL"}
  end
end)

case("the completion queue overflows", function()
  local remote = connect_and_share{cq = {cqe = 4}}
  if not client then return end
  ibv_post_send{opcode = "RDMA_WRITE", remote = remote, count = cq1.cqe + 2}
  ibv_get_async_event{want = {event_type = "CQ_ERR", element = cq1.name}}
end)

case("queues past the device's limits", function()
  local limits = ibv_query_device{}
  ibv_create_cq{cqe = 0, expect = "EINVAL"}
  ibv_create_cq{cqe = limits.max_cqe + 1, expect = "EINVAL"}
  ibv_create_cq{}
  ibv_create_qp{max_send_wr = limits.max_qp_wr + 1, expect = "EINVAL"}
  ibv_create_qp{max_recv_sge = limits.max_sge + 1, expect = "EINVAL"}
end)

case("a completion queue keeps its entries when it grows", function()
  connect_and_share{cq = {cqe = 4}}
  ibv_post_recv{count = 3, wr_id = 1}
  ibv_modify_qp{qp_state = "ERR"}
  check("room", ibv_resize_cq{cqe = 100}.cqe >= 100)
  for id = 1, 3 do ibv_poll_cq{want = {status = "WR_FLUSH_ERR", wr_id = id}} end
end)

-- Teardown in the wrong order

case("nothing can be destroyed before its users", function()
  ibv_create_comp_channel{}
  connect_and_share{qp = {srq = ibv_create_srq{}}}
  barrier("made")
  ibv_destroy_cq{expect = "EBUSY"}
  ibv_destroy_srq{expect = "EBUSY"}
  ibv_destroy_comp_channel{expect = "EBUSY"}
  for _, destroy in ipairs{ibv_destroy_qp, ibv_destroy_srq, ibv_dereg_mr} do
    ibv_dealloc_pd{expect = "EBUSY"}
    destroy{}
  end
  ibv_destroy_cq{}
  ibv_destroy_comp_channel{}
  ibv_dealloc_pd{}
  ibv_close_device{}
end)

case("a region that is deregistered under its peer", {op = {"RDMA_WRITE", "RDMA_READ"}}, function(p)
  local remote = connect_and_share()
  if client then fill{} else ibv_dereg_mr{} end
  barrier("gone")
  if client then attempt(p.op, remote, "REM_ACCESS_ERR") end
  barrier("done")
  verify{byte = not client and 0 or nil}
end)

case("a device that is closed with everything open", function()
  connect_and_share()
  ibv_post_recv{}
  ibv_close_device{}
  link.open()
end)

-- Disconnection with work in flight

case("this end fails with work in flight", function()
  connect_and_share{rts = {rnr_retry = 7}}
  if not client then return end
  ibv_post_send{count = 8, wr_id = 100}
  ibv_modify_qp{qp_state = "ERR"}
  for id = 100, 107 do ibv_poll_cq{want = {status = "WR_FLUSH_ERR", wr_id = id}} end
end)

case("the peer goes with work in flight", {by = {"destroying", "ERR"}}, function(p)
  connect_and_share{rts = {rnr_retry = 7, timeout = 15, retry_cnt = 2}}
  if client then ibv_post_send{count = 4, wr_id = 1} end
  barrier("sent")
  if client then
    ibv_poll_cq{want = {status = "RETRY_EXC_ERR", wr_id = 1}}
    ibv_poll_cq{num_entries = 3, want = {status = "WR_FLUSH_ERR"}}
  elseif p.by == "ERR" then
    ibv_modify_qp{qp_state = "ERR"}
  else
    ibv_destroy_qp{}
  end
end)

case("seven retries are not for ever", function()
  local remote = connect_and_share{rts = {timeout = 10, retry_cnt = 7}}
  if not client then ibv_destroy_qp{} end
  barrier("gone")
  if not client then return end
  -- This makes eight tries of 4 ms, but some NICs wait at least 268 ms whatever the setting.
  ibv_post_send{opcode = "RDMA_WRITE", remote = remote}
  ibv_poll_cq{want = {status = "RETRY_EXC_ERR"}, timeout = context.driver == "rxe" and 1 or 10}
end)
