--- Searches with a pattern that spans lines, which requires each file's complete content.
local panto = require "panto"

local M = {}

local MAX_FILE_BYTES <const> = 16 << 20

--- Returns whether `input` requests a search across lines, or has a pattern that is meant to match a line break.
---@param input panto.GrepInput
---@return boolean
function M.is_multiline(input)
  if input.multiline or input.pattern:find("\n", 1, true) then
    return true
  elseif input.literal then
    return false
  end
  local pattern = input.pattern:gsub("\\\\", ""):gsub("%[%^[^%]]*%]", "")
  return (pattern:find "\\n" or pattern:find "%(%?%a*s%a*[:)]" or pattern:find("[\\s\\S]", 1, true)) ~= nil
end

---@class std.search.MultilineSearch
---@field private find_match fun(content: string, offset: integer?): integer?, integer?
---@field private ctx panto.ToolContext
local Search = {}
Search.__index = Search

--- Returns the text of `path` with LF line endings, or nil and the reason that it cannot be searched.
---@async
---@private
---@param path string
---@return string? content
---@return string? err
function Search:read_text(path)
  local file <close>, err = self.ctx.permissions:open(path)
  local content
  if file then
    content, err = file:read_all(MAX_FILE_BYTES)
  end
  if not content then
    return nil, err
  elseif panto.text.find(content, "\0") then
    return nil, "binary data"
  elseif panto.text.find(content, "\r\n") then
    return (content:gsub("\r\n", "\n"))
  end
  return content
end

---@async
---@param path string A readable path, which may be a symlink.
---@return boolean
function Search:has_match(path)
  panto.async.checkpoint()
  local content = panto.path.resolve(path) == path and self:read_text(path)
  return type(content) == "string" and self.find_match(content) ~= nil
end

--- Returns the set of the line numbers that matches cover. The search ends after about `limit` lines.
---@private
---@param content string
---@param limit integer
---@return table<integer, true>
function Search:find_matched_lines(content, limit)
  local matched_lines = {}
  local match_count = 0
  local line_number = 1
  local offset = 1
  while offset <= #content and match_count < limit do
    local first, last = self.find_match(content, offset)
    if not (first and last) then
      break
    end
    local first_line = line_number + panto.text.count(content:sub(offset, first - 1), "\n")
    local last_line = first_line + panto.text.count(content:sub(first, last - 1), "\n")
    for number = first_line, math.min(last_line, first_line + limit) do
      matched_lines[number] = true
      match_count = match_count + 1
    end
    line_number = last_line + 1
    offset = (content:find("\n", math.max(first, last), true) or #content) + 1
  end
  return matched_lines
end

--- Returns the masked lines that matches cover in each of `paths`, in the format of `panto.search.lines`.
---@async
---@param paths string[]
---@param options panto.LineSearch
---@return panto.FoundLines[]
function Search:find_lines(paths, options)
  local file_matches = {}
  local remaining_count = options.limit
  local context = options.context or 0
  for _, path in ipairs(paths) do
    local content, err = self:read_text(path)
    local matched_lines = self:find_matched_lines(content or "", remaining_count)
    local selected_lines = {}
    for number in pairs(matched_lines) do
      for selected_number = number - context, number + context do
        selected_lines[selected_number] = true
      end
    end
    local lines = {}
    local number = 0
    local masked_content = panto.secrets.get_masker(self.ctx):redact(content or "", path)
    for line in masked_content:gsub("[^\n]$", "%0\n"):gmatch "([^\n]*)\n" do
      number = number + 1
      if selected_lines[number] and #lines < remaining_count then
        local head = panto.text.head(line, options.width)
        local matched = matched_lines[number] == true
        table.insert(
          lines,
          { number = number, text = head, matched = matched, cut_before = false, cut_after = #head < #line }
        )
      end
    end
    table.insert(file_matches, { path = path, lines = lines, stopped = err })
    remaining_count = remaining_count - #lines
    if remaining_count == 0 then
      break
    end
  end
  return file_matches
end

---@param input panto.GrepInput
---@param ctx panto.ToolContext
---@return std.search.MultilineSearch? search
---@return string? err
function M.create_search(input, ctx)
  local pattern = input.pattern
  if input.literal then
    pattern = pattern:gsub("[\\.+*?()|%[%]{}^$]", "\\%0")
  end
  local flags = (input.ignore_case and "i" or "") .. (input.multiline and "s" or "")
  local find_match, err = panto.search.compile_regex(("(?u%s)%s"):format(flags, pattern))
  if not find_match then
    return nil, err
  end
  local search = setmetatable({ find_match = find_match, ctx = ctx }, Search)
  return search
end

return M
