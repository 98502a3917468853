--- Appends the header and stored messages to a transcript.
local host = require "panto.kernel.host"
local json = require "std.json"
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local messages = require "std.services.message"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local renderers = lazy_require "std.frontends.tui.renderers"

local M = {}

local MAX_PROMPT_ROWS <const> = 20
--- A truncated prompt keeps this many rows of its start and of its end.
local RETAINED_PROMPT_ROWS <const> = 5
local MAX_REPLAYED_BYTES <const> = 64 << 10

--- Wraps `prompt` into lines. A long prompt loses its middle, because a question often follows a paste.
---@param prompt string
---@param width integer
---@return panto.Line[]
local function wrap_prompt(prompt, width)
  local max_bytes = (MAX_PROMPT_ROWS + 1) * width * 4
  local content = prompt:sub(-1) == "\n" and prompt:sub(1, -2) or prompt
  local head_lines = layout.wrap_line({ { text.head(content, max_bytes) } }, width)
  if #head_lines <= MAX_PROMPT_ROWS and #content <= max_bytes then
    return head_lines
  end
  local tail_lines = layout.wrap_line({ { text.tail(content, max_bytes) } }, width)
  local line_count = text.format_count(text.count(content, "\n") + 1, "line")
  local lines = table.move(head_lines, 1, math.min(#head_lines, RETAINED_PROMPT_ROWS), 1, {})
  table.insert(lines, { { ("… %s, %s in all"):format(line_count, text.format_byte_size(#prompt)), "muted" } })
  return table.move(tail_lines, math.max(#tail_lines - RETAINED_PROMPT_ROWS + 1, 1), #tail_lines, #lines + 1, lines)
end

--- Renders `prompt` on a background that is as wide as its longest line.
---@param prompt string
---@param width integer
---@param palette panto.Palette
---@return panto.Row[]
local function render_prompt(prompt, width, palette)
  local lines = wrap_prompt(prompt, math.max(width - 3, 1))
  local max_line_width = 0
  for _, line in ipairs(lines) do
    max_line_width = math.max(max_line_width, layout.measure_width(line))
  end
  local rows = {}
  for index, line in ipairs(lines) do
    local prefixed_line = layout.join_lines({ { index == 1 and "› " or "  ", "accent bold" } }, line)
    local padded_line = layout.pad_line(prefixed_line, math.min(max_line_width + 3, width))
    rows[index] = layout.render_row(layout.apply_style(padded_line, "user_bg"), width, palette)
  end
  return rows
end

---@param call panto.ShownCall
---@return panto.ToolView
local function describe_shell_call(call)
  local body = { { text = call.output or call.progress or "", tail = true, role = "text" } }
  return { title = "$ " .. call.input.command, summary = call.input.outcome, body = body }
end

--- Returns the call that displays a `!command`.
---@param command string
---@return panto.TranscriptCall
function M.create_shell_call(command)
  return { name = "!", input = { command = command }, view = describe_shell_call }
end

---@param call panto.TranscriptCall From `create_shell_call`.
---@param output string
---@param outcome? string Why the command failed.
function M.set_shell_result(call, output, outcome)
  call.output = output
  call.input.outcome = outcome
  call.is_error = outcome ~= nil
end

--- Returns the finished call that `message` records, if it is a tool's result or a `!command`.
---@param message panto.Message
---@param call_inputs table<string, any> The input of each tool call, by id.
---@return panto.TranscriptCall?
function M.restore_call(message, call_inputs)
  if message.role == "tool" then
    return {
      name = tostring(message.name),
      input = call_inputs[message.call_id] or {},
      output = messages.text(message),
      is_error = message.is_error,
      details = message.details,
    }
  elseif message.role == "user" and message.details and message.details.command then
    local call = M.create_shell_call(tostring(message.details.command))
    M.set_shell_result(call, message.content[2] and message.content[2].text or "", message.details.outcome)
    return call
  end
end

--- Returns the label of a block that is sent with a prompt but not displayed, or nil for any other block.
---@param block panto.Block
---@return string?
local function describe_attachment(block)
  if block.attached then
    return tostring(block.attached)
  elseif block.typed then
    return ("its prompt (%s)"):format(text.format_byte_size(#(block.text or "")))
  end
end

---@param transcript panto.Transcript
---@param message panto.Message
function M.append_user_message(transcript, message)
  if message.summary then
    return transcript:append_notice "The conversation before this point was compacted into a summary"
  end
  local call = M.restore_call(message, {})
  if call then
    return transcript:finish_call(call)
  end
  local prompt = messages.words(message)
  transcript:append_item(function(width, palette)
    return render_prompt(prompt, width, palette)
  end, prompt)
  for _, label in ipairs(tables.map(message.content, describe_attachment)) do
    transcript:append_item(function(width, palette)
      return { layout.render_row({ { "  + " .. label, "muted" } }, width, palette) }
    end, prompt)
  end
end

--- Returns the index of the first message to replay, so that the replay is limited in message count and in size.
---@param history panto.Message[]
---@param max_count integer
---@return integer
local function find_replay_start(history, max_count)
  local first = #history + 1
  local byte_count = 0
  while first > 1 and #history - first + 1 < max_count and byte_count < MAX_REPLAYED_BYTES do
    first = first - 1
    if history[first].role == "assistant" then
      for _, block in ipairs(history[first].content) do
        byte_count = byte_count + #(block.text or "")
      end
    end
  end
  -- A tool result needs the reply that contains its call.
  while first > 1 and history[first] and history[first].role == "tool" do
    first = first - 1
  end
  return first
end

---@param transcript panto.Transcript
---@param reply panto.Message
---@param call_inputs table<string, any> Receives the input of each tool call, by id.
local function replay_reply(transcript, reply, call_inputs)
  for _, block in ipairs(reply.content) do
    if block.type == "tool_call" then
      call_inputs[block.id] = json.decode(block.arguments, true)
    elseif type(block.text) == "string" then
      local ellipsis = #block.text > MAX_REPLAYED_BYTES and "… " or ""
      transcript:append_text(block.type --[[@as "text"]], ellipsis .. text.tail(block.text, MAX_REPLAYED_BYTES))
    end
  end
  transcript:finish_text()
  if reply.stop == "aborted" then
    transcript:append_notice("Interrupted", "warning")
  elseif reply.stop == "error" then
    transcript:append_notice(tostring(reply.error or "The reply failed"), "error")
  end
end

--- Appends the last messages of `session`.
---@param transcript panto.Transcript
---@param session panto.Session
---@param max_count integer Exceeded only to include the calls of tool results.
---@param append_custom_entry? fun(entry: panto.SessionEntry) Called for the entries of extensions, in their order.
function M.replay_session(transcript, session, max_count, append_custom_entry)
  local history = session.view.messages
  local first = find_replay_start(history, max_count)
  if first > 1 then
    local omitted = text.format_count(first - 1, "earlier message")
    transcript:append_notice(("%s not shown; /export writes them all"):format(omitted))
  end
  local call_inputs = {}
  local entry_ids = session.view.entry_ids
  local custom_entries = tables.filter(session:path(), function(entry)
    return entry.type == "custom" and entry.id > (entry_ids[first - 1] or 0)
  end)
  local next_entry_index = 1
  ---@param end_id number
  local function append_entries_before(end_id)
    while append_custom_entry and custom_entries[next_entry_index] and custom_entries[next_entry_index].id < end_id do
      append_custom_entry(custom_entries[next_entry_index])
      next_entry_index = next_entry_index + 1
    end
  end
  for index = first, #history do
    local message = history[index]
    if not message.summary then
      append_entries_before(entry_ids[index])
    end
    local call = M.restore_call(message, call_inputs)
    if call then
      transcript:finish_call(call)
    elseif message.role == "user" and not message.notice then
      M.append_user_message(transcript, message)
    elseif message.role == "assistant" then
      replay_reply(transcript, message, call_inputs)
    end
  end
  append_entries_before(math.huge)
  transcript:finish_call_group()
end

--- Returns the rows of the header's renderer, or nil if the default applies.
---@param extensions panto.ExtensionHost
---@param agent panto.Agent
---@param fields string[][] The label and the value of each row.
---@param width integer
---@param palette panto.Palette
---@return panto.Row[]?
local function render_custom_header(extensions, agent, fields, width, palette)
  local renderer = extensions.registry:get_item("renderer", "header")
  if not renderer then
    return nil
  end
  local default_parts = { { text = "◆ panto " .. host.version, role = "accent bold" } }
  for _, field in ipairs(fields) do
    local value = field[2]:gsub("\n", "\n" .. (" "):rep(11))
    table.insert(default_parts, { text = ("  %-9s%s"):format(field[1], value), role = "text" })
  end
  return renderers.render_rows(renderer, extensions.ui, { agent = agent, width = width }, default_parts, palette)
end

---@param transcript panto.Transcript
---@param agent panto.Agent
---@param prompt_files string[]
---@param loaded? { rule_paths: string[], summary: string[] } The rule files, and phrases such as "3 skills".
function M.append_header(transcript, agent, prompt_files, loaded)
  local display_paths = tables.map(prompt_files, function(file)
    return paths.display(file, agent.cwd)
  end)
  local fields = {
    { "model", agent.model.ref },
    { "cwd", paths.display(agent.cwd) },
    { "prompt", table.concat(display_paths, "\n") },
  }
  if loaded and loaded.rule_paths[1] then
    local rule_paths = tables.map(loaded.rule_paths, function(path)
      return paths.display(path, agent.cwd)
    end)
    table.insert(fields, { "rules", table.concat(rule_paths, ", ") })
  end
  if loaded and loaded.summary[1] then
    table.insert(fields, { "loaded", table.concat(loaded.summary, ", ") })
  end
  local session = agent.session
  if session.view.messages[1] then
    table.insert(fields, { "session", session.id .. "  " .. (session.header.title or "") })
  end
  transcript:append_item(function(width, palette)
    local custom_rows = render_custom_header(transcript.extensions, agent, fields, width, palette)
    if custom_rows then
      return custom_rows
    end
    local title = { { "◆ panto", "accent bold" }, { " " .. host.version, "muted" } }
    local rows = { layout.render_row(title, width, palette) }
    for _, field in ipairs(fields) do
      local label = { { ("  %-9s"):format(field[1]), "muted" } }
      tables.extend(rows, layout.render_rows({ { field[2] } }, width, palette, label))
    end
    return rows
  end)
end

return M
