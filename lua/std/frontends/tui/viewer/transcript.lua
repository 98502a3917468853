--- Shows the current branch of the conversation in the viewer, with all the output of its tool calls.
local json = require "std.json"
local messages = require "std.services.message"
local tables = require "std.util.tables"
local tool_renderer = require "std.frontends.tui.render.tool"
local transcript_messages = require "std.frontends.tui.components.transcript.messages"
local viewer = require "std.frontends.tui.viewer"

local M = {}

--- Returns whether the viewer can display `part`, which an extension's view has returned.
---@param part any
---@return boolean
local function is_valid_part(part)
  if type(part) ~= "table" then
    return false
  elseif part.diff then
    return type(part.diff) == "table"
      and type(part.diff.old or "") == "string"
      and type(part.diff.new or "") == "string"
  end
  return type(part.code or part.markdown or part.text) == "string"
end

---@param parts panto.ViewPart[]
---@param call panto.TranscriptCall
---@param ui panto.Ui
local function append_call(parts, call, ui)
  local view = ui.describe(call, call.view) or tool_renderer.build_default_view(call)
  local heading = ("%s %s"):format(tool_renderer.get_state_mark(call), view.title)
  if view.summary then
    heading = ("%s · %s"):format(heading, view.summary)
  end
  table.insert(parts, { text = heading, role = call.is_error and "error bold" or "bold", is_heading = true })
  if type(view.body) == "table" then
    tables.extend(parts, tables.filter(view.body, is_valid_part))
  end
end

---@param parts panto.ViewPart[]
---@param reply panto.Message
---@param call_inputs table<string, any> Receives the input of each tool call, by id.
local function append_reply(parts, reply, call_inputs)
  for _, block in ipairs(reply.content) do
    if block.type == "tool_call" then
      call_inputs[block.id] = json.decode(block.arguments, true)
    elseif type(block.text) == "string" and block.text ~= "" then
      table.insert(parts, { text = "\n" })
      table.insert(
        parts,
        block.type == "text" and { markdown = block.text } or { text = block.text, role = "thinking" }
      )
    end
  end
end

--- Opens the viewer at the last prompt.
---@async
---@param tui panto.Tui
function M.show_transcript(tui)
  local ui = tui.extensions.ui
  local agent = tui.view:get_agent()
  local parts = {}
  local call_inputs = {}
  local section_count = 0
  local start_section
  for _, entry in ipairs(agent and agent.session:path() or {}) do
    local message = entry.message
    if message and message.role == "assistant" then
      append_reply(parts, message, call_inputs)
    elseif message and not message.notice then
      local call = transcript_messages.restore_call(message, call_inputs)
      section_count = section_count + 1
      if call then
        append_call(parts, call, ui)
      else
        table.insert(parts, { text = "› " .. messages.words(message), role = "accent bold", is_heading = true })
      end
      if message.role == "user" then
        start_section = section_count
      end
    end
  end
  for _, call in ipairs(tui.view.transcript.running_calls) do
    append_call(parts, call, ui)
  end
  viewer.show_parts(ui, "Transcript", parts, { start_section = start_section })
end

return M
