--- The syntax of mentions: `@path` or `@"a path"`, optionally followed by a line range such as `:10-20` or `#L10-L20`.
local fs = require "std.system.fs"
local paths = require "std.system.path"

local M = {}

local MAX_PATH_BYTES <const> = 1024
local MAX_PATH_CANDIDATES <const> = 16
--- The accented Latin, Greek and Cyrillic letters. Those scripts separate words with spaces.
local FIRST_SPACED_LETTER <const> = 0xC0
local LAST_SPACED_LETTER <const> = 0x52F
--- The code point ranges of punctuation and spaces outside ASCII.
-- stylua: ignore
local PUNCTUATION_RANGES <const> = {
  { 0xA0, 0xBF }, { 0x37E, 0x37E }, { 0x387, 0x387 }, { 0x55A, 0x55F }, { 0x589, 0x58A }, { 0x5BE, 0x5C3 },
  { 0x60C, 0x60D }, { 0x61B, 0x61F }, { 0x6D4, 0x6D4 }, { 0x964, 0x965 }, { 0xF04, 0xF14 }, { 0x104A, 0x104B },
  { 0x1360, 0x1368 }, { 0x17D4, 0x17DA }, { 0x2000, 0x206F }, { 0x3000, 0x3003 }, { 0x3008, 0x301F },
  { 0x30FB, 0x30FB }, { 0xFE10, 0xFE6F }, { 0xFF01, 0xFF0F }, { 0xFF1A, 0xFF20 }, { 0xFF3B, 0xFF40 },
  { 0xFF5B, 0xFF65 },
}

---@class panto.Mention
---@field name string The path as the user wrote it, without quotes.
---@field path string Absolute.
---@field first_line? number
---@field last_line? number

---@param code integer
---@return boolean
local function is_punctuation(code)
  for _, range in ipairs(PUNCTUATION_RANGES) do
    if code >= range[1] and code <= range[2] then
      return true
    end
  end
  return false
end

--- Returns whether the `@` at `index` can start a mention. In an email address or in `node_modules/@types` it cannot.
---@param source string
---@param index integer
---@return boolean
local function is_mention_start(source, index)
  local previous = source:sub(math.max(index - 4, 1), index - 1):match "[^\x80-\xBF][\x80-\xBF]*$" or " "
  if #previous == 1 or not utf8.len(previous) then
    return previous:find "^[%s([{<\"'*,.;:!?]" ~= nil
  end
  local code = utf8.codepoint(previous)
  return code < FIRST_SPACED_LETTER or code > LAST_SPACED_LETTER or is_punctuation(code)
end

--- Returns whether a path can end before `index`: at punctuation, or where a script without spaces follows ASCII.
---@param token string
---@param index integer
---@return boolean
local function is_path_end(token, index)
  if token:byte(index) < 0x80 then
    return token:find("^[,;:!?()%[%]{}<>\"'*]", index) ~= nil
      or token:find("^#L?%d", index) ~= nil
      or (token:find("^%.", index) ~= nil and not token:find("^%.+[%w/_]", index))
  elseif not utf8.len(token, index, index) then
    return false
  end
  local code = utf8.codepoint(token, index)
  return is_punctuation(code) or (code > LAST_SPACED_LETTER and token:find("^%w", index - 1) ~= nil)
end

--- Returns the paths that can be meant by the start of `source`, longest first, each with the index that follows it.
---@param source string
---@return { name: string, next_index: integer }[]
local function list_candidates(source)
  -- The replacement has the length of an escaped quote, so that indexes still apply to `source`.
  local next_index = source:gsub('\\"', "__"):match '^"[^"\n\0]+()' or source:match "^'[^'\n\0]+()"
  if next_index then
    return { { name = (source:sub(2, next_index - 1):gsub('\\"', '"')), next_index = next_index + 1 } }
  end
  local token = source:sub(1, source:gsub("\\ ", "__"):match "^[^%s\0]*()" - 1)
  local candidates = {}
  for index = 2, #token + 1 do
    if index > #token or (#candidates < MAX_PATH_CANDIDATES and is_path_end(token, index)) then
      table.insert(candidates, 1, { name = (token:sub(1, index - 1):gsub("\\ ", " ")), next_index = index })
    end
  end
  return candidates
end

--- Parses the text after an `@`. Returns nil if it does not start with a path that exists.
---@param source string
---@param cwd string
---@return panto.Mention? mention
---@return integer length
local function parse_mention(source, cwd)
  for _, candidate in ipairs(list_candidates(source)) do
    local path = paths.absolute(candidate.name, cwd)
    if fs.kind(path) then
      local first, suffix = source:match("^[:#]L?(%d+)(.*)", candidate.next_index)
      local last = suffix and suffix:gsub("^–", "-"):match "^%-L?(%d+)"
      local mention = { name = candidate.name, path = path }
      if first then
        mention.first_line = tonumber(first)
        mention.last_line = tonumber(last or first)
      end
      return mention, candidate.next_index - 1
    end
  end
  return nil, 0
end

--- Returns an iterator over the mentions in `source` whose paths exist.
---@param source string
---@param cwd string
---@return fun(): panto.Mention?
function M.iterate_mentions(source, cwd)
  local offset = 1
  return function()
    while true do
      local index = source:find("@", offset, true)
      if not index then
        return nil
      end
      offset = index + 1
      if is_mention_start(source, index) then
        local mention, length = parse_mention(source:sub(offset, offset + MAX_PATH_BYTES), cwd)
        offset = offset + length
        if mention then
          return mention
        end
      end
    end
  end
end

--- Returns the mention of `path`, which has no line break.
---@param path string
---@return string
function M.format_mention(path)
  if path:find "[%s\"']" then
    return ('@"%s"'):format((path:gsub('"', '\\"')))
  end
  return "@" .. path
end

return M
