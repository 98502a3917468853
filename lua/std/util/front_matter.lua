--- Splits a Markdown file into its YAML front matter and its body.
local text = require "std.util.text"
local yaml = require "panto.kernel.yaml"

local M = {}

local MAX_BYTES <const> = 64 * 1024

--- Users write `description: Use when: ...` or `hint: [a] [b]`, which is invalid YAML but unambiguous.
--- Each top-level field is decoded separately, and the value of one that is not valid YAML is used as a plain string.
---@param header string
---@return table? fields
local function decode_by_field(header)
  local fields = {}
  for field in (header:gsub("\n([%w_-]+:)", "\0%1") .. "\0"):gmatch "([^\0]*)\0" do
    local decoded, err = yaml.decode(field)
    local name, value = field:match "^([%w_-]+):[ \t]*([^%s|>].*)$"
    if err and name then
      decoded = { [name] = text.trim((value:gsub("%f[%s]%s*\n%s*", " "))) }
    elseif err or decoded ~= nil and type(decoded) ~= "table" then
      return nil
    end
    for key, item in pairs(decoded or {}) do
      fields[key] = item
    end
  end
  return fields
end

---@param document string With LF line endings.
---@return { fields: table, body: string }? parsed `fields` is empty if there is no front matter.
---@return string? err
function M.parse_document(document)
  local start = document:match "^%s*%-%-%-[ \t]*()\n"
  if not start then
    return { fields = {}, body = text.trim(document) }
  end
  local stop, delimiter_end = (document .. "\n"):find("\n%-%-%-[ \t]*\n", start)
  if not stop then
    return nil, "the front matter has no closing `---` line"
  elseif stop - start > MAX_BYTES then
    return nil, "the front matter is larger than the limit of " .. text.format_byte_size(MAX_BYTES)
  end
  -- The header starts at the line break, so that line numbers in YAML errors match the file.
  local header = document:sub(start, stop)
  local fields, err = yaml.decode(header)
  if err then
    fields = decode_by_field(header)
  end
  if fields == nil and err then
    return nil, "the front matter is not valid YAML: " .. err
  elseif fields ~= nil and (type(fields) ~= "table" or fields[1] ~= nil) then
    return nil, "the front matter must be lines of `name: value`"
  end
  return { fields = fields or {}, body = text.trim(document:sub(delimiter_end + 1)) }
end

return M
