--- Routes each input to a global action, the top overlay, the completion menu, a key binding, an action or the editor,
--- in that order.
local async = require "std.system.async"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"

local clipboard_images = lazy_require "std.frontends.tui.clipboard_images"
local mentions = lazy_require "std.workspace.mentions"
local providers = lazy_require "std.services.providers"
local suspend = lazy_require "std.frontends.tui.terminal.suspend"
local transcript_viewer = lazy_require "std.frontends.tui.viewer.transcript"

local M = {}

---@param view panto.ConversationView
---@param mode "steer"|"queue"
local function submit_draft(view, mode)
  local folded_text = view.editor.buffer.text
  if text.is_blank(folded_text) or folded_text:find "^!!?%s*$" then
    return
  end
  local draft, folded_draft = view.editor:commit_draft()
  view:get_conversation():submit({ text = draft, written_text = folded_draft }, { mode = mode })
end

---@async
---@param tui panto.Tui
local function search_history(tui)
  local prompt = tui.extensions.ui.select("Earlier prompts", tui.history:list_prompts())
  if prompt then
    tui.view.editor:set_draft(prompt)
  end
end

---@async
---@param tui panto.Tui
local function edit_draft_externally(tui)
  local editor = tui.view.editor
  local config = tui.extensions.config
  local draft = editor:get_draft()
  local edited_text, err = suspend.run_external_editor(tui.terminal, tui.screen, draft, config and config.tui.editor)
  if err then
    tui.view.transcript:append_notice(err, "error")
  end
  if not edited_text then
    return
  end
  -- A turn that failed in the meantime has prepended its queued input to the draft.
  local current_draft = editor:get_draft()
  local prefix_length = #current_draft - #draft
  if prefix_length > 0 and current_draft:sub(prefix_length + 1) == draft then
    local separator = draft == "" and "\n\n" or ""
    edited_text = current_draft:sub(1, prefix_length) .. separator .. edited_text
  end
  editor:set_draft(edited_text)
end

---@async
---@param tui panto.Tui
local function paste_image(tui)
  tui.clipboard_images = tui.clipboard_images or clipboard_images.new()
  local path, err = tui.clipboard_images:save_image()
  if path then
    tui.view.editor:insert_mentions(mentions.format_mention(path))
  else
    tui.view.transcript:append_notice(tostring(err), "warning")
  end
end

--- Returns whether `interrupt` has nothing to interrupt or close, and the conversation has a tree to show.
---@param tui panto.Tui
---@return boolean
local function can_open_tree(tui)
  local view = tui.view
  local agent = view:get_agent()
  if not agent or view:is_busy() or tui.overlays:get_top_component() then
    return false
  end
  return view.editor.buffer.text == "" and agent.session.view.messages[1] ~= nil
end

--- The actions that also apply while an overlay has the focus.
---@type table<string, fun(tui: panto.Tui)>
local GLOBAL_ACTIONS <const> = {
  suspend = function(tui)
    tui.view:get_conversation():spawn_task(suspend.suspend_process, tui.terminal, tui.screen)
  end,
  redraw = function(tui)
    tui.screen:clear_viewport()
  end,
  toggle_tools = function(tui)
    local overlay = tui.overlays:get_top_component()
    if overlay and overlay.is_fullscreen then
      tui.overlays:dismiss_top()
    else
      async.spawn(transcript_viewer.show_transcript, tui)
    end
  end,
}

---@type table<string, fun(tui: panto.Tui)>
local VIEW_ACTIONS <const> = {
  submit = function(tui)
    -- A trailing backslash inserts a newline, for terminals that cannot distinguish Shift+Enter from Enter.
    if not tui.view.editor:apply_line_continuation() then
      submit_draft(tui.view, "steer")
    end
  end,
  queue = function(tui)
    submit_draft(tui.view, "queue")
  end,
  take_back = function(tui)
    tui.view:dequeue_to_editor()
  end,
  interrupt = function(tui)
    tui.view:get_conversation():cancel()
  end,
  clear = function(tui)
    if tui.view.editor.buffer.text ~= "" then
      tui.view.editor:set_draft ""
    else
      tui.view:get_conversation():cancel()
      tui.view.footer:show_hint(("Press %s again to quit"):format(tui.keymap:get_label "clear"))
    end
  end,
  quit = function(tui)
    if tui.view.editor.buffer.text == "" then
      tui:request_exit(0)
    else
      tui.view.editor:handle_input({}, "delete_right")
    end
  end,
  paste_image = function(tui)
    tui.view:get_conversation():spawn_task(paste_image, tui)
  end,
  history_search = function(tui)
    tui.view:get_conversation():spawn_task(search_history, tui)
  end,
  external_editor = function(tui)
    tui.view:get_conversation():spawn_task(edit_draft_externally, tui)
  end,
}

--- Runs the extension's key binding or the action that `input` maps to. Returns false if there is none.
---@param tui panto.Tui
---@param input panto.TerminalInput
---@param action? string
---@return boolean
local function run_key_action(tui, input, action)
  local view = tui.view
  local key = input.text == " " and "space" or input.key
  if key and view:get_agent() and action ~= "interrupt" and action ~= "clear" then
    local binding, owner = tui.keymap:find_binding(key)
    if binding and not (binding.fallback and action) then
      view:get_conversation():run_handler(binding.handler, owner)
      return true
    end
  end
  if action and action:find "^/" then
    view:get_conversation():submit(action)
    return true
  elseif VIEW_ACTIONS[action] then
    VIEW_ACTIONS[action](tui)
    return true
  elseif action == "up" and view.editor.buffer.text == "" then
    return view:dequeue_to_editor()
  end
  return false
end

--- Passes `input` to the editor. While the user writes a prompt, the connection to the provider is opened in advance.
---@param view panto.ConversationView
---@param input panto.TerminalInput
---@param action? string
local function edit_draft(view, input, action)
  local is_consumed = view.editor:handle_input(input, action)
  local agent = view:get_agent()
  if is_consumed and agent and view.editor.buffer.text:find "^[^/!]" then
    -- A separate task, so that the key is echoed first.
    async.spawn(function()
      providers.warm_connection(agent.model)
    end)
  end
end

---@param tui panto.Tui
---@param input panto.TerminalInput
---@param action? string
local function route_to_view(tui, input, action)
  local editor = tui.view.editor
  local has_run_action = false
  if not editor.completion:handle_input(input, action) then
    has_run_action = run_key_action(tui, input, action)
    if not has_run_action then
      edit_draft(tui.view, input, action)
    end
  end
  tui.overlays:record_editor_input(editor.buffer.text ~= "", has_run_action)
end

---@class panto.InputRouter
---@field private tui panto.Tui
---@field private pending_action? string The last action, if it displayed a hint about what a second press does.
local InputRouter = {}
InputRouter.__index = InputRouter

---@param input panto.TerminalInput
function InputRouter:route_input(input)
  local tui = self.tui
  local footer = tui.view.footer
  local action = tui.keymap:get_action(input.key)
  tui.screen:request_frame(true)
  local is_second_press = footer.hint ~= nil and action == self.pending_action
  if action == "clear" and is_second_press then
    return tui:request_exit(0)
  end
  footer:clear_hint()
  if input.oversized then
    tui.view.transcript:append_notice("The paste exceeds the limit of 32 MiB; save it and mention the file", "error")
  elseif GLOBAL_ACTIONS[action] then
    GLOBAL_ACTIONS[action](tui)
  elseif tui.overlays:has_focus() then
    local is_dialog = not assert(tui.overlays:get_top_component()).is_fullscreen
    tui.overlays:handle_input(input, action)
    if action == "clear" and is_dialog then
      tui.view:get_conversation():cancel()
    end
  elseif action == "interrupt" and can_open_tree(tui) then
    if is_second_press then
      route_to_view(tui, {}, "/tree")
    else
      footer:show_hint(("Press %s again to go back in the conversation"):format(tui.keymap:get_label "interrupt"))
    end
  else
    route_to_view(tui, input, action)
  end
  self.pending_action = footer.hint and action
end

---@param tui panto.Tui
---@return panto.InputRouter
function M.new(tui)
  return setmetatable({ tui = tui }, InputRouter)
end

return M
