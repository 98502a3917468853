--- Tells the model why a call was denied or a command was blocked, and what it can do about that.
local evaluator = require "std.services.permissions.evaluator"
local glob = require "std.util.glob"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_FLAG_BYTES <const> = 2000
local MAX_PATH_BYTES <const> = 512

--- What programs print when the sandbox blocks them. Only the exact forms count if the command succeeded.
local EXACT_FILE_ERRORS <const> = { ": permission denied\n", ": read-only file system\n" }
local FILE_ERRORS <const> = {
  "permission denied",
  "read-only file system",
  "operation not permitted",
  "resource busy",
  "cross-device link",
  "no new privileges",
  "host key verification failed",
  "could not read username",
}
local MOUNT_ERRORS <const> = { "read-only file system", "resource busy", "could not write config file" }
local NETWORK_ERRORS <const> = { "connect", "resolve", "resolution", "network", "getaddrinfo" }

---@param missing panto.MissingCapability
---@return string
local function format_grant_flag(missing)
  local capability_text = missing.capability.text
  if #capability_text > MAX_FLAG_BYTES then
    return "--grant " .. text.shell_quote((capability_text:match "^[^:]*:[^:]*:" or "") .. "**")
  end
  return "--grant " .. text.shell_quote(evaluator.create_grant_pattern(missing))
end

--- Returns the message for a capability that the user denied in a prompt.
---@param missing panto.MissingCapability
---@param instructions? string
---@return string
function M.describe_user_denial(missing, instructions)
  local message = ("The user refused %s. "):format(text.summary(missing.capability.text, 300))
  if instructions and not text.is_blank(instructions) then
    return message .. "Their instructions: " .. instructions
  end
  return message .. "Do not try another way; ask what they want."
end

--- Returns the message for capabilities that are not granted, if the user cannot be prompted for them.
---@param all_missing panto.MissingCapability[]
---@param missing panto.MissingCapability The one that the message names.
---@param is_grantable boolean Whether `--grant` applies to the caller.
---@return string
function M.describe_missing(all_missing, missing, is_grantable)
  local summary = text.summary(missing.capability.text, 300)
  if missing.is_read_only then
    return ("Permission denied: %s is withheld in read-only mode, whatever --grant or the settings say. "):format(
      summary
    ) .. "Describe the change instead of making it."
  end
  local reason = missing.reason and " (" .. missing.reason .. ")" or ""
  local message = ("Permission denied: %s is not granted%s."):format(summary, reason)
  if not is_grantable then
    return message
  end
  local flags = tables.list_keys(tables.to_set(tables.map(all_missing, format_grant_flag)))
  return ("%s The user can allow it by running panto with %s"):format(message, table.concat(flags, " "))
end

---@param output string
---@param substrings string[]
---@return boolean
local function has_any_substring(output, substrings)
  for _, substring in ipairs(substrings) do
    if text.find(output, substring) then
      return true
    end
  end
  return false
end

--- Returns a hidden path that `output` names, or that contains a file that it reports as missing. For root, a hidden
--- directory appears empty.
---@param output string
---@param hidden_paths string[]
---@param cwd string
---@return string?
local function find_hidden_path(output, hidden_paths, cwd)
  local error_offset = text.find(output, ": No such file") or 1
  local preceding_text = output:sub(1, error_offset - 1):sub(-MAX_PATH_BYTES)
  local missing_path = preceding_text:match "^.*'([^'\0]+)'$" or preceding_text:match "^.*: ([^\0]+)$"
  local real_path = missing_path and paths.resolve(missing_path, cwd)
  for _, path in ipairs(hidden_paths) do
    if text.find(output, path) or (real_path and paths.inside(real_path, path)) then
      return path
    end
  end
end

--- Returns a note if `output` shows that the sandbox kept the command from changing a protected path.
---@param sandbox panto.Sandbox
---@param project string
---@param output string
---@return string?
local function describe_protected_path(sandbox, project, output)
  if not has_any_substring(output:lower(), MOUNT_ERRORS) then
    return nil
  end
  for _, path in ipairs(sandbox.protected_paths) do
    local name = paths.inside(path, project) or paths.basename(path)
    if text.find(output, name) or text.find(output, path:match "[^/]*/[^/]*$") then
      local message = "The sandbox blocked a change to a protected path. %s can run code outside the sandbox later. If "
        .. "the task needs that change, run only that step again with unconfined = true, which asks the user; headless, "
        .. "the user can pass --grant %s."
      return message:format(
        paths.display(path, project),
        text.shell_quote("fs:write:" .. glob.escape_literal(path) .. "/**")
      )
    end
  end
end

--- Returns what commands cannot do, as predicates of a sentence about them.
---@param sandbox panto.Sandbox
---@param rules panto.Rules
---@param hidden_path? string
---@return string[]
local function list_restrictions(sandbox, rules, hidden_path)
  local writable_paths = tables.map(sandbox.writable_paths, function(path)
    if not (rules.caches[path] or path:find "^/dev/") then
      return paths.display(path)
    end
  end)
  local restrictions = {
    "cannot write files",
    "cannot reach " .. (hidden_path and paths.display(hidden_path) or "credentials or other denied paths"),
    "cannot signal programs that no command started, or use their sockets",
  }
  if writable_paths[1] then
    restrictions[1] = "can write, caches aside, only in " .. table.concat(writable_paths, ", ")
  end
  if not rules.network then
    table.insert(restrictions, "have no network, since not every host is granted (net:fetch:**)")
  end
  return restrictions
end

--- Returns a note for the `output` of a command if it suggests that the sandbox blocked the command.
---@param sandbox panto.Sandbox
---@param context panto.PermissionContext
---@param output string
---@param failed boolean
---@param cwd string
---@return string?
function M.describe_blocked_command(sandbox, context, output, failed, cwd)
  local rules = context.rules
  local protected_note = not context.read_only and describe_protected_path(sandbox, rules.project, output)
  if protected_note then
    return protected_note
  end
  local lowercase_output = output:lower()
  local hidden_path
  if failed or text.find(lowercase_output, "no such file") then
    hidden_path = find_hidden_path(output, sandbox.hidden_paths, cwd)
  end
  local has_network_error = failed and not rules.network and has_any_substring(lowercase_output, NETWORK_ERRORS)
  local has_file_error = has_any_substring(lowercase_output, failed and FILE_ERRORS or EXACT_FILE_ERRORS)
  if not (hidden_path or has_network_error or has_file_error) then
    return nil
  end
  local restrictions = table.concat(list_restrictions(sandbox, rules, hidden_path), "; they ")
  local sentences = { ("The sandbox may have stopped this. Commands %s."):format(restrictions) }
  if sandbox.limitation then
    table.insert(sentences, ("Also, %s."):format(sandbox.limitation))
  end
  if context.read_only then
    table.insert(sentences, "panto is in read-only mode, so describe changes instead of making them.")
  else
    table.insert(
      sentences,
      "If the task needs more, run the command again with unconfined = true, which asks the user."
    )
  end
  return table.concat(sentences, " ")
end

return M
