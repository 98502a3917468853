-- Reads a request in any wire style into common fields, and validates it as the real API does.
local json = require "std.json"
local text = require "std.util.text"

local M = {}

local function check_rule(condition, error_message, ...)
  if not condition then
    error(error_message:format(...), 0)
  end
end

local function check_token(token, max_length, description)
  check_rule(
    type(token) == "string" and #token <= max_length and token:find "^[%w_-]+$",
    "illegal %s: %s",
    description,
    token
  )
end

local RequestReader = {}
RequestReader.__index = RequestReader

-- Returns the text of a string or of a list of parts, and counts the images.
function RequestReader:extract_text(content)
  local texts = {}
  if type(content) == "string" then
    content = { { text = content } }
  end
  for _, part in ipairs(content or {}) do
    if part.text then
      check_rule(not text.is_blank(part.text), "text content must not be blank")
      texts[#texts + 1] = part.text
    elseif part.type:find "image" then
      self.request.images = self.request.images + 1
    end
  end
  return table.concat(texts, "\n")
end

function RequestReader:check_no_pending_calls()
  check_rule(not next(self.pending_ids), "the call %s has no result", next(self.pending_ids))
end

function RequestReader:add_message(role, content)
  self:check_no_pending_calls()
  check_rule(content and (type(content) == "string" or content[1]), "a %s message is empty", role)
  local message_text = self:extract_text(content)
  if role == "system" or role == "developer" then
    self.request.system = message_text
  elseif role == "user" or message_text ~= "" then
    table.insert(self.request[role .. "s"], message_text)
  end
end

function RequestReader:add_call(id, name, input, id_limit)
  check_token(id, id_limit, "call id")
  check_token(name, 64, "tool name")
  check_rule(not self.seen_ids[id], "the call id %s is used twice", id)
  check_rule(json.is_object(input), "the input of %s is not an object", id)
  self.seen_ids[id] = true
  self.pending_ids[id] = true
  table.insert(self.request.calls, { id = id, name = name, input = input })
end

function RequestReader:add_result(id, content, is_error)
  check_rule(self.pending_ids[id], "the result %s answers no call", id)
  self.pending_ids[id] = nil
  table.insert(self.request.results, { id = id, text = self:extract_text(content), is_error = is_error })
end

local function read_messages_body(reader, body)
  check_rule(math.type(body.max_tokens) == "integer", "max_tokens is required")
  check_rule(reader.request.headers["anthropic-version"], "anthropic-version is required")
  reader.request.system = reader:extract_text(body.system)
  for _, message in ipairs(body.messages) do
    local content = {}
    local calls = {}
    check_rule(message.content[1], "a %s message is empty", message.role)
    for _, block in ipairs(message.content) do
      if block.type == "tool_result" then
        check_rule(not content[1], "results must come first in their message")
        reader:add_result(block.tool_use_id, block.content, block.is_error)
      else
        check_rule(block.type ~= "thinking" or block.signature, "thinking needs its signature")
        table.insert(block.type == "tool_use" and calls or content, block)
      end
    end
    check_rule(not message.content[#message.content].type:find "thinking", "a message cannot end with thinking")
    reader:check_no_pending_calls()
    if content[1] then
      reader:add_message(message.role, content)
    end
    for _, call in ipairs(calls) do
      reader:add_call(call.id, call.name, call.input, 64)
    end
  end
end

local function read_chat_body(reader, body)
  for _, message in ipairs(body.messages) do
    if message.role == "tool" then
      check_rule(type(message.content) == "string", "a tool message holds only text")
      reader:add_result(message.tool_call_id, message.content)
    elseif not message.tool_calls or message.content and not (message.content == "" and message.reasoning_content) then
      reader:add_message(message.role, message.content)
    else
      reader:check_no_pending_calls()
    end
    for _, call in ipairs(message.tool_calls or {}) do
      reader:add_call(call.id, call["function"].name, json.decode(call["function"].arguments), 40)
    end
  end
end

local function read_responses_body(reader, body)
  check_rule((body.max_output_tokens or 16) >= 16, "max_output_tokens must be at least 16")
  reader.request.system = body.instructions or ""
  for index, item in ipairs(body.input) do
    if item.type == "function_call" then
      reader:add_call(item.call_id, item.name, json.decode(item.arguments), 64)
    elseif item.type == "custom_tool_call" then
      reader:add_call(item.call_id, item.name, { input = item.input }, 64)
    elseif item.type == "function_call_output" or item.type == "custom_tool_call_output" then
      reader:add_result(item.call_id, item.output)
    elseif item.type == "reasoning" then
      local next_item = body.input[index + 1] or {}
      local precedes_output = next_item.role == "assistant" or next_item.call_id ~= nil
      check_rule(precedes_output or next_item.type == "reasoning", "a reasoning item lacks the item that followed it")
    elseif item.role == "assistant" then
      table.insert(reader.request.assistants, reader:extract_text(item.content))
    elseif item.type ~= "web_search_call" then
      reader:add_message(item.role, item.content)
    end
  end
end

local BODY_READERS = {
  anthropic_messages = read_messages_body,
  openai_chat = read_chat_body,
  openai_responses = read_responses_body,
}

local function validate_request(request)
  local body = request.body
  check_rule(json.is_object(body), "the body is not a JSON object")
  check_rule(body.stream == true and type(body.model) == "string", "model and stream are required")
  check_rule(not body.tools or body.tools[1], "tools must not be empty")
  request.model = body.model
  for index, tool in ipairs(body.tools or {}) do
    tool = tool["function"] or tool
    if tostring(tool.type):find "^web_search" then
      tool = { name = "web_search", parameters = {} }
    end
    check_token(tool.name, 64, "tool name")
    check_rule(
      json.is_object(tool.parameters or tool.input_schema or tool.format),
      "the tool %s has no schema",
      tool.name
    )
    request.tools[index] = tool.name
  end
  local reader = setmetatable({ request = request, pending_ids = {}, seen_ids = {} }, RequestReader)
  BODY_READERS[request.style](reader, body)
  reader:check_no_pending_calls()
  check_rule(request.users[1], "there is no user message")
  request.prompt = request.users[#request.users]
end

-- Adds the common fields to `request`. Returns the reason that a real server would reject it, or nil.
function M.parse_request(request)
  request.body = json.decode(request.raw, true)
  request.system = ""
  request.images = 0
  for _, field in ipairs { "tools", "users", "assistants", "calls", "results" } do
    request[field] = {}
  end
  local ok, error_message = pcall(validate_request, request)
  return not ok and error_message or nil
end

return M
