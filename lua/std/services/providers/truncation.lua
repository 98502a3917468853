--- Detects a server that drops part of a prompt without an error, as Ollama does, from the token count that it reports.
local message = require "std.services.message"

local M = {}

-- A word of up to 12 letters or digits. Tokenizers split at whitespace and punctuation, so it is at least one token.
local WORD_PATTERN <const> = "%w" .. ("%w?"):rep(11)
-- Allows for contractions, and for the parts of a tool's schema that a template omits.
local MIN_TOKENS_PER_WORD <const> = 0.85

--- What is known of the earlier requests to one target.
---@class panto.TruncationState
---@field word_counts table<panto.Message, integer>
---@field has_thinking? boolean Templates drop earlier reasoning, so the prompt may become shorter.
---@field previous? { token_count: integer, messages: panto.Message[], preamble: panto.Preamble? }

---@param source string
---@return integer
local function count_words(source)
  return (select(2, source:gsub(WORD_PATTERN, "")))
end

---@param state panto.TruncationState
---@param source panto.Message
---@return integer
local function count_message_words(state, source)
  local word_count = 0
  for _, block in ipairs(message.is_partial(source) and {} or message.to_blocks(source.content)) do
    if block.type == "thinking" then
      state.has_thinking = true
    elseif not block.cut then
      word_count = word_count + count_words(block.text or block.arguments or "")
    end
  end
  return word_count
end

---@param state panto.TruncationState
---@param request panto.Request
---@return integer
local function count_request_words(state, request)
  local word_count = count_words(table.concat(request.system, " "))
  for _, tool in ipairs(request.tools) do
    word_count = word_count + count_words(tool.description or "")
  end
  for _, source in ipairs(request.messages) do
    state.word_counts[source] = state.word_counts[source] or count_message_words(state, source)
    word_count = word_count + state.word_counts[source]
  end
  return word_count
end

--- Returns whether the server, which counted `token_count` input tokens, cannot have read all of `request`.
---@param request panto.Request
---@param token_count integer
---@return boolean
function M.is_truncated(request, token_count)
  local target = assert(request.cache.target)
  target.truncation = target.truncation or { word_counts = setmetatable({}, { __mode = "k" }) }
  local state = assert(target.truncation)
  local previous = state.previous
  state.previous = { token_count = token_count, messages = request.messages, preamble = target.preamble }
  if token_count < count_request_words(state, request) * MIN_TOKENS_PER_WORD then
    return true
  elseif not previous or not target.quirks.drops_messages or state.has_thinking then
    return false
  end
  local has_only_grown = previous.messages == request.messages and previous.preamble == target.preamble
  return has_only_grown and token_count < previous.token_count
end

return M
