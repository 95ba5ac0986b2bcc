-- A reliable connection between the peers, made with verbs alone.
local link = {}

-- Skips the case on a host that has no device, unless --set device has named one.
function link.open()
  local context = ibv_open_device{expect = {"SUCCESS", not settings.device and "ENODEV" or nil}}
  if context.code ~= "SUCCESS" then skip("this host has no RDMA device") end
  ibv_alloc_pd{}
  return context
end

local function with(fields, more)
  for name, value in pairs(more or {}) do fields[name] = value end
  return fields
end

-- `options` may have more parameters for each step: cq, qp, init, rtr and rts.
function link.connect(options)
  options = options or {}
  ibv_create_cq(with({}, options.cq))
  local qp = ibv_create_qp(with({}, options.qp))
  ibv_modify_qp(with({qp_state = "INIT"}, options.init))
  ibv_modify_qp(with({qp_state = "RTR", remote = exchange(qp)}, options.rtr))
  ibv_modify_qp(with({qp_state = "RTS"}, options.rts))
  barrier("connected")
  return qp
end

-- Registers a new buffer. Returns its memory region, and the peer's.
function link.share(length, access)
  buffer{length = length}
  local mr = ibv_reg_mr{access = access}
  return mr, exchange(mr)
end

-- Polls, because a completion may arrive a moment before its queue pair's state changes.
function link.await_state(state)
  local deadline = now() + 5
  while ibv_query_qp{}.qp_state ~= "IBV_QPS_" .. state and now() < deadline do end
  ibv_query_qp{want = {qp_state = state}}
end

return link
