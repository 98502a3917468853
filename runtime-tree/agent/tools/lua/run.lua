--- Runs the model's code with the agent's other tools as functions.
local panto = require "panto"

local M = {}

local MAX_CALLS <const> = 1000
local MAX_OUTPUT_BYTES <const> = 50 << 10

--- Precedes the code on its first line, so that line numbers are unchanged. It prints a table as JSON.
local PRINT_DEFINITION <const> = "local function print(...) local values = table.pack(...) "
  .. "for index = 1, values.n do values[index] = type(values[index]) == 'table' and json.encode(values[index]) "
  .. "or tostring(values[index]) end write_line(table.concat(values, '\\t')) end "

--- The state of one call of `std.lua`.
---@class panto.CodeRun
---@field ctx panto.ToolContext
---@field declared_names table<string, string> The tools that the code may call, by wire name.
---@field call_count integer
---@field lines string[]
---@field byte_count integer Includes the output that was omitted from `lines`.
local CodeRun = {}
CodeRun.__index = CodeRun

---@param line any
function CodeRun:write_line(line)
  line = tostring(line)
  if self.byte_count < MAX_OUTPUT_BYTES then
    table.insert(self.lines, panto.text.head(line, MAX_OUTPUT_BYTES - self.byte_count))
  end
  self.byte_count = self.byte_count + #line + 1
end

---@async
---@param name any
---@param input any
---@return string? output
---@return string? err
function CodeRun:call_tool(name, input)
  self.call_count = self.call_count + 1
  if self.call_count > MAX_CALLS then
    error(("the code made more than %d tool calls"):format(MAX_CALLS), 0)
  elseif not self.declared_names[name] then
    return nil, ("there is no tool named %s"):format(name)
  elseif input ~= nil and type(input) ~= "table" then
    return nil, ("the input of %s must be a table, not a %s"):format(name, type(input))
  end
  local result = self.ctx.call_tool(self.declared_names[name], input)
  if result.is_error then
    return nil, result.output
  end
  return result.output
end

--- Runs the calls concurrently, except that those with the same `path` keep their order.
---@async
---@param calls any
---@return (string|false)[] outputs False for a call that failed.
---@return (string|false)[] errors False for a call that succeeded.
function CodeRun:call_in_parallel(calls)
  local usage = "parallel takes a list of {NAME, input} pairs"
  assert(type(calls) == "table", usage)
  local mutexes = {}
  local errors = {}
  local outputs = panto.async.map(calls, function(call, index)
    assert(type(call) == "table", usage)
    local key = type(call[2]) == "table" and call[2].path or index
    mutexes[key] = mutexes[key] or panto.async.mutex()
    local _ <close> = mutexes[key]:lock()
    local output, err = self:call_tool(call[1], call[2])
    errors[index] = err or false
    return output or false
  end)
  return outputs, errors
end

---@return table<string, any>
function CodeRun:create_globals()
  local tools = {}
  for wire_name in pairs(self.declared_names) do
    tools[wire_name] = function(input)
      return self:call_tool(wire_name, input)
    end
  end
  return {
    tools = tools,
    parallel = function(calls)
      return self:call_in_parallel(calls)
    end,
    write_line = function(line)
      self:write_line(line)
    end,
  }
end

---@async
---@param code string
---@param ctx panto.ToolContext
---@return panto.ToolResult
function M.run_code(code, ctx)
  local run = setmetatable({ ctx = ctx, declared_names = {}, call_count = 0, lines = {}, byte_count = 0 }, CodeRun)
  for _, tool in pairs(ctx.offered_tools) do
    if tool.name ~= "std.lua" then
      run.declared_names[panto.message.to_wire_name(tool.name)] = tool.name
    end
  end
  local results, err = panto.sandbox.run(PRINT_DEFINITION .. code, run:create_globals())
  for index = 1, results and results.n or 0 do
    local value = assert(results)[index]
    run:write_line(type(value) == "table" and panto.json.try_encode(value) or value)
  end
  if run.byte_count > MAX_OUTPUT_BYTES + 1 then
    local omitted_size = panto.text.format_byte_size(run.byte_count - MAX_OUTPUT_BYTES)
    table.insert(run.lines, ("[%s more was truncated; print less]"):format(omitted_size))
  end
  if err then
    table.insert(run.lines, "The code failed: " .. err)
  end
  return { output = run.lines[1] and table.concat(run.lines, "\n") or "(no output)", is_error = err ~= nil }
end

return M
