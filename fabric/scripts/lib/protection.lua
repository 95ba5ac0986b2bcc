-- The check of memory protection that the verbs and uDAPL suites share.
local protection = {}

-- The client fills its buffer and calls `attempt`, whose access the server must refuse. Afterwards
-- the client's buffer must still hold the pattern, and the server's must still be zero.
function protection.check_refusal(attempt)
  local client = role == "client"
  if client then
    fill{}
    attempt()
  end
  barrier("done")
  verify{byte = not client and 0 or nil}
end

return protection
