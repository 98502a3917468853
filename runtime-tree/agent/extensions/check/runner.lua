--- Runs the check command once, in the sandbox.
local panto = require "panto"

local M = {}

local HEAD_BYTES <const> = 4 << 10
local TAIL_BYTES <const> = 12 << 10
-- Output is masked before it is truncated, so that no part of a secret remains at a cut.
local MAX_BUFFERED_BYTES <const> = 1 << 20
-- With `CI`, test runners such as Jest and Vitest do not start their watch mode.
local ENVIRONMENT <const> = { CI = "true", PAGER = "cat", TERM = "dumb", GIT_TERMINAL_PROMPT = "0" }

---@class std.check.Run
---@field status "passed"|"failed"
---@field exit_code integer
---@field failure? string Such as "exit code 1".
---@field output string Masked and truncated.

---@param output string
---@return string
local function truncate_output(output)
  if #output <= HEAD_BYTES + TAIL_BYTES then
    return output
  end
  return ("%s\n[output omitted]\n%s"):format(panto.text.head(output, HEAD_BYTES), panto.text.tail(output, TAIL_BYTES))
end

--- Raises if the command cannot be confined or started.
---@async
---@param ctx panto.Context
---@param command string
---@param cwd string
---@param timeout_seconds number
---@return std.check.Run
function M.run_command(ctx, command, cwd, timeout_seconds)
  local chunks = {}
  local byte_count = 0
  local options =
    { panto.proc.which "bash" or "/bin/sh", "-c", command, cwd = cwd, env = ENVIRONMENT, stderr = "stdout" }
  options.timeout_ms = timeout_seconds * 1000
  function options.on_output(chunk)
    table.insert(chunks, chunk)
    byte_count = byte_count + #chunk
    if byte_count > MAX_BUFFERED_BYTES then
      local buffered = table.concat(chunks)
      chunks = { buffered:sub(1, MAX_BUFFERED_BYTES // 4), "\n", buffered:sub(-MAX_BUFFERED_BYTES // 4) }
      byte_count = MAX_BUFFERED_BYTES // 2
    end
  end
  local result, err = panto.proc.run(ctx.permissions:confine(options))
  if not result then
    error(("the check command `%s` could not start: %s"):format(command, err), 0)
  end
  local masker = panto.secrets.get_masker(ctx)
  local output = truncate_output(masker:redact(panto.text.to_valid_utf8(table.concat(chunks))))
  local run = { status = "failed", exit_code = result.code, output = output } ---@type std.check.Run
  if result.timed_out then
    run.failure = ("timed out after %g s; see [check] timeout"):format(timeout_seconds)
  elseif result.code ~= 0 then
    run.failure = ("exit code %d"):format(result.code)
  else
    run.status = "passed"
  end
  return run
end

return M
