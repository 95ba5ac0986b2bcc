-- The sizes at which the suite moves bytes. They have names, so cases are the same on any fabric.
local sizes = {all = {"0", "1", "mtu-1", "mtu", "mtu+1", "64KiB+1", "max"}}

-- Locking more would need an unusual limit, and a software device would take long.
sizes.largest = 8 * MiB

function sizes.bytes(name, mtu, max_message)
  local named = {["mtu-1"] = mtu - 1, mtu = mtu, ["mtu+1"] = mtu + 1, ["64KiB+1"] = 64 * KiB + 1,
                 max = math.min(max_message, sizes.largest)}
  return named[name] or tonumber(name)
end

-- In bytes, of a context or a queue pair.
function sizes.mtu(handle) return tonumber(handle.mtu:match("%d+")) end

-- The pattern has arrived at `offset`, and the bytes on both sides of it are untouched.
function sizes.verify_only(offset, length)
  verify{offset = offset, length = length}
  verify{length = offset, byte = 0}
  verify{offset = offset + length, byte = 0}
end

-- Long enough for the largest message on an emulated device.
sizes.timeout = 30

return sizes
