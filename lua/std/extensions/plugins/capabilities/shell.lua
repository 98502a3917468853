--- The `shell` global of a plugin. Its commands get the files, network and variables that the plugin was granted.
local lazy_require = require "std.util.lazy_require"
local process = lazy_require "std.system.process"
local uv = require "luv"

local M = {}

local MAX_OUTPUT_BYTES <const> = 4 << 20
local MAX_LINE_BYTES <const> = 64 << 10
local DEFAULT_TIMEOUT_SECONDS <const> = 60
local HARMLESS_VARIABLES <const> = { LANG = true, LC_ALL = true, PATH = true, TZ = true }

---@async
---@param plugin panto.PluginAccess
---@param line string
---@param options? { input: string?, timeout: number? }
---@return table? result
---@return string? err
local function run_command(plugin, line, options)
  assert(type(line) == "string" and #line <= MAX_LINE_BYTES, "shell.run takes a command line of at most 64 KiB")
  options = type(options) == "table" and options or {}
  assert(
    type(options.input or "") == "string" and type(options.timeout or 0) == "number",
    "`input` is a string and `timeout` a number"
  )
  local allowed, denial = plugin.permissions:require("shell:exec:" .. line)
  if not allowed then
    return nil, denial
  end
  local env = {}
  for name in pairs(uv.os_environ()) do
    if not (HARMLESS_VARIABLES[name] or plugin.permissions:allows("env:read:" .. name)) then
      env[name] = false
    end
  end
  local output = { stdout = {}, stderr = {} }
  local byte_counts = { stdout = 0, stderr = 0 }
  local result, err = process.run(plugin.permissions:confine {
    process.which "bash" or "/bin/sh",
    "-c",
    line,
    cwd = plugin.cwd,
    env = env,
    input = options.input,
    timeout_ms = (options.timeout or DEFAULT_TIMEOUT_SECONDS) * 1000,
    on_output = function(chunk, name)
      if byte_counts[name] < MAX_OUTPUT_BYTES then
        table.insert(output[name], chunk:sub(1, MAX_OUTPUT_BYTES - byte_counts[name]))
      end
      byte_counts[name] = byte_counts[name] + #chunk
    end,
  })
  if not result then
    return nil, err
  end
  return {
    code = result.code,
    stdout = table.concat(output.stdout),
    stderr = table.concat(output.stderr),
    timed_out = result.timed_out,
    cut = math.max(byte_counts.stdout, byte_counts.stderr) > MAX_OUTPUT_BYTES,
  }
end

---@param plugin panto.PluginAccess
---@return table
function M.create_api(plugin)
  return {
    run = function(line, options)
      return run_command(plugin, line, options)
    end,
  }
end

return M
