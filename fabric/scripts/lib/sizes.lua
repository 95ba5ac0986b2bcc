-- The message sizes that the suite tries. They are symbolic, so case names suit any MTU.
local sizes = {all = {"0", "1", "mtu-1", "mtu", "mtu+1", "64KiB+1", "max"}}

-- More would exceed the usual limit on locked memory, and be slow on a software device.
sizes.largest = 8 * MiB

function sizes.bytes(name, mtu, max_message)
  local named = {["mtu-1"] = mtu - 1, mtu = mtu, ["mtu+1"] = mtu + 1, ["64KiB+1"] = 64 * KiB + 1,
                 max = math.min(max_message, sizes.largest)}
  return named[name] or tonumber(name)
end

-- The MTU of a context or a queue pair, in bytes.
function sizes.mtu(handle) return tonumber(handle.mtu:match("%d+")) end

-- Checks that the pattern has arrived at `offset`, and that the bytes around it are still zero.
function sizes.verify_only(offset, length)
  verify{offset = offset, length = length}
  verify{length = offset, byte = 0}
  verify{offset = offset + length, byte = 0}
end

-- Long enough for the largest message on an emulated device.
sizes.timeout = 30

return sizes
