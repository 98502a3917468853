--- Decides whether a complete reply ends its turn: checks it against the schema of the run, and runs the
--- `before_turn_end` hooks.
local argument_checks = require "std.util.argument_checks"
local completion = require "std.agent.completion"
local json = require "std.json"
local json_schema = require "std.util.json_schema"
local lazy_require = require "std.util.lazy_require"
local json_validator = lazy_require "std.util.json_validator"
local message = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"
local tool_schema = require "std.services.providers.tool_schema"

local M = {}

local MAX_INVALID_ANSWERS <const> = 3
local MAX_CONTINUATIONS <const> = 100

--- Returns the block that tells the model the format of its answer.
---@param schema table
---@return panto.Block
function M.create_schema_block(schema)
  local template = "[Your final answer must be only a JSON value that matches this JSON Schema: %s]"
  local encoded = schema.type == "object" and tool_schema.encode_schema(schema) or json.encode(schema)
  return { type = "text", text = template:format(encoded) }
end

--- Returns the JSON value in `answer`, which may be in a code fence, if it matches `schema`.
---@param answer string
---@param schema table
---@return any value
---@return string? err
local function parse_answer(answer, schema)
  local value, decode_error = json.decode(text.trim(answer))
  local fenced_text = decode_error and answer:match "```%a*\n(.*)```"
  if fenced_text then
    value, decode_error = json.decode(fenced_text)
  end
  if decode_error then
    return nil, "it is not JSON: " .. decode_error
  end
  local validation_error = json_validator.find_value_error(schema, value, "answer")
  if not validation_error then
    return value
  end
  -- Coercion, as of a quoted number, saves a request. It accepts only objects, and `schema` may describe any value.
  local wrapper_schema = { properties = { answer = schema }, required = { "answer" } }
  local coerced = json_schema.check(wrapper_schema, { answer = value })
  if coerced and not json_validator.find_value_error(schema, coerced.answer, "answer") then
    return coerced.answer
  end
  return nil, validation_error
end

--- Sets `turn.fields.value`, or returns a prompt that requests another answer. Raises after too many attempts.
---@param turn panto.Turn
---@param answer string
---@param schema table
---@return string? prompt
local function check_answer(turn, answer, schema)
  local value, err = parse_answer(answer, schema)
  turn.fields.value = value
  if not err then
    return nil
  end
  turn.invalid_answer_count = turn.invalid_answer_count + 1
  if turn.invalid_answer_count == MAX_INVALID_ANSWERS then
    local template = "the answer did not match the schema in %d attempts: %s"
    completion.raise_error("schema", template:format(MAX_INVALID_ANSWERS, err), answer)
  end
  return ("[Your answer was rejected, because %s. Reply with only the corrected JSON.]"):format(err)
end

--- Returns the prompt of the first hook that continues the turn. Raises if a hook fails the turn.
---@async
---@param agent panto.Agent
---@param turn panto.Turn
---@param answer string
---@return string|panto.Block[]|nil prompt
local function run_turn_end_hooks(agent, turn, answer)
  local event =
    { type = "before_turn_end", text = answer, value = turn.fields.value, continuation_count = turn.continuation_count }
  local prompt
  agent:run_hooks(event, function(ok, response, hook)
    if not ok then
      error(response, 0)
    elseif type(response) ~= "table" then
      return false
    end
    local field_types = { prompt = "string|table?", error = "string?", code = "string?", fields = "table?" }
    local response_error = argument_checks.find_fields_error("result", response, field_types)
    if response_error then
      error(("the before_turn_end hook of %s: %s"):format(hook.owner, response_error), 0)
    end
    turn.fields = tables.merge(turn.fields, response.fields)
    if response.error then
      completion.raise_error(response.code or "rejected", response.error, answer)
    end
    prompt = response.prompt
    return prompt ~= nil
  end)
  return prompt
end

--- Returns the prompt that continues the turn after `reply`, or nil if the turn ends. Raises if the turn fails.
---@async
---@param agent panto.Agent
---@param turn panto.Turn
---@param reply panto.Message
---@return string|panto.Block[]|nil prompt
function M.find_continuation(agent, turn, reply)
  local answer = message.text(reply)
  local correction_prompt = turn.schema and check_answer(turn, answer, turn.schema)
  if correction_prompt then
    return correction_prompt
  end
  local prompt = run_turn_end_hooks(agent, turn, answer)
  if prompt and turn.continuation_count == MAX_CONTINUATIONS then
    local template = "before_turn_end hooks continued the turn %d times, which is the limit"
    completion.raise_error("incomplete", template:format(MAX_CONTINUATIONS), answer)
  elseif prompt then
    turn.continuation_count = turn.continuation_count + 1
  end
  return prompt
end

return M
