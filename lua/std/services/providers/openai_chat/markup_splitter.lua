--- Separates the reasoning and the tool calls that a server leaves in the text of a streamed reply.
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"

local inline_calls = lazy_require "std.services.providers.openai_chat.inline_calls"

local THINK_START <const> = "<think>"
local THINK_END <const> = "</think>"
local MARKERS <const> = { THINK_START, THINK_END, "<tool_call>", "<function=", "[TOOL_CALLS]", "{" }
local MIN_FENCE_LENGTH <const> = 3

---@class panto.MarkupSplitter
---@field private builder panto.ResponseBuilder
---@field private pending string The end of the input, which may be the start of a marker.
---@field private has_text boolean The answer has a character other than whitespace.
---@field private is_line_start boolean
---@field private is_thinking? boolean
---@field private has_thought? boolean
---@field private code_delimiter? string The backticks or tildes that opened the current code span or fence.
---@field private call_chunks? string[] The text since the first call marker. It is buffered until the reply ends.
local MarkupSplitter = {}
MarkupSplitter.__index = MarkupSplitter

---@param builder panto.ResponseBuilder
---@param has_text boolean Text other than whitespace has already been appended to `builder`.
---@param is_line_start boolean That text ends with a line break.
---@return panto.MarkupSplitter
function MarkupSplitter.new(builder, has_text, is_line_start)
  local state = { builder = builder, pending = "", has_text = has_text, is_line_start = is_line_start }
  return setmetatable(state, MarkupSplitter)
end

---@private
---@param content string
function MarkupSplitter:write_content(content)
  if self.has_thought and not (self.is_thinking or self.has_text) then
    content = content:match "^%s*(.*)"
  end
  if content == "" then
    return
  end
  self.builder:append_delta(self.builder:ensure_last_part(self.is_thinking and "thinking" or "text"), content)
  if not self.is_thinking then
    self.has_text = self.has_text or not text.is_blank(content)
    self.is_line_start = content:sub(-1) == "\n"
    if self.code_delimiter and #self.code_delimiter < MIN_FENCE_LENGTH and content:find("\n", 1, true) then
      self.code_delimiter = nil
    end
  end
end

--- Returns whether `marker` has its special meaning at the current offset.
---@private
---@param marker string
---@return boolean
function MarkupSplitter:is_marker_active(marker)
  if self.is_thinking then
    return marker == THINK_END
  elseif self.code_delimiter then
    return false
  elseif marker == THINK_START then
    return not self.has_text
  elseif marker == THINK_END then
    return self.is_line_start and not self.has_thought
  end
  return self.builder.inline_tools ~= nil and not (marker == "{" and self.has_text)
end

--- Handles a run of backticks or tildes, and returns the offset after it.
---@private
---@param buffer string
---@param offset integer
---@return integer
function MarkupSplitter:read_delimiter(buffer, offset)
  local delimiter = buffer:match("^`+", offset) or buffer:match("^~+", offset)
  local next_offset = offset + #delimiter
  if next_offset > #buffer and #delimiter < 100 then
    self.pending = delimiter
    return next_offset
  elseif self.code_delimiter and text.starts_with(delimiter, self.code_delimiter) then
    self.code_delimiter = nil
  elseif not self.code_delimiter and (delimiter:find "^`" or #delimiter >= MIN_FENCE_LENGTH) then
    self.code_delimiter = delimiter
  end
  self:write_content(delimiter)
  return next_offset
end

--- Handles the character at `offset`, which may start a marker, and returns the offset of the remaining input.
---@private
---@param buffer string
---@param offset integer
---@return integer
function MarkupSplitter:read_marker(buffer, offset)
  for _, marker in ipairs(MARKERS) do
    local candidate = buffer:sub(offset, offset + #marker - 1)
    if text.starts_with(marker, candidate) and self:is_marker_active(marker) then
      if candidate ~= marker then
        self.pending = candidate
      elseif marker == THINK_START or marker == THINK_END then
        if marker == THINK_END and not self.is_thinking then
          -- Some templates end the prompt with the opening tag, so the reply has only the closing one.
          self.builder:convert_text_to_thinking()
          self.has_text = false
        end
        self.is_thinking = marker == THINK_START
        self.has_thought = true
      else
        self.call_chunks = {}
        self:append_content(buffer:sub(offset))
        return #buffer + 1
      end
      return offset + #candidate
    end
  end
  self:write_content(buffer:sub(offset, offset))
  return offset + 1
end

--- Reads the next delta of the reply's text.
---@param content string
function MarkupSplitter:append_content(content)
  if self.call_chunks then
    table.insert(self.call_chunks, content)
    self.builder.size = self.builder.size + #content
    return
  end
  local buffer = self.pending .. content
  self.pending = ""
  local offset = 1
  while offset <= #buffer do
    local special_offset = buffer:find(self.is_thinking and "<" or "[<[{`~]", offset)
    self:write_content(buffer:sub(offset, (special_offset or 0) - 1))
    if not special_offset then
      return
    elseif buffer:find("^[`~]", special_offset) then
      offset = self:read_delimiter(buffer, special_offset)
    else
      offset = self:read_marker(buffer, special_offset)
    end
  end
end

--- Appends the buffered input to the reply: as tool calls if `allows_calls` and it is nothing else, or else as text.
---@param allows_calls boolean
function MarkupSplitter:flush_content(allows_calls)
  local builder = self.builder
  local source = self.call_chunks and table.concat(self.call_chunks) or self.pending
  local calls, is_malformed
  if allows_calls and self.call_chunks then
    calls, is_malformed = inline_calls.parse_calls(source, assert(builder.inline_tools))
  end
  self.call_chunks = nil
  self.pending = ""
  if is_malformed then
    builder:set_error { message = "the model wrote a malformed tool call in the text of its reply" }
  end
  if not calls then
    self:write_content(source)
    return
  end
  for _, call in ipairs(calls) do
    local part = builder:add_part "tool_call"
    part.name = call.name
    builder:append_delta(part, call.arguments)
  end
end

return MarkupSplitter
