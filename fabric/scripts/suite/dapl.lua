-- Tests uDAPL against version 2.0 of its specification. The client connects, and is the requester.
local departures = require("departures")
local link = require("dapl_link")
local protection = require("protection")
local sizes = require("sizes")

local client = role == "client"
local guard = 64
local post = {send = dat_ep_post_send, write = dat_ep_post_rdma_write, read = dat_ep_post_rdma_read}
local one_sided = {"write", "read"}
local every_op = {"send", "write", "read"}

-- The verbs device under the adapter, since uDAPL reveals neither its driver nor its MTU.
local device

before_case(function(name)
  link.open()
  device = ibv_open_device{device = dat_ia_query{}.adapter_name, expect = "any"}
  departures.apply("dapl", name, device.driver)
end)

-- Connects, and shares a buffer of 64 bytes. Returns the peer's memory region.
local function connect_and_share(attributes, queue_length)
  link.connect(attributes, queue_length)
  local _, remote = link.share(64)
  return remote
end

local function start(op, remote, more)
  local request = {length = 8, remote = op ~= "send" and remote or nil}
  for name, value in pairs(more or {}) do request[name] = value end
  return post[op](request)
end

-- Posts one operation of 8 bytes on the peer's region, and awaits its status.
local function attempt(op, remote, status, more)
  start(op, remote, more)
  dat_evd_wait{evd = "requests", want = {status = status}}
end

-- Expects a local fault, which a provider may report on posting the work or on completing it.
local function refused(op, remote, codes, more)
  more.expect = {"SUCCESS", table.unpack(codes)}
  if start(op, remote, more).code ~= "DAT_SUCCESS" then return end
  dat_evd_wait{evd = "requests", want = {status = "LOCAL_PROTECTION"}}
end

local function await(event) return dat_evd_wait{evd = "connections", want = {event = event}} end

-- Queries

case("each object answers its query", function()
  local listed = dat_registry_list_providers{}.providers
  check("providers", #listed > 0)
  dat_ia_query{want = {dapl_version_major = 2, address = ia1.address}}
  dat_pz_query{}
  link.endpoint{max_recv_dtos = 9}
  check("room", dat_evd_query{evd = "requests", want = {evd_flags = "DTO"}}.evd_qlen >= 256)
  local ep = dat_ep_query{want = {ep_state = "UNCONNECTED", pz = "pz1", recv_evd = "receives"}}
  check("receives", ep.max_recv_dtos >= 9)
  buffer{}
  local lmr = dat_lmr_create{}
  dat_lmr_query{want = {length = lmr.length, lmr_context = lmr.lmr_context, mem_priv = "ALL"}}
  local psp = link.listen()
  if not client then dat_psp_query{want = {conn_qual = psp.conn_qual, evd = "arrivals"}} end
  link.establish(psp)
  dat_ep_get_status{want = {ep_state = "CONNECTED"}}
  dat_ep_query{want = {remote_address = exchange(ia1.address)}}
end)

case("an endpoint without work is idle", function()
  link.endpoint()
  dat_ep_get_status{want = {recv_idle = true, request_idle = true}}
end)

case("a provider that is not in dat.conf", function()
  dat_ia_open{ia_name = "no such provider", expect = "PROVIDER_NOT_FOUND"}
end)

case("a handle that is null, or of another kind", function()
  dat_pz_free{pz = NULL, expect = "INVALID_HANDLE"}
  dat_evd_free{evd = pz1.pointer, expect = "INVALID_HANDLE"}
  dat_ep_create{pz = dat_evd_create{}.pointer, expect = "INVALID_HANDLE"}
end)

-- Connecting

case("private data", {size = {"0", "1", "max"}}, function(p)
  local most = dat_ia_query{}.max_private_data_size
  local size = p.size == "max" and math.min(most, exchange(most)) or p.size
  link.endpoint()
  local psp = link.listen()
  if client then
    dat_ep_connect{remote = psp, private_data = ("q"):rep(size)}
    dat_evd_wait{evd = "connections",
                 want = {event = "ESTABLISHED", private_data = ("a"):rep(size)}}
  else
    dat_evd_wait{evd = "arrivals", want = {conn_qual = psp.conn_qual, sp = psp.name}}
    dat_cr_query{want = {private_data = ("q"):rep(size)}}
    dat_cr_accept{private_data = ("a"):rep(size)}
    await("ESTABLISHED")
  end
end)

case("too much private data", {excess = {1, 200}}, function(p)
  link.endpoint()
  local psp = link.listen()
  if not client then return end
  local size = dat_ia_query{}.max_private_data_size + p.excess
  dat_ep_connect{remote = psp, private_data = ("q"):rep(size), expect = "INVALID_PARAMETER"}
end)

case("the server rejects", function()
  link.endpoint()
  local psp = link.listen()
  if client then
    dat_ep_connect{remote = psp}
    await("PEER_REJECTED")
  else
    dat_evd_wait{evd = "arrivals"}
    dat_cr_reject{}
  end
end)

case("nobody listens", function()
  link.endpoint()
  local psp = link.listen()
  if not client then dat_psp_free{} end
  barrier("gone")
  if not client then return end
  dat_ep_connect{remote = psp}
  await("NON_PEER_REJECTED")
end)

case("a qualifier that is in use", function()
  local psp = link.listen()
  if not client then dat_psp_create{conn_qual = psp.conn_qual, expect = "CONN_QUAL_IN_USE"} end
end)

case("a reserved service point", function()
  link.endpoint()
  local point = link.listen()
  if not client then
    dat_psp_free{}
    dat_rsp_create{conn_qual = point.conn_qual}
    dat_rsp_query{want = {conn_qual = point.conn_qual, ep = "ep1"}}
    dat_ep_get_status{want = {ep_state = "RESERVED"}}
  end
  barrier("reserved")
  if client then
    dat_ep_connect{remote = point}
  else
    dat_evd_wait{evd = "arrivals"}
    dat_cr_accept{ep = NULL}
  end
  await("ESTABLISHED")
end)

-- Each operation at boundary sizes

case("boundary", {op = every_op, size = sizes.all}, function(p)
  link.connect()
  local limits = dat_ia_query{}
  local own = {mtu = device.mtu and sizes.mtu(device) or 4096,
               max = p.op == "send" and limits.max_message_size or limits.max_rdma_size}
  local other = exchange(own)
  local size = sizes.bytes(p.size, math.min(own.mtu, other.mtu), math.min(own.max, other.max))
  local _, remote = link.share(size + 2 * guard)
  local is_source = client ~= (p.op == "read")
  if is_source then fill{offset = guard, length = size} end
  if p.op == "send" and not client then dat_ep_post_recv{offset = guard, cookie = 7} end
  barrier("ready")
  if client then
    start(p.op, remote, {offset = guard, length = size, num_segments = math.min(size, 1),
                         cookie = 5, remote_offset = p.op ~= "send" and guard or nil})
    dat_evd_wait{evd = "requests", want = {cookie = 5}, timeout = sizes.timeout}
  elseif p.op == "send" then
    dat_evd_wait{evd = "receives", want = {transfered_length = size, cookie = 7},
                 timeout = sizes.timeout}
  end
  barrier("done")
  sizes.verify_only(guard, size)
end)

case("gather and scatter", function()
  link.connect()
  local lmr = link.share(12000)
  local function part(offset, length)
    return {addr = lmr.addr + offset, length = length, lmr_context = lmr.lmr_context}
  end
  if client then
    fill{offset = 7000, length = 4097}
    fill{offset = 1, length = 903, start = 4097}
    barrier("ready")
    dat_ep_post_send{local_iov = {part(7000, 4097), part(1, 903)}}
    dat_evd_wait{evd = "requests"}
  else
    dat_ep_post_recv{local_iov = {part(9000, 3), part(0, 8000)}}
    barrier("ready")
    dat_evd_wait{evd = "receives", want = {transfered_length = 5000}}
    verify{offset = 9000, length = 3}
    verify{length = 4997, start = 3}
  end
end)

case("a suppressed completion does not come", function()
  local remote = connect_and_share()
  start("write", remote, {completion_flags = "SUPPRESS", cookie = 1})
  start("write", remote, {cookie = 2})
  dat_evd_wait{evd = "requests", want = {cookie = 2}}
  dat_evd_dequeue{evd = "requests", expect = "QUEUE_EMPTY"}
end)

case("a completion names its operation", function()
  local remote = connect_and_share()
  if not client then return end
  start("write", remote)
  dat_evd_wait{evd = "requests", want = {operation = "RDMA_WRITE"}}
end)

case("waiting for events", function()
  local cno = dat_cno_create{}
  local evd = dat_evd_create{evd_flags = "SOFTWARE", cno = cno}
  dat_evd_wait{timeout = 0.01, expect = "TIMEOUT_EXPIRED"}
  dat_evd_wait{threshold = 0, expect = "INVALID_PARAMETER"}
  dat_evd_post_se{pointer = 42}
  dat_cno_wait{want = {evd = evd.name}}
  dat_evd_dequeue{want = {event = "SOFTWARE_EVENT", pointer = 42}}
  dat_evd_set_unwaitable{}
  dat_evd_wait{expect = "INVALID_STATE"}
end)

-- A wrong key

case("a wrong remote key", {op = one_sided}, function(p)
  local remote = connect_and_share()
  protection.check_refusal(function()
    attempt(p.op, remote, "REMOTE_ACCESS", {rmr_context = remote.rmr_context ~ 1})
  end)
end)

case("a failed transfer breaks the connection", function()
  local remote = connect_and_share()
  if not client then return end
  attempt("write", remote, "REMOTE_ACCESS", {rmr_context = remote.rmr_context ~ 1})
  dat_evd_wait{evd = "connections", want = {event = "CONNECTION_EVENT_BROKEN"}}
end)

case("a wrong local key", {op = every_op}, function(p)
  link.connect()
  -- The buffer is too long to be sent inline, since an inline send needs no key.
  local lmr, remote = link.share(4 * KiB)
  dat_ep_post_recv{}
  barrier("ready")
  if not client then return end
  refused(p.op, remote, {"PRIVILEGES_VIOLATION", "PROTECTION_VIOLATION"},
          {lmr_context = lmr.lmr_context ~ 1, length = lmr.length})
end)

case("a key of another zone", {key = {"local", "remote"}}, function(p)
  link.connect()
  if client == (p.key == "local") then dat_pz_create{} end
  local lmr, remote = link.share(4 * KiB)
  if client then
    fill{}
    if p.key == "local" then
      refused("write", remote, {"PROTECTION_VIOLATION"}, {length = lmr.length})
    else
      attempt("write", remote, "REMOTE_ACCESS")
    end
  end
  barrier("done")
  if not client then verify{byte = 0} end
end)

-- Missing access rights

case("a region without the right", {op = one_sided}, function(p)
  link.connect()
  local other_right = p.op == "write" and "REMOTE_READ" or "REMOTE_WRITE"
  local _, remote = link.share(64, "LOCAL_READ|LOCAL_WRITE|" .. other_right)
  protection.check_refusal(function()
    attempt(p.op, remote, "REMOTE_ACCESS")
  end)
end)

case("a read into a region that may not be written", function()
  link.connect()
  local _, remote = link.share(64, client and "LOCAL_READ" or nil)
  if not client then fill{} end
  barrier("ready")
  if not client then return end
  refused("read", remote, {"PRIVILEGES_VIOLATION"}, {})
  verify{byte = 0}
end)

-- Out of bounds

case("past the remote region", {op = one_sided, edge = {"start", "end"}}, function(p)
  link.connect()
  buffer{length = 256}
  local remote = exchange(dat_lmr_create{offset = guard, length = 128})
  protection.check_refusal(function()
    attempt(p.op, remote, "REMOTE_ACCESS", {remote_offset = p.edge == "start" and -1 or 128 - 7})
  end)
end)

case("past the local region", {op = every_op}, function(p)
  link.connect()
  buffer{length = 8 * KiB}
  local remote = exchange(dat_lmr_create{length = 4 * KiB})
  dat_ep_post_recv{}
  barrier("ready")
  if client then
    refused(p.op, remote, {"INVALID_PARAMETER", "LENGTH_ERROR"}, {offset = 1, length = 4 * KiB})
  end
end)

case("a write that is longer than its remote buffer", function()
  local remote = connect_and_share()
  if client then start("write", remote, {remote_length = 7, expect = "LENGTH_ERROR"}) end
end)

case("a send that is longer than its receive", function()
  connect_and_share()
  if client then fill{} else dat_ep_post_recv{length = 7} end
  barrier("ready")
  if client then attempt("send", nil, "REMOTE_RESPONDER") end
  barrier("done")
  if client then return end
  verify{offset = 7, byte = 0}
  dat_evd_wait{evd = "receives", want = {status = "LOCAL_LENGTH"}}
end)

-- No receive posted

case("no receive posted", function()
  connect_and_share()
  if not client then return end
  start("send")
  dat_evd_wait{evd = "requests", want = {status = "RECEIVER_NOT_READY"}, timeout = 2}
end)

-- A wrong state

case("work before there is a connection", {op = every_op}, function(p)
  link.endpoint()
  local _, remote = link.share(64)
  dat_ep_post_recv{}
  start(p.op, remote, {expect = "INVALID_STATE"})
end)

case("a disconnection before there is a connection", function()
  link.endpoint()
  dat_ep_disconnect{expect = "INVALID_STATE"}
end)

case("calls that a connected endpoint refuses", function()
  link.endpoint()
  local psp = link.listen()
  link.establish(psp)
  dat_ep_connect{remote = psp, expect = "INVALID_STATE"}
  dat_ep_modify{max_recv_dtos = 8, expect = "INVALID_STATE"}
  dat_ep_reset{expect = "INVALID_STATE"}
end)

case("work that is posted after a disconnection is flushed", function()
  local remote = connect_and_share()
  if client then dat_ep_disconnect{} end
  await("DISCONNECTED")
  if not client then return end
  start("write", remote)
  dat_evd_wait{evd = "requests", want = {status = "FLUSHED"}}
end)

-- A queue overflow

case("the receive queue overflows", function()
  link.endpoint{max_recv_dtos = 4}
  link.share(64)
  for _ = 1, dat_ep_query{}.max_recv_dtos do dat_ep_post_recv{} end
  dat_ep_post_recv{expect = "INSUFFICIENT_RESOURCES"}
end)

case("the request queue overflows", function()
  connect_and_share{max_request_dtos = 4}
  if not client then return end
  -- Nothing completes, since the peer posts no receive.
  for _ = 1, dat_ep_query{}.max_request_dtos do start("send") end
  start("send", nil, {expect = "INSUFFICIENT_RESOURCES"})
end)

case("too many segments", function()
  link.connect()
  local lmr, segments = link.share(64), {}
  for i = 1, dat_ia_query{}.max_iov_segments_per_dto + 1 do segments[i] = lmr end
  dat_ep_post_recv{local_iov = segments, expect = "INVALID_PARAMETER"}
end)

case("a dispatcher is full of software events", function()
  dat_evd_create{evd_flags = "SOFTWARE", evd_min_qlen = 4}
  for _ = 1, dat_evd_query{}.evd_qlen do dat_evd_post_se{} end
  dat_evd_post_se{expect = "QUEUE_FULL"}
end)

case("a dispatcher overflows with completions", function()
  local remote = connect_and_share({}, 4)
  if not client then return end
  for _ = 1, 2 * dat_evd_query{evd = "requests"}.evd_qlen + 1 do start("write", remote) end
  dat_evd_wait{evd = ia1.async_evd, want = {event = "EVD_OVERFLOW"}}
end)

case("queues past the adapter's limits", function()
  local limits = dat_ia_query{}
  local too_much = {"INVALID_PARAMETER", "INSUFFICIENT_RESOURCES"}
  dat_evd_create{evd_min_qlen = 0, expect = "INVALID_PARAMETER"}
  dat_evd_create{evd_min_qlen = limits.max_evd_qlen + 1, expect = too_much}
  link.endpoint{max_request_dtos = limits.max_dto_per_ep + 1, expect = too_much}
end)

-- Teardown in the wrong order

case("nothing can be freed before its users", function()
  link.endpoint()
  link.share(64)
  for _, evd in ipairs{"connections", "receives", "requests"} do
    dat_evd_free{evd = evd, expect = "INVALID_STATE"}
  end
  for _, free in ipairs{dat_ep_free, dat_lmr_free} do
    dat_pz_free{expect = "INVALID_STATE"}
    free{}
  end
  dat_ia_close{expect = "INVALID_STATE"}
  for _ = 1, 3 do dat_evd_free{} end
  dat_pz_free{}
  dat_ia_close{}
end)

case("a region that is freed under its peer", {op = one_sided}, function(p)
  local remote = connect_and_share()
  if client then fill{} else dat_lmr_free{} end
  barrier("gone")
  if client then attempt(p.op, remote, "REMOTE_ACCESS") end
  barrier("done")
  verify{byte = not client and 0 or nil}
end)

case("the peer tears down while connected", {by = {"dat_ep_free", "dat_ia_close"}}, function(p)
  connect_and_share()
  if client then return await{"DISCONNECTED", "CONNECTION_EVENT_BROKEN"} end
  if p.by == "dat_ep_free" then dat_ep_free{} else dat_ia_close{ia_flags = "ABRUPT"} end
end)

-- Disconnection with work in flight

case("disconnection with work in flight", {by = {"client", "server"}}, function(p)
  connect_and_share()
  -- The sends stay in flight, since the server posts no receive.
  for cookie = 1, client and 3 or 0 do
    dat_ep_post_recv{cookie = cookie}
    start("send", nil, {cookie = cookie})
  end
  barrier("posted")
  if role == p.by then dat_ep_disconnect{disconnect_flags = "ABRUPT"} end
  await("DISCONNECTED")
  for cookie = 1, client and 3 or 0 do
    for _, evd in ipairs{"receives", "requests"} do
      dat_evd_wait{evd = evd, want = {status = "FLUSHED", cookie = cookie}}
    end
  end
end)

case("a flushed receive is an ordinary completion", function()
  connect_and_share()
  if not client then return end
  dat_ep_post_recv{}
  dat_ep_disconnect{disconnect_flags = "ABRUPT"}
  dat_evd_wait{evd = "receives", want = {event = "DTO_COMPLETION_EVENT", status = "FLUSHED"}}
end)

case("a graceful disconnection lets work finish", function()
  link.connect()
  local _, remote = link.share(MiB)
  if client then
    fill{}
    -- Post enough writes that some are still in flight, however slow this process is.
    local writes = 16
    for _ = 1, writes do start("write", remote, {length = MiB}) end
    dat_ep_disconnect{disconnect_flags = "GRACEFUL"}
    for _ = 1, writes do dat_evd_wait{evd = "requests", timeout = sizes.timeout} end
  end
  await("DISCONNECTED")
  verify{}
end)
