-- Prepares a new Lua state for one call of one script, and returns the function that makes the call.
-- Its arguments are Python functions. They stay in locals, which a script cannot reach.
local call_kube, mark_unrepeatable = ...

local error, ipairs, loadstring, pcall, select, setfenv = error, ipairs, loadstring, pcall, select, setfenv
local tostring, type, unpack, xpcall, format = tostring, type, unpack, xpcall, string.format
local gsub = string.gsub

local globals = {
  assert = assert, error = error, ipairs = ipairs, next = next, pairs = pairs, select = select,
  tonumber = tonumber, type = type, unpack = unpack, _VERSION = _VERSION,
  math = math, string = string, table = table, os = {},
  print = function() end,
}
globals._G = globals

local function refuse(library, prefix, names)
  for name in names:gmatch("%S+") do
    library[name] = function() error(prefix .. name .. " is not available to scripts", 2) end
  end
end
refuse(string, "string.", "dump gsub rep")
refuse(globals, "", [[collectgarbage dofile getfenv getmetatable load loadfile loadstring module newproxy
                      rawequal rawget rawset setfenv setmetatable]])

local function unrepeatable(action)
  return function(...)
    mark_unrepeatable()
    return action(...)
  end
end
globals.os.time, globals.os.date = unrepeatable(os.time), unrepeatable(os.date)
math.random = unrepeatable(math.random)

-- A script may catch any error but that of the memory limit.
local OUT_OF_MEMORY = "not enough memory"
local function unless_out_of_memory(ok, ...)
  if not ok and ... == OUT_OF_MEMORY then error(OUT_OF_MEMORY, 0) end
  return ok, ...
end
function globals.pcall(...) return unless_out_of_memory(pcall(...)) end
function globals.xpcall(...) return unless_out_of_memory(xpcall(...)) end

-- Scripts written for a Lua in Go expect whole numbers in full, and %s and %v to take any value.
function globals.tostring(value)
  if type(value) == "number" and value % 1 == 0 and value > -2^63 and value < 2^63 then
    return format("%.0f", value + 0)
  end
  return tostring(value)
end
local write = globals.tostring
function string.format(pattern, ...)
  local values, index = {...}, 0
  for verb in tostring(pattern):gmatch("%%[-+ #%d.]*(.)") do
    if verb ~= "%" then index = index + 1 end
    if verb == "s" or verb == "v" then values[index] = write(values[index]) end
  end
  pattern = gsub(tostring(pattern), "(%%[-+ #%d.]*)(.)", function(flags, verb)
    return verb == "v" and flags .. "s"
  end)
  return format(pattern, unpack(values, 1, select("#", ...)))
end

local kube = {}
for _, name in ipairs({"accuratePodRequirements", "getPodDependencies", "getResourceQuantity", "resourceAdd"}) do
  kube[name] = function(...)
    local ok, result = call_kube(name, ...)
    if not ok then error("kube." .. name .. ": " .. result, 2) end
    return result
  end
end

local modules = {kube = kube, math = math, os = globals.os, string = string, table = table}
function globals.require(name)
  return modules[name] or error("there is no module '" .. tostring(name) .. "'", 2)
end

-- Gives any error the line of the script that was running.
local getinfo, find, sub = debug.getinfo, string.find, string.sub
local last_line = "?"
local function note_line(_, line)
  if getinfo(2, "S").source == "=script" then last_line = line end
end
local function locate(problem)
  if problem == OUT_OF_MEMORY then return problem end
  local text = (type(problem) == "string" or type(problem) == "number") and problem .. ""
    or "a " .. type(problem) .. " was raised as an error"
  if find(text, "^script:%d+:") then return text end
  local _, prefix_end = find(text, "^sandbox:%d+: ")
  for level = 2, 20 do
    local frame = getinfo(level, "Sl")
    if not frame or frame.what == "tail" then break end
    if frame.source == "=script" then
      last_line = frame.currentline
      break
    end
  end
  return "script:" .. last_line .. ": " .. sub(text, (prefix_end or 0) + 1)
end

return function(source, name, run, follow_lines, ...)
  local chunk, problem = loadstring(source, "=script")
  if not chunk then return false, problem end
  if follow_lines then debug.sethook(note_line, "l") end
  local loaded, failure = xpcall(setfenv(chunk, globals), locate)
  if not loaded then return false, failure end
  if type(globals[name]) ~= "function" then return false, "the script defines no function " .. name end
  if not run then return true, nil end
  local arguments, size = {...}, select("#", ...)
  return xpcall(function()
    local first, second = globals[name](unpack(arguments, 1, size))
    return first, second
  end, locate)
end
