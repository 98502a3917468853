--- Dialogs in an editor: permission requests, and forms where the editor has them.
local async = require "std.system.async"
local json = require "std.json"
local tables = require "std.util.tables"
local text = require "std.util.text"
local tool_calls = require "std.frontends.acp.tool_calls"

local M = {}

---@class panto.AcpDialogOptions
---@field body? table[]
---@field full_body? boolean
---@field call? { id: string?, input: any } The tool call that needs permission; a subagent's has no `id`.
---@field default? any
---@field secret? boolean

---@param choice panto.Choice
---@return string
local function format_label(choice)
  if type(choice) ~= "table" then
    return text.summary(tostring(choice), 200)
  end
  local suffix = choice.description and (" (%s)"):format(choice.description) or ""
  return text.summary(tostring(choice.label) .. suffix, 200)
end

--- Some editors label and select options by `kind` alone, so only the first choice of each declared kind is offered.
--- Permission dialogs list the narrowest approval of each kind first.
---@param choices panto.Choice[]
---@return table[] buttons
---@return table<string, integer> indexes The index in `choices` for each `optionId`.
local function create_buttons(choices)
  local buttons = json.array()
  local indexes = {}
  local used_kinds = {}
  for index, choice in ipairs(choices) do
    local kind = type(choice) == "table" and choice.kind
    if not used_kinds[kind] then
      table.insert(buttons, { optionId = tostring(index), name = format_label(choice), kind = kind or "allow_once" })
      indexes[tostring(index)] = index
    end
    if kind then
      used_kinds[kind] = true
    end
  end
  return buttons, indexes
end

--- Asks on the row of the call that the question is about, or else on a row of its own.
---@async
---@param updates panto.AcpUpdates
---@param title string
---@param choices panto.Choice[]
---@param options panto.AcpDialogOptions
---@return integer? index
local function ask_with_buttons(updates, title, choices, options)
  local call = options.call and updates.running_calls[options.call.id]
  local body = tables.copy_list(options.body or {})
  if title:find "\n" then
    table.insert(body, 1, { text = title })
  end
  local fields = {
    title = text.summary(title, 300),
    status = "pending",
    content = tool_calls.build_content(body, updates.cwd, options.full_body),
    rawInput = options.call and options.call.input,
  }
  local row_id = call and call.row_id or updates:add_row(fields)
  local index
  local _ <close> = async.defer(function()
    if call then
      updates:update_call_row(call)
    else
      updates:update_row(row_id, { status = index and "completed" or "failed" })
    end
  end)
  local buttons, indexes = create_buttons(choices)
  local response = updates.peer:request("session/request_permission", {
    sessionId = updates.session_id,
    toolCall = tables.merge(fields, { toolCallId = row_id }),
    options = buttons,
  })
  if json.is_object(response) and json.is_object(response.outcome) and response.outcome.outcome == "selected" then
    index = indexes[response.outcome.optionId]
  end
  return index
end

--- Returns the value that the user entered in the form's only field.
---@async
---@param updates panto.AcpUpdates
---@param title string
---@param field table
---@param options panto.AcpDialogOptions
---@return any
local function ask_with_form(updates, title, field, options)
  local response = updates.peer:request("elicitation/create", {
    sessionId = updates.session_id,
    mode = "form",
    message = text.trim(text.inert(title) .. "\n\n" .. tool_calls.format_markdown(options.body, options.full_body)),
    requestedSchema = { type = "object", properties = { answer = field }, required = { "answer" } },
  })
  if json.is_object(response) and response.action == "accept" and json.is_object(response.content) then
    return response.content.answer
  end
  return nil
end

--- An editor may be set to approve permission requests unseen, so other questions go in a form if they can.
---@async
---@param updates panto.AcpUpdates
---@param title string
---@param choices panto.Choice[]
---@param options panto.AcpDialogOptions
---@return integer? index
---@return boolean? is_unavailable
local function ask_for_choice(updates, title, choices, options)
  if updates.pending_notices or not choices[1] then
    return nil, true
  elseif options.call or not updates.features.forms then
    return ask_with_buttons(updates, title, choices, options)
  end
  local field = { type = "string", title = "Answer", oneOf = {} }
  local indexes = {}
  for index, choice in ipairs(choices) do
    field.oneOf[index] = { const = tostring(index), title = format_label(choice) }
    indexes[tostring(index)] = index
    if index == options.default then
      field.default = tostring(index)
    end
  end
  return indexes[ask_with_form(updates, title, field, options)]
end

--- Until the editor knows the session, no dialog can be shown and each returns its default.
---@param updates panto.AcpUpdates
---@return panto.UiBackend
function M.create_backend(updates)
  return {
    notify = function(notice, level)
      updates:send_notice(notice, level)
    end,
    ---@async
    select = function(title, choices, options)
      return ask_for_choice(updates, title, choices, options)
    end,
    ---@async
    confirm = function(question, options)
      local choices = { { label = "Yes", kind = "allow_once" }, { label = "No", kind = "reject_once" } }
      if updates.pending_notices then
        return options.default == true
      end
      local default_index = options.default and 1 or 2
      local index = ask_for_choice(updates, question, choices, tables.merge(options, { default = default_index }))
      return index and index == 1
    end,
    ---@async
    input = function(prompt, options)
      -- The protocol's forms may not be used for secrets.
      if updates.pending_notices or options.secret or not updates.features.forms then
        updates:send_notice("This editor cannot be asked: " .. prompt, "warning")
        return options.default, true
      end
      local field = { type = "string", title = "Answer", default = options.default }
      local value = ask_with_form(updates, prompt, field, {})
      return type(value) == "string" and value or nil
    end,
  }
end

return M
