-- Tests rdma_cm, the RDMA connection manager. The server listens, and the client connects.
local departures = require("departures")
local verbs = require("verbs_link")

local client = role == "client"
local context

before_case(function(name)
  context = verbs.open()
  if context.address == "" then skip("the port has no IP address; give --address") end
  departures.apply("cm", name, context.driver)
  ibv_dealloc_pd{}
  ibv_close_device{}
  rdma_create_event_channel{}
  rdma_create_id{}
end)

local function await(event, more)
  local want = more or {}
  want.event = event
  return rdma_get_cm_event{want = want}
end

-- The server binds, and may listen. Returns its address and port on both peers.
local function bind(listens)
  if client then return exchange() end
  local bound = rdma_bind_addr{address = context.address}
  if listens then rdma_listen{} end
  exchange(bound)
  return bound
end

local function make_queues()
  ibv_alloc_pd{}
  ibv_create_cq{}
  rdma_create_qp{}
end

local function resolve(server)
  rdma_resolve_addr{remote = server, src_addr = context.address}
  await("ADDR_RESOLVED")
  rdma_resolve_route{}
  await("ROUTE_RESOLVED")
  make_queues()
end

-- The client requests a connection. On the server, returns the request, still unanswered.
local function request(parameters)
  local server = bind(true)
  if not client then return await("CONNECT_REQUEST") end
  resolve(server)
  rdma_connect(parameters or {})
end

local function connect(parameters)
  request(parameters)
  if not client then
    make_queues()
    rdma_accept(parameters or {})
  end
  await("ESTABLISHED")
  return verbs.share(64)
end

case("a connection carries sends, writes and reads", function()
  local _, remote = connect()
  ibv_query_qp{want = {qp_state = "RTS"}}
  if client then fill{} else ibv_post_recv{length = 32} end
  barrier("ready")
  if client then
    ibv_post_send{opcode = "RDMA_WRITE", offset = 32, remote = remote, remote_offset = 32}
    ibv_post_send{length = 32}
    ibv_poll_cq{num_entries = 2}
  else
    ibv_poll_cq{want = {byte_len = 32}}
  end
  barrier("sent")
  if client then
    fill{byte = 0}
    ibv_post_send{opcode = "RDMA_READ", remote = remote}
    ibv_poll_cq{}
  end
  verify{}
end)

case("private data", {size = {"0", "1", "max"}}, function(p)
  local asked = ("q"):rep(p.size == "max" and 56 or p.size)
  local answered = ("a"):rep(p.size == "max" and 196 or p.size)
  local heard = request{private_data = asked}
  if client then return await("ESTABLISHED", {private_data = answered}) end
  check("the request's private data", heard.private_data, asked)
  make_queues()
  rdma_accept{private_data = answered}
  await("ESTABLISHED")
end)

case("too much private data", function()
  local server = bind(true)
  if not client then return end
  resolve(server)
  rdma_connect{private_data = ("q"):rep(57), expect = "EINVAL"}
end)

case("the server rejects", function()
  request()
  if client then
    local consumer_reject = 28
    await("REJECTED", {status = consumer_reject, private_data = "not today"})
  else
    rdma_reject{private_data = "not today"}
  end
end)

case("nobody listens", function()
  local server = bind(false)
  if not client then return end
  resolve(server)
  rdma_connect{}
  local invalid_service_id = 8
  await("REJECTED", {status = invalid_service_id})
end)

case("the server destroys a request without an answer", function()
  request()
  if client then await("REJECTED") else rdma_destroy_id{} end
end)

case("a port that is in use", function()
  local bound = rdma_bind_addr{address = context.address}
  rdma_listen{}
  rdma_create_id{}
  rdma_bind_addr{address = context.address, port = bound.port, expect = "EADDRINUSE"}
end)

case("an id that has no device yet", {call = {"rdma_resolve_route", "rdma_create_qp"}}, function(p)
  _G[p.call]{expect = "EINVAL"}
end)

case("calls in the wrong state", function()
  rdma_bind_addr{address = context.address}
  rdma_bind_addr{address = context.address, expect = "EINVAL"}
  rdma_resolve_route{expect = "EINVAL"}
  make_queues()
  rdma_connect{expect = "EINVAL"}
  rdma_disconnect{expect = "EINVAL"}
end)

case("more reads than the device allows", function()
  local server = bind(true)
  if not client then return end
  resolve(server)
  local most = ibv_query_device{}.max_qp_init_rd_atom
  if most >= 254 then skip("the device allows every depth that can be asked for") end
  rdma_connect{initiator_depth = most + 1, expect = "EINVAL"}
end)

case("disconnection with work in flight", {by = {"client", "server"}}, function(p)
  connect{rnr_retry_count = 7}
  -- The sends stay in flight, since the server posts no receive.
  if client then
    ibv_post_recv{count = 2}
    ibv_post_send{count = 4}
  end
  barrier("posted")
  if role == p.by then rdma_disconnect{} end
  await("DISCONNECTED")
  if role ~= p.by then rdma_disconnect{} end
  if client then ibv_poll_cq{num_entries = 6, want = {status = "WR_FLUSH_ERR"}} end
end)

case("an id that is destroyed while connected disconnects its peer", function()
  connect()
  if client then return await("DISCONNECTED") end
  rdma_destroy_qp{}
  rdma_destroy_id{}
end)

case("a connection outlives its listener", function()
  local _, remote = connect()
  if not client then rdma_destroy_id{id = "id1"} end
  barrier("gone")
  ibv_post_send{opcode = "RDMA_READ", remote = remote}
  ibv_poll_cq{}
end)
