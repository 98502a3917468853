--- Reads and validates one settings file.
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"
local toml = require "std.util.toml"
local validators = require "std.services.config.validators"

local source_location = lazy_require "std.services.config.source_location"

local M = {}

local DEFAULT_MAX_BYTES <const> = 1 << 20
local MAX_REPORTED_VIOLATIONS <const> = 10

--- The error codes of a file that does not exist.
M.MISSING_FILE_CODES = { ENOENT = true, ENOTDIR = true }

--- Text that is pasted along from a web page or a word processor, and resembles valid TOML.
local PASTE_ARTIFACTS <const> = {
  { text = "\u{A0}", hint = "a no-break space; type a plain one" },
  { text = "“", hint = "curly quotes; type straight ones" },
  { text = "```", hint = "a Markdown fence; delete it" },
}

---@param line string
---@return string
local function get_paste_hint(line)
  for _, artifact in ipairs(PASTE_ARTIFACTS) do
    if line:find(artifact.text, 1, true) then
      return (" (the line has %s)"):format(artifact.hint)
    end
  end
  return ""
end

---@param file string The file's name in messages.
---@param content string
---@return panto.ConfigSource? source
---@return string? err
function M.parse_source(file, content)
  local values, err = toml.decode(content, file)
  if values then
    return { file = file, text = content, values = values }
  end
  local line_number = tonumber(assert(err):match("^:(%d+)", #file + 1))
  return nil, err .. get_paste_hint(text.split(content, "\n")[line_number] or "")
end

--- The source of a missing file has no values and no `text`.
---@param file string
---@param max_bytes? integer The default is 1 MiB.
---@return panto.ConfigSource? source
---@return string? err
function M.read_source(file, max_bytes)
  local content, err, code = fs.read_text(file, max_bytes or DEFAULT_MAX_BYTES)
  if content then
    return M.parse_source(file, content)
  elseif M.MISSING_FILE_CODES[code] then
    return { file = file, values = {} }
  end
  return nil, err
end

--- Removes the invalid values of `source`. Those under a lenient rule are added to `warnings`; any other is an error.
---@param source panto.ConfigSource
---@param rule panto.SettingRule
---@param warnings string[]
---@return true? ok
---@return string? err
function M.validate_source(source, rule, warnings)
  local violations = validators.remove_invalid_values(source.values, rule)
  local sort_keys = {}
  for _, violation in ipairs(violations) do
    sort_keys[violation] = (violation.lenient and "2" or "1") .. source_location.format_key(violation.path)
  end
  table.sort(violations, function(a, b)
    return sort_keys[a] < sort_keys[b]
  end)
  local errors = {}
  for index = 1, math.min(#violations, MAX_REPORTED_VIOLATIONS) do
    local violation = violations[index]
    table.insert(violation.lenient and warnings or errors, source_location.describe_violation(source, violation))
  end
  if errors[1] then
    return nil, table.concat(errors, "\n")
  end
  return true
end

return M
