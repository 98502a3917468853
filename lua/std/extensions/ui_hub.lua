--- Connects extensions' notices, dialogs, status items and widgets to the front end, if there is one.
local lazy_require = require "std.util.lazy_require"

local async = require "std.system.async"
local hooks = lazy_require "std.agent.hooks"
local secrets = lazy_require "std.system.secrets"
local text = require "std.util.text"

local M = {}

local RENDERED_ELEMENTS <const> = { header = true, footer = true, activity = true, thinking = true }

---@alias panto.NoticeLevel "info"|"warning"|"error"
---@alias panto.Choice string|{ label: string, description: string?, [any]: any }

---@class panto.SelectOptions
---@field body? table[] View parts to show with the question.
---@field full_body? boolean No part of `body` is truncated, however long it is.
---@field default? integer The index of the choice that is highlighted first.
---@field preview? fun(index: integer) Called when the highlight moves.

--- A full-screen view. `render` returns text, or a list of strings, lines of spans and parts. No function may wait.
---@class panto.ViewDefinition
---@field render fun(view: panto.View, width: integer, height: integer): string|table
---@field handle_key? fun(view: panto.View, key: string): boolean? Returns true to keep Esc from closing the view.
---@field handle_paste? fun(view: panto.View, text: string)

--- An open view, which also has the fields of its definition.
---@class panto.View
---@field close fun(view: panto.View, value: any) Makes `open_view` return `value`.
---@field redraw fun(view: panto.View) Schedules a call of `render`. Every key does so too.
---@field [string] any

--- The functions that a front end supplies. At most one dialog is open at a time.
---@class panto.UiBackend
---@field notify fun(message: string, level: panto.NoticeLevel)
---@field confirm? async fun(question: string, options: { default: boolean?, body: table[]? }): boolean?
---@field select? async fun(title: string, choices: panto.Choice[], options: panto.SelectOptions): integer?
---@field input? async fun(prompt: string, options: { default: string?, secret: boolean?, multiline: boolean? }): string?
---@field open_view? async fun(definition: panto.ViewDefinition): any
---@field write_escape? fun(sequence: string)
---@field changed? fun() Called when a status item or a widget has changed.

---@type panto.UiBackend
local STDERR_BACKEND <const> = {
  notify = function(message)
    io.stderr:write("panto: " .. text.inert(message) .. "\n")
  end,
}

---@class panto.UiHub
---@field ui panto.Ui The public functions, bound to this hub.
---@field statuses table<string, string> The front end shows them in the order of their keys.
---@field widgets table<string, string|table[]> A widget is text, or a list of the parts that tool views use.
---@field package backend panto.UiBackend
---@field private dialog_mutex table
local UiHub = {}
UiHub.__index = UiHub

---@param backend panto.UiBackend
function UiHub:attach_backend(backend)
  self.backend = backend
  self.ui.interactive = backend.select ~= nil
  self.ui.is_terminal = backend.open_view ~= nil
end

--- Calls `show` once earlier dialogs have closed, with the calling hook's timeout paused. Dismissing the dialog of a
--- tool call cancels the later calls of its reply.
---@async
---@param show async fun(...): any, boolean? Returns nil if dismissed, or nil and true if it could not be shown.
---@param ... any
---@return any
function UiHub:show_dialog(show, ...)
  local _pause <close> = hooks.pause_timeout()
  local _lock <close> = self.dialog_mutex:lock()
  local task = async.get_current_task()
  local call_scope = task and task.context.call_scope ---@type panto.CallScope?
  if call_scope and call_scope.is_cancelled() then
    return nil
  end
  local response, is_unavailable = show(...)
  if response == nil and call_scope and not is_unavailable then
    call_scope.cancel_later_calls()
  end
  return response
end

---@package
function UiHub:report_change()
  if self.backend.changed then
    self.backend.changed()
  end
end

--- Removes every status item and widget.
function UiHub:clear_items()
  self.statuses = {}
  self.widgets = {}
  self:report_change()
end

--- Returns the table that extensions see as `ctx.ui`. Its functions are called with a dot.
---@param hub panto.UiHub
---@param registry panto.Registry
---@return panto.Ui
local function create_public_ui(hub, registry)
  ---@class panto.Ui
  ---@field interactive boolean Whether dialogs are shown to a user.
  ---@field is_terminal boolean Whether the front end is the terminal interface.
  local ui = { interactive = false, is_terminal = false }

  --- Shows a notice, with known secrets redacted. Without a front end it is written to stderr.
  ---@param message string
  ---@param level? panto.NoticeLevel The default is "info".
  function ui.notify(message, level)
    hub.backend.notify(secrets.redact(tostring(message)), level or "info")
  end

  --- Asks a yes-or-no question. Returns false if the dialog is dismissed.
  ---@async
  ---@param question string
  ---@param options? { default: boolean?, body: table[]? } `default` is also the result when no user can be asked.
  ---@return boolean
  function ui.confirm(question, options)
    options = options or {}
    if not hub.backend.confirm then
      return options.default or false
    end
    return hub:show_dialog(hub.backend.confirm, question, options) or false
  end

  --- Asks the user to pick one of `choices`. Returns nil if the dialog is dismissed or no user can be asked.
  ---@async
  ---@generic T: panto.Choice
  ---@param title string
  ---@param choices T[]
  ---@param options? panto.SelectOptions
  ---@return T? choice
  ---@return integer? index
  function ui.select(title, choices, options)
    if not hub.backend.select then
      return nil, nil
    end
    local index = hub:show_dialog(hub.backend.select, title, choices, options or {})
    return choices[index], index
  end

  --- Asks for text. Returns nil if the dialog is dismissed.
  ---@async
  ---@param prompt string
  ---@param options? { default: string?, secret: boolean?, multiline: boolean? } `default` is also the result when no
  --- user can be asked. With `multiline`, the text may have several lines.
  ---@return string?
  function ui.input(prompt, options)
    options = options or {}
    if not hub.backend.input then
      return options.default
    end
    return hub:show_dialog(hub.backend.input, prompt, options)
  end

  --- Shows a full-screen view, and returns the value that is passed to `view:close`. Returns nil if the view is
  --- dismissed, or outside the terminal interface. Raises if one of the view's functions does.
  ---@async
  ---@param definition panto.ViewDefinition
  ---@return any value
  function ui.open_view(definition)
    assert(type(definition) == "table" and type(definition.render) == "function", "a view needs a render function")
    if not hub.backend.open_view then
      return nil
    end
    local _pause <close> = hooks.pause_timeout()
    return hub.backend.open_view(definition)
  end

  --- Sets a short item in the footer.
  ---@param key string
  ---@param value? string Nil removes the item.
  function ui.status(key, value)
    if type(value) == "table" then
      error("ui.status: `value` must be of type string, not table; ui.widget shows view parts", 2)
    end
    hub.statuses[tostring(key)] = value ~= nil and tostring(value) or nil
    hub:report_change()
  end

  --- Sets a block above the editor.
  ---@param key string
  ---@param content? string|table[] Nil removes the block.
  function ui.widget(key, content)
    hub.widgets[tostring(key)] = content
    hub:report_change()
  end

  --- Replaces how the terminal interface draws an element. A renderer that raises is reported and removed.
  ---@param element "header"|"footer"|"activity"|"thinking"
  ---@param render fun(state: table, default_parts: panto.ViewPart[]): (string|table)? Returns nil for the default.
  ---@return fun() unregister
  function ui.set_renderer(element, render)
    assert(RENDERED_ELEMENTS[element], 'element must be "header", "footer", "activity" or "thinking"')
    assert(type(render) == "function", "render must be a function")
    local renderer = { element = element, render = render }
    local remove_item = registry:add_item("renderer", element, renderer)
    function renderer.unregister()
      remove_item()
      hub:report_change()
    end
    hub:report_change()
    return renderer.unregister
  end

  --- Writes an escape sequence, such as an OSC, to the terminal as it is. It must not print or move the cursor. Does
  --- nothing in other front ends, or while another program has the terminal.
  ---@param sequence string
  function ui.write_escape(sequence)
    assert(type(sequence) == "string" and sequence:find "^[\a\27]", "sequence must start with ESC or BEL")
    if hub.backend.write_escape then
      hub.backend.write_escape(sequence)
    end
  end

  --- Replaces the view of a tool's calls, whichever entry registered the tool.
  ---@param tool_name string
  ---@param view fun(call: table): table
  ---@return fun() unregister
  function ui.tool_view(tool_name, view)
    assert(type(tool_name) == "string" and type(view) == "function", "a tool view needs a tool's name and a function")
    return registry:add_item("view", tool_name, view)
  end

  --- Sets how the terminal shows the session entries of `kind`. Without a view they are not shown.
  ---@param kind string
  ---@param view fun(data: any): string|table[] Returns text or view parts.
  ---@return fun() unregister
  function ui.entry_view(kind, view)
    assert(type(kind) == "string", "ui.entry_view: `kind` must be of type string")
    assert(type(view) == "function", "ui.entry_view: `view` must be of type function")
    return registry:add_item("entry_view", kind, view)
  end

  --- Returns the active view of a tool.
  ---@param tool_name string
  ---@return (fun(call: table): table)?
  function ui.view_of(tool_name)
    return registry:get_item("view", tool_name) or (registry:get_item("tool", tool_name) or {}).view
  end

  --- Returns the result of the tool's view for `call`, or nil if there is no view, or it raises or returns no title.
  ---@param call panto.ShownCall
  ---@param fallback_view? fun(call: table): table The view of a tool that is not registered.
  ---@return panto.ToolView?
  function ui.describe(call, fallback_view)
    local view = ui.view_of(call.name) or fallback_view
    if not view then
      return nil
    end
    local ok, description = pcall(view, call)
    if ok and type(description) == "table" and type(description.title) == "string" then
      return description
    end
    return nil
  end

  return ui
end

---@param registry panto.Registry
---@return panto.UiHub
function M.new(registry)
  local self =
    setmetatable({ backend = STDERR_BACKEND, statuses = {}, widgets = {}, dialog_mutex = async.mutex() }, UiHub)
  self.ui = create_public_ui(self, registry)
  return self
end

return M
