--- TOML. Arrays are marked as `std.json` marks them; dates and times are strings.
local bytes = require "panto.kernel.bytes"
local json = require "std.json"
local kernel = require "panto.kernel.toml"

---@class std.toml
local M = {}

local ARRAY_MARK <const> = getmetatable(json.array())

--- Decodes TOML text.
---@param text string
---@param name? string The name of the text in error messages, such as its path.
---@return table? value
---@return string? err `name:line:column: cause`
function M.decode(text, name)
  local value, err, offset = kernel.decode(text, ARRAY_MARK)
  if value then
    return value
  end
  local preceding_text = text:sub(1, offset)
  local line_start = preceding_text:match "^.*\n()" or 1
  local column = (utf8.len(preceding_text, line_start) or 0) + 1
  return nil, ("%s:%d:%d: %s"):format(name or "TOML", bytes.count(preceding_text, "\n") + 1, column, err)
end

--- Encodes a table as TOML.
---@param value table
---@return string
function M.encode(value)
  local text, err = kernel.from_json(json.encode(value))
  return text or error(err, 2)
end

return M
