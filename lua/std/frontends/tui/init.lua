--- The terminal interface. A Tui owns one terminal and everything displayed on it. It draws the editor and accepts
--- input before the workspace loads.
local ExtensionHost = require "std.extensions.host"
local async = require "std.system.async"
local compositor = require "std.frontends.tui.compositor"
local conversation_views = require "std.frontends.tui.conversation_view"
local exit_status = require "std.system.exit_status"
local histories = require "std.frontends.tui.components.editor.history"
local input_routers = require "std.frontends.tui.input_router"
local keymaps = require "std.frontends.tui.keymap"
local lazy_require = require "std.util.lazy_require"
local overlay_stacks = require "std.frontends.tui.overlay_stack"
local process_hooks = require "std.frontends.tui.process_hooks"
local screens = require "std.frontends.tui.terminal.screen"
local terminals = require "std.frontends.tui.terminal"
local theme_states = require "std.frontends.tui.theme_state"
local ui_backend = require "std.frontends.tui.ui_backend"
local uv = require "luv"

local startup = lazy_require "std.frontends.tui.startup"
local workspace_loaders = lazy_require "std.frontends.tui.workspace_loader"

local M = {}

local HANGUP_STATUS <const> = 128 + uv.constants.SIGHUP
local CLOSE_TIMEOUT_MS <const> = 3000

---@class panto.Tui
---@field terminal panto.Terminal
---@field screen panto.Screen
---@field keymap panto.Keymap
---@field theme_state panto.ThemeState
---@field overlays panto.OverlayStack
---@field history panto.PromptHistory
---@field extensions panto.ExtensionHost Exists before the workspace, so that loading can show notices and dialogs.
---@field view panto.ConversationView
---@field workspace_loader panto.WorkspaceLoader Nil until the first frame has been drawn.
---@field sets_title? boolean `[tui] title`
---@field clipboard_images? panto.ClipboardImages Nil until the first image is pasted.
---@field package input_router panto.InputRouter
---@field private exit_status? integer Set by the first `request_exit`.
---@field private exit_error? string
---@field private on_exit_request? fun()
local Tui = {}
Tui.__index = Tui

--- Makes `run_until_exit` return. Only the first call has an effect.
---@param status integer
---@param err? any
function Tui:request_exit(status, err)
  if self.exit_status then
    return
  end
  self.exit_status = status
  self.exit_error = err and tostring(err)
  if self.on_exit_request then
    self.on_exit_request()
  end
end

--- Spawns a task whose failure ends the interface.
---@private
---@param body async fun(...)
---@param ... any
---@return panto.Task
function Tui:spawn_critical_task(body, ...)
  local task = async.spawn(body, ...):mark_observed()
  task:add_done_callback(function()
    local ok, err = task:join()
    if not ok and not async.is_cancelled(err) then
      self:request_exit(exit_status.FAILED, os.getenv "PANTO_DEBUG" and task.traceback or err)
    end
  end)
  return task
end

---@private
---@async
---@param launch panto.Launch
function Tui:start_conversation(launch)
  async.checkpoint()
  self.workspace_loader = workspace_loaders.new(self, launch)
  local ok, err = startup.start_conversation(self, launch)
  if not ok then
    self:request_exit(exit_status.BAD_USAGE, err)
  end
end

--- Cancels the running work, runs the `shutdown` hooks and saves the session.
---@private
---@async
function Tui:close_conversation()
  local conversation = self.view:get_conversation()
  -- `async.timeout` would wait for a hook that is shielded from cancellation.
  local close_task = async.spawn(conversation.close, conversation)
  async.wait(function(wake)
    close_task:add_done_callback(wake)
    return async.after(CLOSE_TIMEOUT_MS, wake)
  end)
  self.view.transcript:finish_call_group()
  self.view.transcript:finish_text()
  if self.extensions.workspace then
    self.extensions.workspace:run_shutdown_hooks()
  end
  local session = conversation.agent and conversation.agent.session
  if session then
    session:sync_log()
    session:close()
    if session.log and session.view.messages[1] and not session.log.write_error then
      self.view.transcript:append_notice("To resume this session: panto --resume " .. session.id)
    end
  end
end

--- Puts the terminal in raw mode and starts reading its input.
---@return true? ok
---@return string? err
function Tui:open_terminal()
  return self.terminal:open_device {
    on_input = function(input)
      if not self.exit_status then
        self.input_router:route_input(input)
      end
    end,
    on_change = function()
      self.screen:request_frame(true)
    end,
    on_disconnect = function()
      self:request_exit(HANGUP_STATUS)
    end,
  }
end

--- Runs the interface on the open terminal until `request_exit` is called, and then restores the terminal.
---@async
---@param launch panto.Launch
---@return integer status
---@return string? err
function Tui:run_until_exit(launch)
  local _restore_terminal <close> = async.defer(function()
    pcall(self.screen.erase_live_region, self.screen)
    self.terminal:leave_raw_mode()
  end)
  self.screen:draw_frame()
  local draw_task = self:spawn_critical_task(self.screen.run_draw_loop, self.screen)
  local _stop_drawing <close> = async.defer(function()
    draw_task:cancel()
  end)
  local startup_task = self:spawn_critical_task(self.start_conversation, self, launch)
  if not self.exit_status then
    async.wait(function(wake)
      self.on_exit_request = wake
    end)
  end
  startup_task:cancel()
  self:close_conversation()
  if self.clipboard_images then
    self.clipboard_images:remove_files()
  end
  return self.exit_status, self.exit_error
end

--- Creates an interface for `terminal`. This changes no process-wide state.
---@param terminal panto.Terminal
---@return panto.Tui
function M.new(terminal)
  local self = setmetatable({ terminal = terminal, extensions = ExtensionHost.new(), history = histories.new() }, Tui)
  self.keymap = keymaps.new(self.extensions.registry)
  self.theme_state = theme_states.new(terminal, self.extensions.registry)
  self.screen = screens.new(terminal, function(width, height, is_final)
    return compositor.compose_frame(self, width, height, is_final)
  end)
  self.overlays = overlay_stacks.new(self.screen)
  self.view = conversation_views.new(self)
  self.input_router = input_routers.new(self)
  self.extensions.ui_hub:attach_backend(ui_backend.create_backend(self))
  return self
end

--- Runs the interface on the controlling terminal, with the process's signals and output redirected to it.
---@async
---@param launch panto.Launch
---@return integer status
---@return string? err
function M.run(launch)
  local tui = M.new(terminals.new())
  process_hooks.handle_signals(tui)
  local is_open, err = tui:open_terminal()
  if not is_open then
    return exit_status.BAD_USAGE, err
  end
  process_hooks.wrap_os_exit(tui)
  local _ <close> = async.defer(process_hooks.redirect_output(tui.extensions.ui))
  local status, exit_error = tui:run_until_exit(launch)
  return status, exit_error
end

return M
