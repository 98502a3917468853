--- The full-screen overlay of `ui.open_view`, which runs the functions of a view's definition.
local content_renderer = require "std.frontends.tui.render.content"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@class panto.CustomView: panto.Component
---@field private definition panto.ViewDefinition
---@field package view panto.View
---@field private is_closed boolean
---@field private on_close fun(result: { value: any, err: string? })
local CustomView = {}
CustomView.__index = CustomView

---@package
---@param result { value: any, err: string? }
function CustomView:close_view(result)
  if not self.is_closed then
    self.is_closed = true
    self.on_close(result)
  end
end

--- Calls `callback` in its own coroutine, where the watchdog aborts an endless loop. An error closes the view.
---@private
---@param callback function
---@param ... any
---@return any result
function CustomView:run_callback(callback, ...)
  local ok, result = coroutine.resume(coroutine.create(callback), ...)
  if ok then
    return result
  end
  self:close_view { err = tostring(result) }
end

function CustomView:render(width, height, palette)
  local rows = self:run_callback(function()
    return content_renderer.render_items(self.definition.render(self.view, width, height), width, height, palette)
  end)
  return rows or {}
end

function CustomView:handle_input(input, action)
  local definition = self.definition
  if action == "clear" then
    return false
  elseif input.paste and definition.handle_paste then
    self:run_callback(definition.handle_paste, self.view, input.paste)
  elseif input.key and definition.handle_key then
    return self:run_callback(definition.handle_key, self.view, input.key) == true
  elseif input.text and definition.handle_key then
    for character in text.inert(input.text):gmatch(utf8.charpattern) do
      if not self.is_closed then
        self:run_callback(definition.handle_key, self.view, character)
      end
    end
  end
  return false
end

--- Shows the view until it is closed. Raises if one of its functions has raised.
---@async
---@param tui panto.Tui
---@param definition panto.ViewDefinition
---@return any value
function M.open_view(tui, definition)
  local result = tui.overlays:show_component(function(close)
    local fields = { definition = definition, is_fullscreen = true, is_closed = false, on_close = close }
    local component = setmetatable(fields, CustomView)
    component.view = tables.merge(definition, {
      close = function(_, value)
        component:close_view { value = value }
      end,
      redraw = function()
        tui.screen:request_frame()
      end,
    })
    return component
  end)
  if result and result.err then
    error("the view failed: " .. result.err, 0)
  end
  return result and result.value
end

return M
