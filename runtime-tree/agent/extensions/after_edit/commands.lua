--- Runs the formatters and linters of the `[after_edit]` settings in the sandbox.
local panto = require "panto"

local M = {}

local DEFAULT_TIMEOUT_SECONDS <const> = 30
local MAX_CAPTURED_BYTES <const> = 64 * 1024
local MAX_REPORTED_BYTES <const> = 4096
local GLOB_REGEXES <const> =
  { ["**/"] = "(?:.*/)?", ["**"] = ".*", ["*"] = "[^/]*", ["?"] = "[^/]", ["{"] = "(?:", [","] = "|", ["}"] = ")" }

--- Converts a glob to a regular expression. A glob without a slash matches a name at any depth.
---@param glob string
---@return string
local function convert_glob(glob)
  local fragments = { glob:find "/" and "" or GLOB_REGEXES["**/"] }
  local offset = glob:match "^%.?/()" or 1
  while offset <= #glob do
    local token = glob:match("^%*%*/?", offset) or glob:match("^%b[]", offset) or glob:match(utf8.charpattern, offset)
    if token:find "^%[." then
      table.insert(fragments, (token:gsub("^%[!", "[^")))
    else
      table.insert(fragments, GLOB_REGEXES[token] or (token:gsub("[\\.+()|%[%]^$]", "\\%0")))
    end
    offset = offset + #token
  end
  return ("(?u)\\A(?:%s)\\z"):format(table.concat(fragments))
end

--- Returns the sorted names of the settings whose glob matches `path`, relative to the working directory.
---@param path string
---@param ctx panto.Context
---@return string[]
function M.select_names(path, ctx)
  local relative_path = panto.path.inside(path, panto.path.resolve(ctx.cwd)) or path
  local names = {}
  for name, settings in pairs(panto.ext.config.after_edit or {}) do
    local find_match = panto.search.compile_regex(convert_glob(settings.glob or "*"))
    if not find_match then
      ctx.ui.notify(
        ("after_edit.%s.glob has unbalanced braces or an invalid range: %s"):format(name, settings.glob),
        "warning"
      )
    elseif not settings.command then
      ctx.ui.notify(("after_edit.%s has no `command`; add one, or remove the table"):format(name), "warning")
    elseif find_match(relative_path) then
      table.insert(names, name)
    end
  end
  table.sort(names)
  return names
end

--- Runs the command of `[after_edit.NAME]` on `path`. The path is a positional parameter, so it is never parsed.
---@async
---@param name string
---@param path string
---@param ctx panto.Context
---@return string? failure The cause and the command's output, if it failed.
function M.run_command(name, path, ctx)
  local settings = assert(panto.ext.config.after_edit)[name]
  local command = panto.text.trim(assert(settings.command))
  if not (command:find "%$[1@]" or command:find "%${1") then
    command = command .. ' "$1"'
  end
  local timeout_seconds = settings.timeout or DEFAULT_TIMEOUT_SECONDS
  local output = ""
  ---@type panto.RunOptions
  local options = { "/bin/sh", "-c", command, "sh", path, stderr = "stdout", env = { NO_COLOR = "1", TERM = "dumb" } }
  options.timeout_ms = timeout_seconds * 1000
  function options.on_output(chunk)
    if #output < MAX_CAPTURED_BYTES then
      output = output .. chunk
    end
  end
  local is_confined, confined_options = pcall(ctx.permissions.confine, ctx.permissions, options)
  if not is_confined then
    return tostring(confined_options)
  end
  local result, err = panto.proc.run(confined_options)
  if not result then
    return err
  elseif result.code == 0 and not result.timed_out then
    return nil
  end
  local cause = result.timed_out and ("timed out after %g s"):format(timeout_seconds) or "exit code " .. result.code
  local masked_output = panto.secrets.get_masker(ctx):redact(output, path)
  local suffix = #masked_output > MAX_REPORTED_BYTES and "\n(truncated)" or ""
  return panto.text.trim(cause .. "\n" .. panto.text.head(masked_output, MAX_REPORTED_BYTES)) .. suffix
end

--- Describes the part of a file that a formatter changed, so that the model's next `old_text` matches.
---@param region? { line: integer, new: string }
---@return string
function M.format_region(region)
  if not region or #region.new > MAX_REPORTED_BYTES then
    return "Read it before you edit it again."
  end
  return ("From line %d it now reads:\n%s\n"):format(region.line, region.new)
end

return M
