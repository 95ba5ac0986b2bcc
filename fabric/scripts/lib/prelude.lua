-- Sets up the globals that scripts see, and returns the tester's entry points: run and evaluate.
local native, commands = ...

for name, command in pairs(commands) do _G[name] = command end
NULL, KiB, MiB = 0, 1 << 10, 1 << 20
now, record, check, skip, departure = native.now, native.record, native.check, native.skip,
  native.departure

settings = native.settings

-- In a build without uDAPL, every dat_ name stands for a function that skips the case.
local function missing_command(name)
  if commands.dat_ia_open or not tostring(name):match("^dat_") then return nil end
  return function() native.skip("this build has no uDAPL") end
end

-- An undefined global is an error. A misspelt one would be nil, and silently select a default.
local assigned = {}
setmetatable(_G, {
  __newindex = function(globals, name, value)
    assigned[name] = true
    rawset(globals, name, value)
  end,
  __index = function(_, name)
    if name == "role" then
      native.need_peer()
      return native.role
    end
    local handle = native.handle(name)
    if handle or assigned[name] then return handle end
    if missing_command(name) then return missing_command(name) end
    local hint = tostring(name):match("^[%u%d_]+$") and "; a symbol is written in quotes" or ""
    error(tostring(name) .. " is not defined" .. hint, 2)
  end,
})

-- The top level runs again before each case. What it prints is shown only the first time.
local quiet = false

local function say(text)
  if not quiet then native.say(text) end
end

local function show(value)
  if type(value) ~= "table" then return tostring(value) end
  local plain, text = pcall(native.show, value)
  return plain and text or tostring(value)
end

function print(...)
  local values = table.pack(...)
  for i = 1, values.n do values[i] = show(values[i]) end
  say(table.concat(values, "\t") .. "\n")
end

function io.write(...) say(table.concat({...})) end

function help(topic)
  for name, command in pairs(commands) do
    if topic == command then topic = name end
  end
  say(native.help(topic))
end

function barrier(label) native.meet("barrier", label) end

function exchange(value, label) return native.meet("exchange", label, value) end

function timed(body, ...)
  local start = now()
  local results = table.pack(body(...))
  return now() - start, table.unpack(results, 1, results.n)
end

local max_cases = 10000

-- Iterates over every combination of the axes' values, each with a title such as "op=send size=1".
function sweep(axes)
  local names = {}
  for name in pairs(axes) do names[#names + 1] = name end
  table.sort(names)
  local points, titles = {{}}, {""}
  for _, name in ipairs(names) do
    local values = axes[name]
    if type(values) ~= "table" or #values == 0 then
      error("in a sweep, " .. name .. " needs a list of values", 0)
    end
    if #points * #values > max_cases then
      error("a sweep may have " .. max_cases .. " points", 0)
    end
    local more_points, more_titles = {}, {}
    for i, point in ipairs(points) do
      for _, value in ipairs(values) do
        local longer = {[name] = value}
        for key, earlier in pairs(point) do longer[key] = earlier end
        more_points[#more_points + 1] = longer
        more_titles[#more_titles + 1] = titles[i] .. " " .. name .. "=" .. show(value)
      end
    end
    points, titles = more_points, more_titles
  end
  local i = 0
  return function()
    i = i + 1
    return points[i], titles[i] and titles[i]:sub(2)
  end
end

local names, bodies, before_each = {}, {}, {}
local defining = false

function case(name, axes, body)
  if not defining then error("a case is defined at the top level of a script", 0) end
  if body == nil then axes, body = {}, axes end
  if type(name) ~= "string" or type(axes) ~= "table" or type(body) ~= "function" then
    error("it is case(name, function), or case(name, sweep, function)", 0)
  end
  for point, title in sweep(axes) do
    if #names == max_cases then error("a script may have " .. max_cases .. " cases", 0) end
    names[#names + 1] = title == "" and name or name .. " " .. title
    bodies[#names] = function() body(point) end
  end
end

function before_case(body) before_each[#before_each + 1] = body end

local library = native.library .. "/?.lua"
package.path = "./?.lua;" .. library

local function run(script, folder, number)
  package.path = folder .. "/?.lua;" .. library
  quiet, defining = number ~= nil, true
  script()
  quiet, defining = false, false
  if number == nil then return native.report({cases = names}) end
  for _, body in ipairs(before_each) do body(names[number]) end
  bodies[number]()
end

local function compile(line)
  local topic = line:match("^%s*help%s+([%w_]*)%s*$")
  if topic then return function() help(topic) end end
  local name = line:match("^%s*([%w_]+)%s*$")
  local command = commands[name] or missing_command(name)
  return command or load("return " .. line, "=prompt", "t") or load(line, "=prompt", "t")
end

local function evaluate(line)
  local chunk = compile(line)
  if not chunk then
    local _, message = load(line, "=prompt", "t")
    if message:sub(-5) == "<eof>" then return native.report({incomplete = true}) end
    error(message, 0)
  end
  local results = table.pack(chunk())
  if results.n > 0 then print(table.unpack(results, 1, results.n)) end
  local globals = {}
  for name in pairs(_G) do globals[#globals + 1] = tostring(name) end
  native.report({names = globals})
end

return {run = run, evaluate = evaluate}
