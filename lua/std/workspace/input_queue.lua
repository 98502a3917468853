--- The input that waits in a Conversation. The agent's unconsumed steering prompts precede it.
local message = require "std.services.message"
local tables = require "std.util.tables"

---@class panto.InputQueue
---@field steering_prompts (string|panto.Block[])[] The same table as `agent.queue`, once there is an agent.
---@field private inputs panto.Input[]
local InputQueue = {}
InputQueue.__index = InputQueue

---@return panto.InputQueue
function InputQueue.new()
  return setmetatable({ steering_prompts = {}, inputs = {} }, InputQueue)
end

---@param prompt string|panto.Block[]
---@return string
local function get_prompt_text(prompt)
  return message.words { role = "user", content = message.to_blocks(prompt) }
end

---@param input panto.Input
function InputQueue:append_input(input)
  table.insert(self.inputs, input)
end

---@param inputs panto.Input[]
function InputQueue:prepend_inputs(inputs)
  self.inputs = tables.concat_lists(inputs, self.inputs)
end

--- Removes and returns the next input. A prompt that was meant to steer a turn which has ended starts the next turn.
---@return panto.Input?
function InputQueue:remove_first()
  if self.steering_prompts[1] then
    return { blocks = message.to_blocks(table.remove(self.steering_prompts, 1)) }
  end
  return table.remove(self.inputs, 1)
end

--- Removes the last input and returns its text, or nil if there is none.
---@return string? text
function InputQueue:remove_last()
  local input = self.inputs[#self.inputs]
  if input and not input.is_startup then
    table.remove(self.inputs)
    return input.text or get_prompt_text(input.blocks)
  elseif self.steering_prompts[1] then
    return get_prompt_text(table.remove(self.steering_prompts))
  end
  return nil
end

---@return string[] texts In the order that they will run.
function InputQueue:list_texts()
  local texts = tables.map(self.steering_prompts, get_prompt_text)
  for _, input in ipairs(self.inputs) do
    if not input.is_startup then
      table.insert(texts, input.text or get_prompt_text(input.blocks))
    end
  end
  return texts
end

return InputQueue
