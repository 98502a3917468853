--- Turns the paths that a terminal pastes for dragged files into mentions.
local fs = require "std.system.fs"
local mentions = require "std.workspace.mentions"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_PASTE_BYTES <const> = 32 << 10

--- Splits `source` at whitespace, and removes the quotes and backslashes of a POSIX shell.
---@param source string
---@return string[]
local function split_tokens(source)
  local tokens = { "" }
  local quote
  local is_escaped = false
  for character in source:gmatch "." do
    if is_escaped then
      tokens[#tokens] = tokens[#tokens] .. character
      is_escaped = false
    elseif character == "\\" and quote ~= "'" then
      is_escaped = true
    elseif character == quote then
      quote = nil
    elseif not quote and character:find "['\"]" then
      quote = character
    elseif quote or not character:find "%s" then
      tokens[#tokens] = tokens[#tokens] .. character
    elseif tokens[#tokens] ~= "" then
      table.insert(tokens, "")
    end
  end
  return tokens
end

--- Returns the path that `token` names, or nil unless it is an absolute path or a `file:` URL, and exists.
---@param token string
---@return string?
local function resolve_token(token)
  local path = token
  local url_path = token:match "^file://[^/]*(/.*)"
  if url_path then
    path = url_path:gsub("%%(%x%x)", function(digits)
      return string.char(tonumber(digits, 16))
    end)
  end
  if path:find "^~?/[^/%c]%C*$" and utf8.len(path) and fs.kind(paths.absolute(path)) then
    return path
  end
end

--- Returns the mentions for `pasted_text`, or nil unless it consists only of paths that exist.
---@param pasted_text string
---@return string?
function M.convert_to_mentions(pasted_text)
  if #pasted_text > MAX_PASTE_BYTES then
    return nil
  end
  local source = text.trim(pasted_text)
  -- A terminal either pastes one unquoted path on each line, or quotes the paths for a shell.
  for _, tokens in ipairs { text.split(source, "\n"), split_tokens(source) } do
    local resolved_paths = tables.map(tokens, resolve_token)
    if #resolved_paths == #tokens then
      return table.concat(tables.map(resolved_paths, mentions.format_mention), " ")
    end
  end
end

return M
