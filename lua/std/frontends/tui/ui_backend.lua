--- Implements `panto.ext.ui` on a Tui: notices go to the transcript, and dialogs to the overlay stack.
local async = require "std.system.async"
local lazy_require = require "std.util.lazy_require"

local custom_views = lazy_require "std.frontends.tui.components.custom_view"
local pickers = lazy_require "std.frontends.tui.components.dialogs.picker"
local text_inputs = lazy_require "std.frontends.tui.components.dialogs.text_input"

local M = {}

--- Shows a dialog. During a turn the user may not expect it, so it is debounced and sends a desktop notification.
---@async
---@param tui panto.Tui
---@param title string
---@param create_component fun(close: fun(result: any)): panto.Component
---@return any result
local function show_dialog(tui, title, create_component)
  local agent = tui.view:get_agent()
  if not (agent and agent:busy()) then
    return tui.overlays:show_component(create_component)
  end
  local _ <close> = async.defer(tui.view.activity:schedule_notification(tostring(title)))
  return (tui.overlays:show_component(create_component, true))
end

---@async
---@param tui panto.Tui
---@param title string
---@param choices panto.Choice[]
---@param options panto.SelectOptions
---@return integer? index
local function show_picker(tui, title, choices, options)
  return show_dialog(tui, title, function(close)
    return pickers.new(title, choices, options, tui.keymap, close)
  end)
end

---@param tui panto.Tui
---@return panto.UiBackend
function M.create_backend(tui)
  return {
    notify = function(message, level)
      tui.view.transcript:append_notice(message, level)
    end,
    select = function(title, choices, options)
      return show_picker(tui, title, choices, options)
    end,
    confirm = function(question, options)
      local picker_options = { body = options.body, default = options.default and 1 or 2 }
      local index = show_picker(tui, question, { "Yes", "No" }, picker_options)
      return index and index == 1
    end,
    input = function(prompt, options)
      return show_dialog(tui, prompt, function(close)
        return text_inputs.new(prompt, options, tui.keymap, close)
      end)
    end,
    open_view = function(definition)
      return custom_views.open_view(tui, definition)
    end,
    write_escape = function(sequence)
      if tui.terminal.is_active then
        tui.terminal:write(sequence)
      end
    end,
    changed = function()
      tui.view.widgets:invalidate_cache()
      tui.screen:request_frame()
    end,
  }
end

return M
