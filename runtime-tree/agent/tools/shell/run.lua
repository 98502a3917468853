--- Runs one command of `std.shell`.
local capture = require((...):match "^(.*)%.run$" .. ".capture")
local panto = require "panto"
local uv = require "luv"

local M = {}

local DEFAULT_TIMEOUT_SECONDS <const> = 300
local EARLY_EXIT_TIMEOUT_MS <const> = 1000
local LOG_CHUNK_BYTES <const> = 64 * 1024
local MAX_CHECKED_FILE_BYTES <const> = 1 << 20
-- Linux rejects an argument of 128 KiB or more.
local MAX_ARGUMENT_BYTES <const> = 120 * 1024
-- A command has no user to interact with an editor, a pager or a password prompt.
local NON_INTERACTIVE_ENV <const> =
  { EDITOR = "false", VISUAL = "false", GIT_EDITOR = "false", PAGER = "cat", GIT_TERMINAL_PROMPT = "0", TERM = "dumb" }

---@class std.shell.Input
---@field command string
---@field timeout? number
---@field background? boolean
---@field unconfined? boolean

---@async
---@param input std.shell.Input
---@param ctx panto.ToolContext
---@return panto.RunOptions? options
---@return string? err
local function build_run_options(input, ctx)
  local command, cwd = input.command, ctx.cwd
  if not panto.fs.kind(cwd) then
    command, cwd = panto.proc.prepare_shell_directory(command, cwd, (ctx.permissions:scratch()))
  end
  local shell = panto.proc.which "bash" or "/bin/sh"
  local options =
    { shell, "-c", command, cwd = cwd, env = NON_INTERACTIVE_ENV, stderr = "stdout", unconfined = input.unconfined }
  if #command > MAX_ARGUMENT_BYTES then
    local script <close>, err = capture.create_temporary_file(ctx, "script")
    if not script then
      return nil, err
    end
    local is_written, write_error = script:write('rm -f -- "$0"; ' .. command)
    if not is_written then
      return nil, write_error
    end
    options[2] = script.path
    options[3] = nil
  end
  return ctx.permissions:confine(options)
end

--- Returns a file that contains a secret if `command` could overwrite that secret with the mask.
---@param command string
---@param ctx panto.ToolContext
---@return string? path
local function find_secret_file_at_risk(command, ctx)
  local writes_file = command:find ">" or command:find "%f[%w]tee " or command:find "%f[%w]sed .*%-i"
  if not (writes_file and panto.text.find(command, panto.secrets.MASK)) then
    return nil
  end
  local masker = panto.secrets.get_masker(ctx)
  for _, path in ipairs(masker:list_named_files(command)) do
    if masker:writes_mask(panto.fs.read(path, MAX_CHECKED_FILE_BYTES) or "", "", command, path) then
      return path
    end
  end
end

---@param output string
---@param note? string
---@return string
local function append_note(output, note)
  if not note then
    return output
  elseif output ~= "" and output:sub(-1) ~= "\n" then
    output = output .. "\n"
  end
  return ("%s[%s]"):format(output, note)
end

--- Returns the note for a command that failed, or nil if it succeeded.
---@param result panto.RunResult
---@param timeout_seconds number
---@return string?
local function describe_failure(result, timeout_seconds)
  if result.timed_out then
    return ("Timed out after %g s. Set a longer timeout, or run it in the background."):format(timeout_seconds)
  elseif result.code == 0 then
    return nil
  elseif result.signal then
    return ("Ended by signal %d."):format(result.signal)
  end
  return ("Exit code %d."):format(result.code)
end

--- Returns the result of a command that has ended.
---@param output string
---@param failure? string
---@param ctx panto.ToolContext
---@return panto.ToolResult
local function create_result(output, failure, ctx)
  local advice = ctx.permissions:explain(output, failure ~= nil)
  output = append_note(append_note(output, failure), advice)
  return {
    output = output == "" and "[No output.]" or output,
    is_error = failure ~= nil,
    details = advice and { advice = advice },
  }
end

--- Returns the output in `log`, cleaned, masked and truncated like that of a foreground command.
---@param log panto.File
---@param ctx panto.ToolContext
---@return string
local function read_log(log, ctx)
  local output_capture = capture.new(ctx)
  for offset = 0, assert(uv.fs_fstat(assert(log.fd))).size - 1, LOG_CHUNK_BYTES do
    output_capture:add_chunk(log:read(LOG_CHUNK_BYTES, offset) or "")
  end
  return output_capture:finish_output()
end

--- Starts a detached command, and waits briefly so that an early exit is reported with its output.
---@async
---@param options panto.RunOptions
---@param ctx panto.ToolContext
---@return string|panto.ToolResult|nil result
---@return string? err
local function start_in_background(options, ctx)
  local log <close>, err = capture.create_temporary_file(ctx, "log")
  if not log then
    return nil, err
  end
  options.stdout = log.fd
  options.detached = true
  local process, spawn_error = panto.proc.spawn(options)
  if not process then
    return nil, spawn_error
  end
  -- The result must name the process even if the call is cancelled during the wait.
  pcall(process.wait, process, EARLY_EXIT_TIMEOUT_MS)
  -- After `server &` the shell has exited, and its process group has not.
  if not process.code or (process.code == 0 and uv.kill(-process.pid, 0)) then
    local message = "Started process %d. Its output goes to %s\nStop it with: kill -- -%d"
    return message:format(process.pid, log.path, process.pid)
  end
  local output = append_note(read_log(log, ctx), "The background command has already exited.")
  local result = { code = process.code, signal = process.signal, timed_out = false, stdout = "", stderr = "" }
  return create_result(output, describe_failure(result, 0), ctx)
end

---@async
---@param input std.shell.Input
---@param ctx panto.ToolContext
---@return string|panto.ToolResult|nil result
---@return string? err
function M.run_command(input, ctx)
  local secret_path = find_secret_file_at_risk(input.command, ctx)
  if secret_path then
    local err = "The command did not run: %s stands for a secret in %s, which it could overwrite. "
      .. "Use edit on the text around the secret."
    return nil, err:format(panto.secrets.MASK, secret_path)
  end
  local options, err = build_run_options(input, ctx)
  if not options then
    return nil, err
  elseif input.background then
    return start_in_background(options, ctx)
  end
  local output_capture = capture.new(ctx)
  local timeout_seconds = input.timeout or DEFAULT_TIMEOUT_SECONDS
  options.timeout_ms = timeout_seconds * 1000
  function options.on_output(chunk)
    output_capture:add_chunk(chunk)
  end

  local ok, result, run_error = pcall(panto.proc.run, options)
  local output = output_capture:finish_output()
  local failure
  if not ok then
    failure = panto.async.is_cancelled(result) and "Interrupted by the user." or tostring(result)
  elseif not result then
    return nil, run_error
  else
    failure = describe_failure(result, timeout_seconds)
  end
  if options.cwd ~= ctx.cwd and (failure or output == "") then
    output = append_note(output, ("The working directory %s no longer exists. Create it, or use cd."):format(ctx.cwd))
  end
  return create_result(output, failure, ctx)
end

return M
