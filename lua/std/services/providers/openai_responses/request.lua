--- Encodes requests for OpenAI's Responses API, and for the ChatGPT backend's dialect of it.
local json = require "std.json"
local openai = require "std.services.providers.openai_common"
local tables = require "std.util.tables"

local M = { MESSAGES_FIELD = "input", MAX_ID_LENGTH = 64 }

local MIN_OUTPUT_TOKENS <const> = 16
local DEFAULT_INSTRUCTIONS <const> = "You are a helpful assistant."

---@return boolean
function M.is_reasoning_bound()
  return false
end

---@param base_url string
---@param target panto.Target
---@return string
function M.build_url(base_url, target)
  if target.quirks.codex and base_url:find "/backend%-api$" then
    return base_url .. "/codex/responses"
  end
  return base_url .. "/responses"
end

---@param target panto.Target
---@param credentials panto.Credentials
---@param session_id? string
---@return table<string, string>
function M.build_headers(target, credentials, session_id)
  if not target.quirks.codex then
    return {}
  end
  return {
    ["chatgpt-account-id"] = credentials.account_id,
    ["openai-beta"] = "responses=experimental",
    ["session-id"] = session_id,
    originator = "panto",
  }
end

---@param target panto.Target
---@param request panto.Request
---@return table
function M.build_parameters(target, request)
  local model = target.model
  local body = { model = model.id, stream = true, store = false, prompt_cache_key = openai.get_cache_key(request) }
  local limit = openai.get_output_limit(request)
  if limit and not (target.quirks.codex or target.quirks.chatgpt) then
    target.reserved_tokens = math.max(limit, MIN_OUTPUT_TOKENS)
    body.max_output_tokens = target.reserved_tokens
  else
    target.reserved_tokens = nil
  end
  local effort = openai.get_effort(model)
  local has_reasoning_levels = model.reasoning_levels and model.reasoning_levels[1]
  -- A model without reasoning rejects these fields, so they are sent only if the model is known to support them.
  if effort == "none" then
    body.reasoning = { effort = effort }
  elseif effort or target.quirks.codex or has_reasoning_levels then
    if not target.quirks.no_reasoning_summary then
      body.reasoning = { effort = effort, summary = "auto" }
    elseif effort then
      body.reasoning = { effort = effort }
    end
    body.include = { "reasoning.encrypted_content" }
  end
  return body
end

---@param target panto.Target
---@param system string[]
---@param tools panto.ToolDeclaration[]
---@return table fields
---@return table? first_item
---@return table? second_item
function M.build_preamble(target, system, tools)
  local declarations = tables.map(tools, function(tool)
    if tool.server_tool and tool.server_tool.openai_responses then
      return tool.server_tool.openai_responses
    elseif tool.grammar then
      local format = { type = "grammar", syntax = "lark", definition = tool.grammar }
      return { type = "custom", name = tool.name, description = tool.description, format = format }
    end
    return {
      type = "function",
      name = tool.name,
      description = tool.description,
      parameters = json.raw(tool.schema_json),
      strict = false,
    }
  end)
  local fields = {}
  local first_items = {}
  if declarations[1] and target.quirks.chatgpt then
    table.insert(first_items, { type = "additional_tools", role = "developer", tools = declarations })
  elseif declarations[1] then
    fields.tools = declarations
  end
  local prompt = system[1] and table.concat(system, "\n\n")
  if target.quirks.needs_instructions then
    fields.instructions = prompt or DEFAULT_INSTRUCTIONS
  elseif prompt then
    -- Recent models place `instructions` after the input, where it prevents cache reuse.
    table.insert(first_items, { role = "developer", content = prompt })
  end
  return fields, first_items[1], first_items[2]
end

---@param block panto.Block
---@return table
local function convert_input_block(block)
  if block.type == "image" then
    return { type = "input_image", image_url = openai.format_data_url(block), detail = "auto" }
  end
  return { type = "input_text", text = block.text }
end

--- The server stores nothing, so it would reject a reasoning item that has only an id.
---@param item? table
---@return boolean
local function has_reasoning_content(item)
  if not item then
    return false
  elseif item.encrypted_content ~= nil then
    return true
  end
  return json.is_array(item.content) and item.content[1] ~= nil
end

---@param reply panto.Block[]
---@return table[]
local function build_reply_items(reply)
  local items = {}
  -- An item's id links it to the preceding reasoning, so no id is sent after reasoning has been omitted.
  local keeps_ids = true
  for _, block in ipairs(reply) do
    local wire = block.wire or {}
    local id
    if keeps_ids and wire.id and #wire.id <= M.MAX_ID_LENGTH then
      id = wire.id
    end
    if block.type == "tool_call" and wire.is_custom then
      local input = json.decode(block.arguments).input or ""
      items[#items + 1] = { type = "custom_tool_call", id = id, call_id = block.id, name = block.name, input = input }
    elseif block.type == "tool_call" then
      items[#items + 1] = {
        type = "function_call",
        id = id,
        status = wire.status,
        call_id = block.id,
        name = block.name,
        arguments = block.arguments,
      }
    elseif block.type == "text" then
      local content = { { type = "output_text", text = block.text, annotations = json.array() } }
      items[#items + 1] =
        { type = "message", role = "assistant", id = id, phase = wire.phase, status = "completed", content = content }
    elseif has_reasoning_content(wire.item) or (wire.item and wire.item.type == "web_search_call") then
      items[#items + 1] = wire.item
    else
      keeps_ids = false
    end
  end
  return items
end

---@param content panto.Block[]
---@return table[]|string|nil
local function convert_tool_output(content)
  if openai.filter_images(content)[1] then
    return tables.map(content, convert_input_block)
  end
  return openai.join_text(content, "text", "\n")
end

---@param round panto.Round
---@return table[]
function M.build_items(_, round)
  local items = build_reply_items(round.reply)
  local call_types = {}
  for _, item in ipairs(items) do
    if item.call_id then
      call_types[item.call_id] = item.type
    end
  end
  for _, result in ipairs(round.results) do
    local output = convert_tool_output(result.content)
    items[#items + 1] = { type = call_types[result.id] .. "_output", call_id = result.id, output = output }
  end
  for _, prompt in ipairs(round.prompts) do
    items[#items + 1] = { role = "user", content = tables.map(prompt, convert_input_block) }
  end
  return items
end

return M
