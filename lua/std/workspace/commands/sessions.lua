--- /new, /resume, /rename, /fork, /compact and /export.
local fs = require "std.system.fs"
local hooks = require "std.agent.hooks"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local persistence = require "std.services.session.persistence"
local session_settings = require "std.workspace.session_settings"
local sessions = require "std.services.session"
local store = require "std.services.session.store"
local tables = require "std.util.tables"
local text = require "std.util.text"
local export = lazy_require "std.services.session.export"
local format = lazy_require "std.util.format"
local model_commands = lazy_require "std.workspace.commands.models"
local output = lazy_require "std.workspace.commands.output"

local M = {}

--- The terminal displays the change itself when it receives `session_start`.
---@async
---@param conversation panto.Conversation
---@param session panto.Session
---@param notice_template string Has one `%s`, for the id of `session`.
local function switch_session(conversation, session, notice_template)
  conversation.agent:switch_session(session)
  if not conversation.options.is_terminal then
    output.emit_notice(conversation, notice_template:format(session.id))
  end
end

--- Runs the `session_switch` hooks, and returns an error message if one blocks the switch.
---@async
---@param conversation panto.Conversation
---@param reason "new"|"resume"|"fork"
---@param id? string
---@return string? err
local function run_switch_hooks(conversation, reason, id)
  local err
  conversation.agent:run_hooks({ type = "session_switch", reason = reason, id = id }, function(ok, response, hook)
    if not ok then
      conversation.agent:warn(response)
    elseif type(response) == "table" and response.block then
      err = hooks.describe_block(hook, response.block)
    end
    return err ~= nil
  end)
  return err
end

---@async
---@param conversation panto.Conversation
---@return nil
---@return string? err
function M.start_session(conversation)
  local hook_error = run_switch_hooks(conversation, "new")
  if hook_error then
    return nil, hook_error
  end
  local agent = conversation.agent
  local create_session = agent.session.log and persistence.create_session or sessions.new
  switch_session(conversation, create_session(agent.cwd), "Started the session %s")
  if conversation.options.saves_empty_sessions then
    agent.session.header.title = "" -- the file is created once the session has a title
    agent.session:record_settings(agent)
  end
end

--- Returns no choices, and the reason, if no session matches.
---@async
---@param cwd string
---@param excluded_id? string
---@param query string
---@return { label: string, description: string, id: string }[] choices
---@return string empty_reason
local function list_session_choices(cwd, excluded_id, query)
  local matches, err = store.search_sessions(cwd, query)
  local choices = {}
  for _, info in ipairs(matches or {}) do
    if info.id ~= excluded_id then
      local label = text.is_blank(info.title or "") and "(untitled)" or info.title
      local description = ("%s · %s"):format(format.format_time_ago(info.modified), info.id)
      table.insert(choices, { label = label, description = description, id = info.id })
    end
  end
  if query == "" then
    return choices, "This directory has no earlier session"
  end
  return choices, err or ("there is no session with the id or the text %q"):format(query)
end

--- Lets the user choose one of the sessions of `cwd`.
---@async
---@param ui panto.Ui
---@param cwd string
---@param excluded_id? string
---@param query? string Text that the session must contain.
---@return string? id
function M.pick_session(ui, cwd, excluded_id, query)
  query = query or ""
  local choices, empty_reason = list_session_choices(cwd, excluded_id, query)
  if not choices[1] then
    ui.notify(empty_reason)
    return nil
  end
  local title = query == "" and "Resume a session" or ("Resume a session that contains %q"):format(query)
  local choice = ui.select(title, choices)
  return choice and choice.id
end

---@async
---@param conversation panto.Conversation
---@param query string
---@return string? err Set if `query` matches no session.
local function show_sessions(conversation, query)
  local agent = conversation.agent
  local choices, empty_reason = list_session_choices(agent.cwd, agent.session.id, query)
  local rows = tables.map(choices, function(choice)
    return { choice.description, choice.label }
  end)
  if rows[1] then
    output.emit_table(conversation, "Sessions; /resume ID resumes one", rows)
  elseif query == "" then
    output.emit_notice(conversation, empty_reason)
  else
    return empty_reason
  end
end

--- Returns `options` with the model of `session`. If that model is unavailable, the terminal asks for another.
---@async
---@param conversation panto.Conversation
---@param session panto.Session
---@param options panto.InternalAgentOptions
---@return panto.InternalAgentOptions? options
---@return string? err
function M.restore_model(conversation, session, options)
  local workspace = conversation.workspace
  local restored_options, err = session_settings.restore_model(workspace.config, session, options)
  if restored_options then
    return restored_options
  elseif not conversation.options.is_terminal then
    return nil, err .. "; choose another with --model, which sends the history to that model's provider"
  end
  workspace.ui.notify(err --[[@as string]], "warning")
  local ref = model_commands.pick_model(workspace, "Send this session's history to which model?")
  if not ref then
    return nil, "no model was chosen, so the session was not resumed"
  end
  return tables.merge(options, { model = ref })
end

---@async
---@param conversation panto.Conversation
---@param session panto.Session
---@return string? err
local function switch_to_saved_session(conversation, session)
  local options, restore_error = M.restore_model(conversation, session, {})
  if not options then
    return restore_error
  end
  local model, select_error = conversation:apply_model(options.model or conversation.agent.model.ref, options.reasoning)
  if not model then
    return select_error
  end
  local flags = conversation.permission_flags
  if flags.read_only == false then
    -- Turning the mode off in the previous session does not apply to this one.
    flags.read_only = nil
  end
  session_settings.restore_read_only(session, flags, conversation.workspace.ui)
  switch_session(conversation, session, "Resumed the session %s")
end

---@async
---@param conversation panto.Conversation
---@param argument string The prefix of an id, or text to search for.
---@return nil
---@return string? err
function M.resume_session(conversation, argument)
  local agent = conversation.agent
  local id = argument ---@type string?
  local is_id = argument ~= "" and store.is_id_prefix(argument)
  if not agent.session.log then
    return nil, "this run saves nothing (--no-session); to resume a session, start panto with --resume"
  elseif not is_id and not conversation.options.is_terminal then
    return nil, show_sessions(conversation, argument)
  elseif not is_id then
    id = M.pick_session(conversation.workspace.ui, agent.cwd, agent.session.id, argument)
  end
  if not id then
    return nil
  elseif id == agent.session.id then
    return nil, "that is this session"
  end
  local session, open_error = conversation.workspace:open_session(id)
  if not session then
    return nil, open_error
  end
  local switch_error = run_switch_hooks(conversation, "resume", session.id)
    or switch_to_saved_session(conversation, session)
  if switch_error then
    session:close()
  end
  return nil, switch_error
end

---@async
---@param conversation panto.Conversation
---@param title? string
---@return nil
---@return string? err
function M.rename_session(conversation, title)
  local session = conversation.agent.session
  if title == "" and conversation.options.is_terminal then
    title = conversation.workspace.ui.input("Title of this session", { default = session.header.title })
  end
  if not title then
    return nil
  elseif text.is_blank(title) then
    return nil, "the title is empty; use /rename TITLE"
  end
  local ok, err = session:set_title(title)
  if not ok then
    return nil, err
  end
  session:record_settings(conversation.agent) -- creates the file of a session that has no message yet
  output.emit_notice(conversation, "Renamed the session to " .. session.header.title)
end

---@async
---@param conversation panto.Conversation
---@return nil
---@return string? err
function M.fork_session(conversation)
  local agent = conversation.agent
  if not agent.session.view.messages[1] then
    return nil, "there is nothing to fork yet"
  end
  local hook_error = run_switch_hooks(conversation, "fork")
  if hook_error then
    return nil, hook_error
  end
  switch_session(conversation, store.fork_session(agent.session), "Forked into the session %s")
  agent.session:record_settings(agent)
end

---@async
---@param conversation panto.Conversation
---@param focus string
---@return nil
---@return string? err
function M.compact_session(conversation, focus)
  local compacted, err = conversation.agent:compact(focus ~= "" and focus or nil)
  if compacted == false then
    output.emit_notice(conversation, "Nothing to compact: the whole conversation is within [compaction] keep_verbatim")
  end
  return nil, err
end

---@async
---@param conversation panto.Conversation
---@param file_name string
---@param ctx panto.CommandContext
---@return nil
---@return string? err
function M.export_session(conversation, file_name, ctx)
  if not ctx.session.view.messages[1] then
    return nil, "there is nothing to export yet"
  elseif file_name == "" then
    file_name = ("panto-%s.md"):format(ctx.session.id)
  end
  local path = paths.absolute(file_name:match '^"(.+)"$' or file_name, ctx.cwd)
  local display_path = paths.display(path, ctx.cwd)
  if fs.kind(path) == "file" then
    if not ctx.ui.interactive then
      return nil, display_path .. " exists; remove it or pass another file name"
    elseif not ctx.ui.confirm(display_path .. " exists. Replace it?") then
      return nil
    end
  end
  local written, err = fs.write(path, export.iterate_chunks(ctx.session, export.get_format_name(path)))
  if not written then
    return nil, err
  end
  output.emit_notice(conversation, "Saved the conversation as " .. display_path)
end

return M
