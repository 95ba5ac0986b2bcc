-- Streams RDMA writes as Encke's transport does, and asks whether a receiver that polled each
-- chunk's last byte would have been fooled on this fabric.
--
-- The server grants slots with cumulative credits. The client writes a chunk into its slot, and
-- then sends a notice on the same connection. Only the notice says that the chunk has arrived.
--
-- Settings: chunks (8), chunk_bytes (1 MiB), piece_bytes (256 KiB), slots (1, and then 4).
local chunks, chunk_bytes = settings.chunks or 8, settings.chunk_bytes or MiB
local piece_bytes = settings.piece_bytes or 256 * KiB
-- The transport uses 4. With 1 the receiver is never behind, so it watches every chunk arrive.
local slot_counts = settings.slots and {settings.slots} or {1, 4}
local timeout = require("sizes").timeout

local client = role == "client"
local transfer, epoch = 7, 1
-- A notice is the transfer, the chunk, the epoch and the checksum. A credit is one count.
local notice_format, credit_format = "<i8i8i8i8", "<i8"
local message_bytes = 32
local slots, depth

-- Adapters that give verbs and uDAPL one interface. A send is awaited before its memory is reused.
local apis, both_apis = {}, {"verbs", "dapl"}

function apis.verbs()
  local link = require("verbs_link")
  link.open()
  local receives = ibv_create_cq{cqe = 2 * slots}
  -- Credits keep the receiver ready, so "not ready" would be an error.
  link.connect{cq = {cqe = depth}, rts = {rnr_retry = 0},
               qp = {recv_cq = receives, max_send_wr = depth, max_recv_wr = 2 * slots}}
  return {
    share = link.share,
    write = function(mr, offset, length, remote)
      ibv_post_send{opcode = "RDMA_WRITE", mr = mr, offset = offset, length = length,
                    remote = remote, remote_offset = offset}
    end,
    send = function(mr, offset) ibv_post_send{mr = mr, offset = offset, length = message_bytes} end,
    receive = function(mr, offset)
      ibv_post_recv{mr = mr, offset = offset, length = message_bytes}
    end,
    await_request = function() ibv_poll_cq{timeout = timeout} end,
    await_receive = function() ibv_poll_cq{cq = receives, timeout = timeout} end,
  }
end

function apis.dapl()
  local link = require("dapl_link")
  link.open()
  link.connect({max_request_dtos = depth, max_recv_dtos = 2 * slots}, depth)
  return {
    share = link.share,
    write = function(lmr, offset, length, remote)
      dat_ep_post_rdma_write{lmr = lmr, offset = offset, length = length, remote = remote,
                             remote_offset = offset}
    end,
    send = function(lmr, offset)
      dat_ep_post_send{lmr = lmr, offset = offset, length = message_bytes}
    end,
    receive = function(lmr, offset)
      dat_ep_post_recv{lmr = lmr, offset = offset, length = message_bytes}
    end,
    await_request = function() dat_evd_wait{evd = "requests", timeout = timeout} end,
    await_receive = function() dat_evd_wait{evd = "receives", timeout = timeout} end,
  }
end

-- Sets up one end of the stream: the data slots, and a ring of messages in each direction.
local function open(name, slot_count)
  -- The queues have room for the writes and the notice of every slot.
  slots, depth = slot_count, slot_count * (-(-chunk_bytes // piece_bytes) + 2)
  local api = apis[name]()
  local data, remote = api.share(slots * chunk_bytes)
  local messages = api.share(2 * slots * message_bytes)
  local function room(ring, number) return (ring * slots + number % slots) * message_bytes end
  local sent, heard, posted, completed = 0, 0, 0, 0
  -- For each message, how many requests had been posted up to and including it.
  local marks = {}
  for number = 0, slots - 1 do api.receive(messages, room(0, number)) end
  barrier("receiving")

  local stream = {}
  function stream.settle(count)
    for _ = completed + 1, count or posted do api.await_request() end
    completed = math.max(completed, count or posted)
  end
  -- Waits for the message that last used the next ring entry, and so for the writes before it.
  function stream.make_room() stream.settle(marks[sent - slots] or 0) end
  function stream.write(offset, length)
    api.write(data, offset, length, remote)
    posted = posted + 1
  end
  function stream.tell(format, ...)
    stream.make_room()
    poke{buffer = "buffer2", offset = room(1, sent), bytes = format:pack(...)}
    api.send(messages, room(1, sent))
    posted = posted + 1
    marks[sent], sent = posted, sent + 1
  end
  function stream.hear(format)
    api.await_receive()
    local bytes = peek{buffer = "buffer2", offset = room(0, heard), length = message_bytes}.bytes
    api.receive(messages, room(0, heard))
    heard = heard + 1
    return format:unpack(bytes)
  end
  return stream
end

-- The parameters of a memory command for a chunk's slot, and with `patterned` for its contents.
local function slot(chunk, patterned, more)
  local range = more or {}
  range.buffer, range.offset, range.length = "buffer1", chunk % slots * chunk_bytes, chunk_bytes
  if patterned then range.start = chunk * chunk_bytes end
  return range
end

local function give_notice(stream, chunk)
  stream.tell(notice_format, transfer, chunk, epoch, checksum(slot(chunk)).checksum)
end

local function take_notice(stream, chunk)
  local notice = {stream.hear(notice_format)}
  notice[5] = nil
  check("the notice", notice, {transfer, chunk, epoch, checksum(slot(chunk)).checksum})
  verify(slot(chunk, true))
end

local function watch(chunk) return watch_last_byte(slot(chunk, true, {timeout = timeout})) end

local function send_all(stream)
  local granted = 0
  for chunk = 0, chunks - 1 do
    while granted <= chunk do granted = stream.hear(credit_format) end
    stream.make_room()
    fill(slot(chunk, true))
    local first = slot(chunk).offset
    for offset = 0, chunk_bytes - 1, piece_bytes do
      stream.write(first + offset, math.min(piece_bytes, chunk_bytes - offset))
    end
    give_notice(stream, chunk)
  end
  stream.settle()
end

local function receive_all(stream)
  local watched, fooled = 0, 0
  stream.tell(credit_format, slots)
  for chunk = 0, chunks - 1 do
    local seen = watch(chunk)
    if seen.waited then watched = watched + 1 end
    if seen.wrong_bytes > 0 then fooled = fooled + 1 end
    take_notice(stream, chunk)
    fill(slot(chunk, false, {byte = 0}))
    if chunk + slots < chunks then stream.tell(credit_format, chunk + slots + 1) end
  end
  return watched, fooled
end

case("every byte arrives before its notice", {api = both_apis, slots = slot_counts}, function(p)
  local stream = open(p.api, p.slots)
  if client then return send_all(stream) end
  local seconds, watched, fooled = timed(receive_all, stream)
  record("speed", chunks * chunk_bytes / MiB / seconds, "MiB/s")
  record("chunks watched as they arrived", watched)
  record("chunks whose last byte came early", fooled)
  if fooled > 0 then
    print(("Polling the last byte would have been fooled, in %d of %d chunks.")
          :format(fooled, chunks))
  elseif watched > 0 then
    print(("Polling the last byte would not have been fooled here (%d of %d chunks watched), "
           .. "but nothing promises that."):format(watched, chunks))
  else
    print("Each chunk was whole before it was watched, so this says nothing of polling.")
  end
end)

-- A fabric that spreads packets over several paths may place them in this order.
case("polling is fooled when the last byte is written first", {api = both_apis}, function(p)
  local stream = open(p.api, 1)
  if client then
    fill(slot(0, true))
    stream.write(chunk_bytes - 1, 1)
    barrier("watched")
    stream.write(0, chunk_bytes - 1)
    give_notice(stream, 0)
    stream.settle()
  else
    check("bytes that polling would have missed", watch(0).wrong_bytes, chunk_bytes - 1)
    barrier("watched")
    take_notice(stream, 0)
  end
end)
