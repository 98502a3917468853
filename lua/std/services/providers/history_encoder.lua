--- Normalizes a conversation for the model that will read it, and caches its encoding.
---
--- The unit is a round: a reply with the tool results and user messages that follow it. The encoding of a round
--- depends only on earlier messages, so a request encodes only the rounds that are new or have changed.
local identifiers = require "std.services.providers.identifiers"
local json = require "std.json"
local message = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"

local EMPTY_OUTPUT <const> = { { type = "text", text = "(no output)" } }
local OMITTED_IMAGE <const> = { type = "text", text = "[An image was omitted, because the server rejected it.]" }
local MISSING_RESULT <const> = { { type = "text", text = "The call was interrupted and has no result." } }

---@class panto.RoundResult
---@field id string
---@field content panto.Block[] Never empty.
---@field is_error? boolean

--- A round that every API accepts: it has no blank text, one result for each call, and valid ids and names.
---@class panto.Round
---@field reply panto.Block[] May be empty. A block has `wire` only if the target's model generated it.
---@field wire? table The `wire` field of the reply.
---@field results panto.RoundResult[] In the order of the calls.
---@field prompts panto.Block[][] The content of each user message.

---@class panto.EncodedRound
---@field first_index integer The index of its first message.
---@field last_index integer
---@field fragment_count integer The number of fragments up to its end.
---@field call_ids string[]
---@field has_images boolean This round or an earlier one contains an image.

---@class panto.HistoryEncoder
---@field private messages panto.Message[] The messages that have been encoded.
---@field private source_list? panto.Message[] The list that they came from.
---@field private rounds panto.EncodedRound[]
---@field private fragments string[]
---@field private used_ids table<string, true>
---@field private stale_before integer
---@field private rejected_images table<panto.Block, true>
local HistoryEncoder = {}
HistoryEncoder.__index = HistoryEncoder

---@return panto.HistoryEncoder
function HistoryEncoder.new()
  return setmetatable(
    { messages = {}, rounds = {}, fragments = {}, used_ids = {}, stale_before = 1, rejected_images = {} },
    HistoryEncoder
  )
end

---@param block panto.Block
---@return boolean
local function has_content(block)
  if block.type == "text" then
    return not text.is_blank(block.text or "")
  end
  return block.type == "image"
end

--- Returns whether `source` is a reply that is sent. The messages around any other reply belong to the same round.
---@param source panto.Message
---@return boolean
local function starts_round(source)
  if source.role ~= "assistant" or message.is_partial(source) then
    return false
  end
  for _, block in ipairs(message.to_blocks(source.content)) do
    if block.type == "tool_call" or has_content(block) or (block.wire and block.wire.server_block) then
      return true
    end
  end
  return false
end

--- Returns the arguments of a call if they are a JSON object, and otherwise "{}". Truncated or malformed arguments
--- would make the server reject every later request.
---@param block panto.Block
---@return string
local function sanitize_arguments(block)
  local arguments = block.arguments or ""
  return json.is_object(json.decode(arguments)) and arguments or "{}"
end

--- Sets the reply of `round`, and adds a placeholder result for each of its calls.
---@private
---@param target panto.Target
---@param reply panto.Message
---@param message_index integer
---@param round panto.Round
---@return table<string, panto.RoundResult[]> pending_results The placeholders, by the original id of their call.
function HistoryEncoder:normalize_reply(target, reply, message_index, round)
  local model = target.model
  local is_own_reply = reply.provider == model.provider.name and reply.model == model.id and reply.style == model.style
  local keeps_wire = is_own_reply and message_index >= self.stale_before
  local pending_results = {}
  local blocks = round.reply
  for block_index, block in ipairs(message.to_blocks(reply.content)) do
    local wire = keeps_wire and block.wire or nil
    if block.type == "tool_call" then
      local original_id = block.id or ""
      local salt = message_index .. " " .. block_index
      local id = identifiers.encode_call_id(original_id, target, is_own_reply, self.used_ids, salt)
      local result = { id = id, content = MISSING_RESULT, is_error = true }
      self.used_ids[id] = true
      round.results[#round.results + 1] = result
      pending_results[original_id] = pending_results[original_id] or {}
      table.insert(pending_results[original_id], result)
      local name = identifiers.encode_tool_name(block.name or "")
      blocks[#blocks + 1] =
        { type = "tool_call", id = id, name = name, arguments = sanitize_arguments(block), wire = wire }
    elseif block.type == "thinking" and wire then
      blocks[#blocks + 1] = { type = "thinking", text = block.text, wire = wire }
    elseif block.type == "text" and has_content(block) then
      blocks[#blocks + 1] = { type = "text", text = block.text, wire = wire }
    end
  end
  -- Servers reject reasoning that is not followed by text or a call. A paused reply ends with a server tool's block.
  while blocks[1] and blocks[#blocks].type == "thinking" and not blocks[#blocks].wire.server_block do
    blocks[#blocks] = nil
  end
  if keeps_wire then
    round.wire = reply.wire
  end
  return pending_results
end

--- Returns the blocks of a user or tool message, without blank text and with a note for each rejected image.
---@private
---@param input_message panto.Message
---@return panto.Block[] blocks
---@return boolean has_images
function HistoryEncoder:normalize_content(input_message)
  local blocks = {}
  local has_images = false
  for _, block in ipairs(message.to_blocks(input_message.content)) do
    if self.rejected_images[block] then
      blocks[#blocks + 1] = OMITTED_IMAGE
    elseif has_content(block) then
      blocks[#blocks + 1] = block
      has_images = has_images or block.type == "image"
    end
  end
  return blocks, has_images
end

--- Adds a user message or a tool result to `round`. A result that matches no call is dropped.
---@param round panto.Round
---@param input_message panto.Message
---@param content panto.Block[]
---@param pending_results table<string, panto.RoundResult[]>
local function add_input(round, input_message, content, pending_results)
  if input_message.role == "tool" then
    local result = table.remove(pending_results[input_message.call_id] or {}, 1)
    if result then
      result.content = content[1] and content or EMPTY_OUTPUT
      result.is_error = input_message.is_error or nil
    end
  elseif input_message.role == "user" and content[1] then
    round.prompts[#round.prompts + 1] = content
  end
end

---@private
---@param target panto.Target
---@param messages panto.Message[]
---@param first_index integer
---@param last_index integer
function HistoryEncoder:encode_round(target, messages, first_index, last_index)
  local round = { reply = {}, results = {}, prompts = {} }
  local has_images = self:has_images()
  local pending_results = {}
  for index = first_index, last_index do
    local current_message = messages[index]
    if current_message.role ~= "assistant" then
      local content, content_has_images = self:normalize_content(current_message)
      add_input(round, current_message, content, pending_results)
      has_images = has_images or content_has_images
    elseif starts_round(current_message) then
      pending_results = self:normalize_reply(target, current_message, index, round)
    end
    self.messages[index] = current_message
  end
  if round.prompts[2] and target.quirks.alternates_roles then
    round.prompts = { tables.concat_lists(table.unpack(round.prompts)) }
  end

  local fragments = self.fragments
  for _, item in ipairs(target.writer.build_items(target, round)) do
    fragments[#fragments + 1] = ","
    fragments[#fragments + 1] = json.encode(item)
  end
  self.rounds[#self.rounds + 1] = {
    first_index = first_index,
    last_index = last_index,
    fragment_count = #fragments,
    has_images = has_images,
    call_ids = tables.map(round.results, function(result)
      return result.id
    end),
  }
end

--- Discards the rounds that contain the message at `message_index` or a later one.
---@param message_index integer
function HistoryEncoder:invalidate_rounds(message_index)
  local rounds = self.rounds
  while rounds[1] and rounds[#rounds].last_index >= message_index do
    local round = table.remove(rounds)
    for _, id in ipairs(round.call_ids) do
      self.used_ids[id] = nil
    end
    for index = round.last_index, round.first_index, -1 do
      self.messages[index] = nil
    end
    local retained_count = rounds[1] and rounds[#rounds].fragment_count or 0
    for index = round.fragment_count, retained_count + 1, -1 do
      self.fragments[index] = nil
    end
  end
end

--- Returns the index of the first message whose reasoning may be sent back.
---@param target panto.Target
---@param request panto.Request
---@return integer
local function find_stale_boundary(target, request)
  local messages = request.messages
  if request.without_reasoning then
    return #messages + 1
  end
  local stale_before = target.writer.is_reasoning_bound(target.model) and request.stale_before or 1
  for index = #messages, stale_before + 1, -1 do
    local wire = messages[index].wire
    if wire and wire.voids_earlier_reasoning then
      return index
    end
  end
  return stale_before
end

--- Returns the items of the conversation as JSON fragments, each preceded by a "," fragment. The list is valid until
--- the next call.
---@param target panto.Target
---@param request panto.Request
---@return string[]
function HistoryEncoder:encode_messages(target, request)
  local messages = request.messages
  local encoded_messages = self.messages
  local changed_index = messages == self.source_list and #encoded_messages + 1 or 1
  self.source_list = messages
  while encoded_messages[changed_index] and encoded_messages[changed_index] == messages[changed_index] do
    changed_index = changed_index + 1
  end
  local extends_previous_round = messages[changed_index] and not starts_round(messages[changed_index])
  self:invalidate_rounds(extends_previous_round and changed_index - 1 or changed_index)
  local stale_before = find_stale_boundary(target, request)
  if stale_before ~= self.stale_before then
    self:invalidate_rounds(math.min(stale_before, self.stale_before))
    self.stale_before = stale_before
  end

  local first_index = #encoded_messages + 1
  for last_index = first_index, #messages do
    if last_index == #messages or starts_round(messages[last_index + 1]) then
      self:encode_round(target, messages, first_index, last_index)
      first_index = last_index + 1
    end
  end
  return self.fragments
end

---@return boolean
function HistoryEncoder:has_images()
  return self.rounds[1] ~= nil and self.rounds[#self.rounds].has_images
end

--- Returns the data of the images at `paths`, which are like "messages.4.content.0" in a request in the Messages style.
---@param paths string[]
---@return table<string, true>? image_data Nil if no path names an image.
function HistoryEncoder:find_images(paths)
  local image_data = {}
  for _, path in ipairs(paths) do
    local item_index, inner_path = path:match "^messages%.(%d+)(.*)"
    local fragment = item_index and self.fragments[2 * tonumber(item_index) + 2]
    local node = fragment and json.decode(fragment)
    for block_index in (inner_path or ""):gmatch "content%.(%d+)" do
      node = node and type(node.content) == "table" and node.content[tonumber(block_index) + 1]
    end
    if node and node.type == "image" then
      image_data[node.source.data] = true
    end
  end
  return next(image_data) and image_data
end

--- Replaces images encoded so far with a note, because a rejected image would fail every later request.
---@param image_data? table<string, true> The images to replace; all of them by default.
function HistoryEncoder:omit_images(image_data)
  for _, encoded_message in ipairs(self.messages) do
    for _, block in ipairs(message.to_blocks(encoded_message.content)) do
      if block.type == "image" and (not image_data or image_data[block.data]) then
        self.rejected_images[block] = true
      end
    end
  end
  self:invalidate_rounds(1)
end

return HistoryEncoder
