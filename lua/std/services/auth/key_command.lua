--- Obtains an API key by running the `key_command` of an auth profile.
local async = require "std.system.async"
local process = require "std.system.process"
local secrets = require "std.system.secrets"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local TIMEOUT_MS <const> = 60000
local MAX_KEY_BYTES <const> = 16384
local MAX_QUOTED_BYTES <const> = 400

---@async
---@param command string
---@return string? key
---@return string? err
local function run_command(command)
  -- In the working directory, a command such as `python -m token` would run the code of an untrusted project.
  local result, err = process.run { "/bin/sh", "-c", command, cwd = uv.os_homedir(), timeout_ms = TIMEOUT_MS }
  if not result then
    return nil, "could not be started: " .. tostring(err)
  elseif result.timed_out then
    return nil, ("did not finish within %d s"):format(TIMEOUT_MS // 1000)
  end
  local key = text.trim(result.stdout)
  local is_valid = #key <= MAX_KEY_BYTES and key:find "^[!-~]+$" ~= nil
  if is_valid then
    secrets.remember(key)
  end
  if result.code ~= 0 then
    local stderr = text.summary(secrets.redact(result.stderr), MAX_QUOTED_BYTES)
    return nil, ("exited with status %d%s"):format(result.code, stderr ~= "" and ": " .. stderr or "")
  elseif not is_valid then
    return nil, ("must print only the key: one word of up to %d ASCII characters"):format(MAX_KEY_BYTES)
  end
  return key
end

--- Returns the cached key of `profile`. Runs its command if there is none, or if that key is `rejected_key`.
---@async
---@param profile panto.AuthSession
---@param rejected_key? string
---@return string? key
---@return string? err
function M.get_key(profile, rejected_key)
  profile.command_state = profile.command_state or { mutex = async.mutex() }
  local state = assert(profile.command_state)
  local _ <close> = state.mutex:lock()
  if state.key and state.key ~= rejected_key then
    return state.key
  end
  local key, err = run_command(assert(profile.key_command))
  state.key = key
  if not key then
    return nil, ("the key_command of [auth.%s] %s; run it in a terminal to check it"):format(profile.name, err)
  end
  return key
end

return M
