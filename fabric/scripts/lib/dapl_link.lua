-- A connection between the peers, made with uDAPL.
local link = {}

-- Skips the case on a host where no provider opens, unless --set provider has named one.
function link.open()
  local ia = dat_ia_open{async_evd_min_qlen = 64, expect = settings.provider and "SUCCESS" or "any"}
  if ia.code ~= "DAT_SUCCESS" then skip(ia.reason) end
  dat_pz_create{}
  return ia
end

-- Creates an endpoint, and its event dispatchers named requests, receives and connections.
function link.endpoint(attributes, queue_length)
  dat_evd_create{name = "connections", evd_flags = "CONNECTION"}
  attributes = attributes or {}
  attributes.recv_evd = dat_evd_create{name = "receives", evd_min_qlen = queue_length}
  attributes.request_evd = dat_evd_create{name = "requests", evd_min_qlen = queue_length}
  return dat_ep_create(attributes)
end

-- The server listens, with a dispatcher named arrivals. Returns its service point on both peers.
function link.listen()
  if role == "client" then return exchange() end
  dat_evd_create{name = "arrivals", evd_flags = "CR"}
  local psp = dat_psp_create_any{}
  exchange(psp)
  return psp
end

function link.establish(psp)
  if role == "client" then
    dat_ep_connect{remote = psp}
  else
    dat_evd_wait{evd = "arrivals", want = {event = "CONNECTION_REQUEST_EVENT"}}
    dat_cr_accept{}
  end
  dat_evd_wait{evd = "connections", want = {event = "ESTABLISHED"}}
  barrier("connected")
end

function link.connect(attributes, queue_length)
  local ep = link.endpoint(attributes, queue_length)
  link.establish(link.listen())
  return ep
end

-- Registers a new buffer. Returns its memory region, and the peer's.
function link.share(length, privileges)
  buffer{length = length}
  local lmr = dat_lmr_create{mem_privileges = privileges}
  return lmr, exchange(lmr)
end

return link
