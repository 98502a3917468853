--- The model's reasoning as an extension's renderer displays it. It has the interface of a StreamingText, but all its
--- rows stay in the live region until the text is finished.
local markdown = require "std.frontends.tui.render.markdown"
local renderers = require "std.frontends.tui.renderers"

local M = {}

local MAX_LIVE_ROWS <const> = 12
local DEFAULT_STYLE <const> = { margin = { { "  " } }, style = "thinking italic" }

---@class panto.CustomThinking
---@field kind "thinking"
---@field private extensions panto.ExtensionHost
---@field private deltas string[]
---@field private is_finished boolean
---@field private live_rows panto.Row[]
local CustomThinking = {}
CustomThinking.__index = CustomThinking

---@param delta string
function CustomThinking:append_delta(delta)
  table.insert(self.deltas, delta)
end

function CustomThinking:mark_finished()
  self.is_finished = true
end

---@param width integer
---@param palette panto.Palette
---@return panto.Row[] finished_rows
---@return boolean has_backlog
function CustomThinking:render_slice(width, palette)
  local source = table.concat(self.deltas)
  self.deltas = { source }
  local renderer = self.extensions.registry:get_item("renderer", "thinking")
  local state = { text = source, is_finished = self.is_finished, width = width }
  local default_parts = { { text = source, role = DEFAULT_STYLE.style } }
  local rows = renderer and renderers.render_rows(renderer, self.extensions.ui, state, default_parts, palette)
  rows = rows or markdown.render_rows(source, width, palette, DEFAULT_STYLE)
  if self.is_finished then
    return rows, false
  end
  self.live_rows = table.move(rows, math.max(#rows - MAX_LIVE_ROWS + 1, 1), #rows, 1, {})
  return {}, false
end

---@return panto.Row[]
function CustomThinking:get_live_rows()
  return self.live_rows
end

---@param extensions panto.ExtensionHost
---@return panto.CustomThinking
function M.new(extensions)
  local fields = { kind = "thinking", extensions = extensions, deltas = {}, is_finished = false, live_rows = {} }
  return setmetatable(fields, CustomThinking)
end

return M
