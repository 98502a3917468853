--- Normalizes the arguments of a `std.shell` call, and builds its view.
local panto = require "panto"

local M = {}

local ALIASES <const> = {
  command = { "cmd" },
  background = { "run_in_background", "is_background" },
  workdir = { "cwd", "directory", "dir_path", "working_directory" },
}
local SECONDS_PER_HOUR <const> = 3600
local SECONDS_PER_DAY <const> = 86400

--- Accepts the arguments of other agents' shell tools: a list of words, a directory and a timeout in milliseconds.
---@param arguments table
---@return table
function M.normalize_input(arguments)
  local input = panto.schema.rename_fields(arguments, ALIASES)
  if panto.json.is_array(input.command) then
    local args = {}
    local command = input.command --[[@as table]]
    for index, argument in ipairs(command) do
      args[index] = panto.text.shell_quote(tostring(argument))
    end
    input.command = table.concat(args, " ")
  end
  if type(input.workdir) == "string" and input.workdir ~= "" and type(input.command) == "string" then
    input.command = ("cd %s || exit\n%s"):format(panto.text.shell_quote(input.workdir), input.command)
  end
  input.workdir = nil
  local timeout = tonumber(input.timeout) or 0
  local timeout_ms = tonumber(input.timeout_ms)
  if timeout > SECONDS_PER_DAY or (timeout > SECONDS_PER_HOUR and timeout % 1000 == 0) then
    timeout_ms = timeout
  end
  if timeout_ms then
    input.timeout = timeout_ms / 1000
  end
  return input
end

---@param call table
---@return table
function M.build_view(call)
  local output = call.output or call.progress
  -- The advice is for the model, and would scroll the command's output out of view.
  local advice = call.details and call.details.advice
  if advice and output:sub(-#advice - 1, -2) == advice then
    output = output:sub(1, -#advice - 2) .. advice:match "^[^.]*%.?" .. "]"
  end
  local title = (call.input.unconfined and "Run unconfined " or "Run ")
    .. tostring(M.normalize_input(call.input).command or "")
  return { title = title, body = output and { { text = output, tail = true } } }
end

return M
