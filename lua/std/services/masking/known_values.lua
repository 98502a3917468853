--- The secret values that were learned from the environment and from files, and a search for them.
local names = require "std.services.masking.names"
local regex = require "panto.kernel.regex"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local values = require "std.services.masking.values"

local M = {}

-- Live output is not delayed for so short a match with the start of a value, since any text has those.
local MAX_REVEALED_BYTES <const> = 2

--- A value that could also be ordinary text is searched for together with the text around it, such as its name.
---@class panto.KnownValue
---@field prefix_length integer Bytes at the start of the literal that are context.
---@field suffix_length integer
---@field is_whole_word boolean

---@class panto.KnownValues
---@field private by_literal table<string, panto.KnownValue>
---@field private literal_set? panto.kernel.LiteralSet Nil after a change, and while there are no values.
---@field private remembered_count integer
local KnownValues = {}
KnownValues.__index = KnownValues

--- Registers `value` where it stands between `prefix` and `suffix`.
---@param value string
---@param prefix? string
---@param suffix? string
function KnownValues:add(value, prefix, suffix)
  prefix = prefix or ""
  suffix = suffix or ""
  local literal = prefix .. value .. suffix
  if not self.by_literal[literal] then
    local is_whole_word = literal ~= value or secrets.is_word_like(value) or not value:find "%D"
    self.by_literal[literal] = { prefix_length = #prefix, suffix_length = #suffix, is_whole_word = is_whole_word }
    self.literal_set = nil
  end
end

--- Registers a secret: everywhere if it is distinctive, and otherwise only between `prefix` and `suffix`.
---@param value string
---@param prefix string
---@param suffix? string
function KnownValues:add_secret(value, prefix, suffix)
  if value:find "[\r\n]" then
    for line in value:gmatch "[^\r\n]+" do
      if values.is_random(line) then
        self:add(line:match "^%s*(.*)")
      end
    end
  elseif values.is_distinctive(value) then
    self:add(value)
  else
    self:add(value, prefix, suffix)
  end
end

--- Registers the passwords of the URLs in `text`, and the tokens that stand in place of a user name.
---@param text string
function KnownValues:add_url_credentials(text)
  for user_info in text:gmatch "://([^%s/\"']+)@" do
    local user, password = user_info:match "^([^:]*):(.+)$"
    if password and values.is_literal(password) then
      self:add_secret(password, ("://%s:"):format(user), "@")
    end
    if values.is_random(user or user_info) then
      self:add(user or user_info)
    end
  end
end

--- Registers `value` if `name` and the value's shape make it a secret.
---@param name string
---@param value string
---@param prefix string The text from the start of the name to the start of the value.
function KnownValues:add_setting(name, value, prefix)
  local kind = names.classify_name(name)
  if kind and values.is_secret(kind, value) then
    self:add_secret(value, prefix)
    local credentials = value:match "^Bearer (%S+)$" or value:match "^Basic (%S+)$"
    if credentials and values.is_distinctive(credentials) then
      self:add(credentials)
    end
  end
end

---@param environment table<string, string>
function KnownValues:add_environment(environment)
  for name, value in pairs(environment) do
    self:add_setting(name, value, name .. "=")
    self:add_setting(name, value, name .. '="')
    self:add_url_credentials(value)
  end
end

---@private
---@return panto.kernel.LiteralSet?
function KnownValues:get_literal_set()
  local remembered = secrets.list_remembered()
  if #remembered ~= self.remembered_count then
    self.remembered_count = #remembered
    for _, secret in ipairs(remembered) do
      self:add(secret)
    end
  end
  if not self.literal_set and next(self.by_literal) then
    local literals = tables.list_keys(self.by_literal)
    -- Longest first, so that a value which starts with another is masked completely.
    table.sort(literals, function(left, right)
      return #left > #right
    end)
    self.literal_set = regex.create_literal_set(literals)
  end
  return self.literal_set
end

--- Appends the occurrences of known values in `text` to `spans`.
---@param text string
---@param spans panto.SecretSpan[]
function KnownValues:add_spans(text, spans)
  local literal_set = self:get_literal_set()
  if not literal_set then
    return
  end
  local first, last = literal_set:find(text)
  while first do
    local known_value = self.by_literal[text:sub(first, last)]
    local next_offset = first + 1
    if not known_value.is_whole_word or secrets.is_whole_word(text, first, last) then
      spans[#spans + 1] = { first = first + known_value.prefix_length, last = last - known_value.suffix_length }
      next_offset = last + 1
    end
    first, last = literal_set:find(text, next_offset)
  end
end

--- Returns the offset from which `text` ends with the start of a known value, which more input could complete.
---@param text string
---@return integer offset Past the end of `text` if it does not.
function KnownValues:find_incomplete_value(text)
  self:get_literal_set()
  local min_offset = #text + 1
  for literal in pairs(self.by_literal) do
    local tail = text:sub(-#literal)
    local offset = tail:find(literal:sub(1, 1), 1, true)
    while offset and #tail - offset >= MAX_REVEALED_BYTES do
      if tail:sub(offset) == literal:sub(1, #tail - offset + 1) then
        min_offset = math.min(min_offset, #text - #tail + offset)
      end
      offset = tail:find(literal:sub(1, 1), offset + 1, true)
    end
  end
  return min_offset
end

---@return panto.KnownValues
function M.new()
  return setmetatable({ by_literal = {}, remembered_count = 0 }, KnownValues)
end

return M
