--- Masks text that arrives in chunks, by buffering whatever the next chunk could turn into a secret.
local M = {}

-- A line or a private key that is longer than this is emitted in parts.
local MAX_PENDING_BYTES <const> = 256 << 10
local OVERLAP_BYTES <const> = 16 << 10
local MAX_CONTEXT_BYTES <const> = 128

---@class panto.MaskingStream
---@field private masker panto.Masker
---@field private context string The end of what was emitted of the current line.
---@field private pending string
local Stream = {}
Stream.__index = Stream

--- Returns the offset of the last line break at or before `offset`, or 0.
---@param text string
---@param offset integer
---@return integer
local function find_previous_line_break(text, offset)
  local window_bytes = 256
  while offset > 0 do
    local window_start = math.max(offset - window_bytes, 0)
    local window = text:sub(window_start + 1, offset)
    if window:find("\n", 1, true) or window:find("\r", 1, true) then
      return window_start + window:match "^.*()[\r\n]"
    end
    offset = window_start
    window_bytes = window_bytes * 8
  end
  return 0
end

--- Returns the masked text up to `cut_offset`, and buffers the rest.
---@private
---@param text string Starts with the context.
---@param spans panto.SecretSpan[]
---@param cut_offset integer
---@return string
function Stream:emit_text(text, spans, cut_offset)
  local start_offset = #self.context + 1
  for index = #spans, 1, -1 do
    if spans[index].first <= cut_offset and cut_offset < spans[index].last then
      cut_offset = spans[index].first > start_offset and spans[index].first - 1 or spans[index].last
    end
  end
  cut_offset = math.max(cut_offset, start_offset - 1)
  local emitted_tail = text:sub(math.max(cut_offset - MAX_CONTEXT_BYTES, 0) + 1, cut_offset)
  self.context = emitted_tail:sub(find_previous_line_break(emitted_tail, #emitted_tail) + 1)
  self.pending = text:sub(cut_offset + 1)
  return self.masker.replace_spans(text, spans, start_offset, cut_offset)
end

--- Adds `chunk`, and returns the masked text of the lines that are complete.
---@param chunk string
---@return string
function Stream:push(chunk)
  local has_line_break = chunk:find("\n", 1, true) or chunk:find("\r", 1, true)
  if not has_line_break and #self.pending + #chunk <= MAX_PENDING_BYTES then
    self.pending = self.pending .. chunk
    return ""
  end
  local text = self.context .. self.pending .. chunk
  local spans, open_key_offset = self.masker:find_spans(text)
  local cut_offset = has_line_break and find_previous_line_break(text, open_key_offset or #text) or 0
  if #text - cut_offset > MAX_PENDING_BYTES then
    cut_offset = #text - OVERLAP_BYTES
  end
  return self:emit_text(text, spans, cut_offset)
end

--- Returns the buffered part of an incomplete line, except for what could be the start of a secret. For live output.
---@return string
function Stream:flush()
  if self.pending == "" then
    return ""
  end
  local text = self.context .. self.pending
  local spans, open_key_offset = self.masker:find_spans(text)
  if open_key_offset then
    return ""
  end
  return self:emit_text(text, spans, self.masker:find_incomplete_secret(text) - 1)
end

--- Returns the masked text of everything that is still buffered.
---@return string
function Stream:finish()
  local text = self.context .. self.pending
  return self:emit_text(text, (self.masker:find_spans(text)), #text)
end

---@param masker panto.Masker
---@return panto.MaskingStream
function M.new(masker)
  return setmetatable({ masker = masker, context = "", pending = "" }, Stream)
end

return M
