--- The provider-independent types of a conversation. Sessions store them unchanged. A message is immutable once it is
--- in a conversation, so its encodings can be cached.
---@class std.message
local M = {}

---@class panto.Block
---@field type "text"|"image"|"thinking"|"tool_call"
---@field text? string Of `text` and `thinking`.
---@field media_type? string Of `image`.
---@field data? string Of `image`: base64.
---@field id? string Of `tool_call`.
---@field name? string Of `tool_call`: the declared name, or what the model wrote if no tool has it.
---@field arguments? string Of `tool_call`: JSON as the model wrote it, which may be malformed.
---@field cut? boolean Of `tool_call`: the response was truncated inside the arguments, so the call must not run.
---@field attached? string Of a file that the user mentioned: its label in the transcript.
---@field file? { path: string, version: panto.FileVersion } Of an attached file, until its prompt is recorded.
---@field typed? string Of the first block of a prompt that a command created: the command line that the user typed.
---@field wire? table Data to send back to the model that wrote the block, such as a signature or an item id.

--- `input` is the uncached part, and `output` includes reasoning, so the four add up to the context.
---@class panto.Usage
---@field input integer
---@field cache_read integer
---@field cache_write integer
---@field output integer

--- After `error` and `aborted` the content is incomplete; it is displayed but never sent.
---@alias panto.Stop "end"|"tool_use"|"length"|"refusal"|"pause"|"error"|"aborted"

---@class panto.Message
---@field role "user"|"assistant"|"tool"
---@field content panto.Block[]
---@field provider? string Of `assistant`.
---@field model? string Of `assistant`: the wire model.
---@field style? string Of `assistant`.
---@field stop? panto.Stop Of `assistant`.
---@field usage? panto.Usage Of `assistant`.
---@field cost? number Of `assistant`: US dollars, if the prices are known.
---@field wire? table Of `assistant`: data to send back to its model that belongs to no single block.
---@field error? string Of `assistant`: why it stopped with `error`.
---@field call_id? string Of `tool`.
---@field name? string Of `tool`: the declared name.
---@field is_error? boolean Of `tool`.
---@field details? table For views, never sent to the model.
---@field summary? boolean Of `user`: it summarizes the messages that compaction replaced.
---@field notice? boolean Of `user`: a hook wrote it for the model, so it is not a prompt.

M.USAGE_KINDS = { "input", "cache_read", "cache_write", "output" }

--- Wraps a string in a text block, and returns a list of blocks unchanged.
---@param content string|panto.Block[]
---@return panto.Block[]
function M.to_blocks(content)
  return type(content) == "string" and { { type = "text", text = content } } or content --[[@as panto.Block[] ]]
end

--- Returns the blocks of `message` that have the type `block_type`.
---@param message panto.Message
---@param block_type string
---@return panto.Block[]
function M.select(message, block_type)
  local blocks = {}
  for _, block in ipairs(message.content) do
    if block.type == block_type then
      blocks[#blocks + 1] = block
    end
  end
  return blocks
end

--- Returns the concatenated text blocks of `message`.
---@param message panto.Message
---@return string
function M.text(message)
  local texts = {}
  for index, block in ipairs(M.select(message, "text")) do
    texts[index] = block.text
  end
  if #texts == 1 then
    return texts[1]
  end
  return table.concat(texts, message.role == "assistant" and "" or "\n")
end

--- Returns the text that the user typed for `message`, without attachments. A command is returned as `!command` or `/command`.
---@param message panto.Message
---@return string
function M.words(message)
  if message.details and message.details.command then
    return "!" .. tostring(message.details.command)
  elseif message.content[1] and message.content[1].typed then
    return tostring(message.content[1].typed)
  end
  local typed_blocks = {}
  for _, block in ipairs(message.content) do
    if not block.attached then
      typed_blocks[#typed_blocks + 1] = block
    end
  end
  return M.text { role = message.role, content = typed_blocks }
end

--- Returns whether an assistant message is incomplete.
---@param message panto.Message
---@return boolean
function M.is_partial(message)
  return message.stop == "error" or message.stop == "aborted"
end

--- Returns the sum of two usages, either of which may be nil.
---@param left? panto.Usage
---@param right? panto.Usage
---@return panto.Usage
function M.add_usage(left, right)
  local left_counts = left or {}
  local right_counts = right or {}
  local sum = {}
  for _, kind in ipairs(M.USAGE_KINDS) do
    sum[kind] = (left_counts[kind] or 0) + (right_counts[kind] or 0)
  end
  return sum
end

--- Returns the name of a tool in model requests: `std.shell` is `shell`, `acme.greet` is `acme__greet`.
---@param name string
---@return string
function M.to_wire_name(name)
  return (name:gsub("^std%.", ""):gsub("%.", "__"):gsub("[^A-Za-z0-9_-]", "_"))
end

return M
