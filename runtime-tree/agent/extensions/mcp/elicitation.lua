--- Shows a server's form (an elicitation) to the user, one field at a time.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local values = require(prefix .. ".values")

local M = {}

local MAX_FIELDS <const> = 32
-- An editor may be configured to confirm every dialog, which would otherwise loop forever.
local MAX_ATTEMPTS <const> = 3
local SKIP_CHOICE <const> = { label = "(skip)" }

--- Returns the values that `field` allows. The list is empty for free input.
---@param field table
---@return { label: string, value: any }[]
local function list_choices(field)
  if field.type == "boolean" then
    return { { label = "Yes", value = true }, { label = "No", value = false } }
  end
  local choices = {}
  local labels = values.coerce_array(field.enumNames)
  for index, value in ipairs(values.coerce_array(field.enum)) do
    choices[index] = { label = tostring(labels[index] or value), value = value }
  end
  for _, option in ipairs(values.coerce_array(field.oneOf or field.anyOf)) do
    if type(option) == "table" then
      table.insert(choices, { label = tostring(option.title or option.const), value = option.const })
    end
  end
  return choices
end

--- Returns `value` coerced to the type of `field`, or nil and the validation error.
---@param field table
---@param value any
---@return any value
---@return string? err
local function validate_value(field, value)
  local form, err = panto.schema.check({ properties = { answer = field } }, { answer = value })
  if not form then
    return nil, (assert(err):gsub("^`answer`", "the answer"))
  end
  return form.answer
end

---@async
---@param title string
---@param field table
---@param is_required boolean
---@return boolean is_answered
---@return any value
local function prompt_for_array(title, field, is_required)
  local ui = panto.ext.ui
  for attempt = 1, MAX_ATTEMPTS do
    local selected_values = panto.json.array()
    for _, choice in ipairs(list_choices(values.coerce_object(field.items))) do
      local options = { default = values.has_item(values.coerce_array(field.default), choice.value) }
      if ui.confirm(("%s: %s?"):format(title, choice.label), options) and choice.value then
        table.insert(selected_values, choice.value)
      end
    end
    if not is_required and not selected_values[1] then
      return true, nil
    end
    local _, err = validate_value({ minItems = field.minItems, maxItems = field.maxItems }, selected_values)
    if not err then
      return true, selected_values
    elseif attempt == MAX_ATTEMPTS or not ui.confirm(("%s: %s. Choose again?"):format(title, err)) then
      break
    end
  end
  return false
end

---@async
---@param title string
---@param field table
---@param is_required boolean
---@return boolean is_answered
---@return any value
local function prompt_for_text(title, field, is_required)
  local default, hint
  if type(field.default) == "string" or type(field.default) == "number" then
    default = tostring(field.default)
  end
  if field.type == "number" or field.type == "integer" then
    hint = "a number"
  end
  while true do
    local prompt = hint and ("%s (%s)"):format(title, hint) or title
    local input = panto.ext.ui.input(prompt, { default = default })
    if not input then
      return false
    elseif input == "" and not is_required then
      return true, nil
    end
    local value, err = validate_value(field, input)
    if not err then
      return true, value
    end
    hint = err
    default = nil
  end
end

---@async
---@param title string
---@param field table
---@param is_required boolean
---@return boolean is_answered
---@return any value
local function prompt_for_field(title, field, is_required)
  if field.type == "array" then
    return prompt_for_array(title, field, is_required)
  end
  local choices = list_choices(field)
  if not choices[1] then
    return prompt_for_text(title, field, is_required)
  end
  local options = {}
  for index, choice in ipairs(choices) do
    if choice.value == field.default then
      options.default = index
    end
  end
  if not is_required then
    table.insert(choices, SKIP_CHOICE)
  end
  local choice = panto.ext.ui.select(title, choices, options)
  if not choice then
    return false
  end
  return true, choice.value
end

--- Returns the names of `fields`: the required ones in the schema's order, then the others in alphabetical order.
---@param fields table
---@param required_indexes table<string, integer>
---@return string[]
local function list_field_names(fields, required_indexes)
  local names = {}
  for name, field in pairs(fields) do
    if panto.json.is_object(field) then
      table.insert(names, name)
    end
  end
  table.sort(names, function(a, b)
    if required_indexes[a] ~= required_indexes[b] then
      return (required_indexes[a] or math.huge) < (required_indexes[b] or math.huge)
    end
    return a < b
  end)
  return names
end

--- Returns the response to `elicitation/create`.
---@async
---@param server_name string
---@param params table
---@return table? result
---@return panto.RpcError? err
function M.prompt_for_form(server_name, params)
  if params.mode == "url" then
    return panto.jsonrpc.create_failure(
      panto.jsonrpc.INVALID_PARAMS,
      "panto supports only elicitations of the form mode"
    )
  end
  local schema = values.coerce_object(params.requestedSchema)
  local fields = values.coerce_object(schema.properties)
  local required_indexes = {}
  for index, name in ipairs(values.coerce_array(schema.required)) do
    required_indexes[name] = index
  end
  local names = list_field_names(fields, required_indexes)
  local question = ("The MCP server %s asks: %s"):format(server_name, panto.secrets.redact(tostring(params.message)))
  if #names > MAX_FIELDS or not panto.ext.ui.confirm(question) then
    return { action = "decline" }
  end
  local content = {}
  for _, name in ipairs(names) do
    local field = fields[name]
    local title = ("%s: %s"):format(server_name, values.coerce_string(field.title) or name)
    if type(field.description) == "string" then
      title = title .. " - " .. field.description
    end
    local is_answered, value = prompt_for_field(title, field, required_indexes[name] ~= nil)
    if not is_answered then
      return { action = "cancel" }
    end
    content[name] = value
  end
  return { action = "accept", content = content }
end

return M
