--- The text or thinking of a reply while it streams. A burst is rendered in slices, so that input is read between them.
local markdown = require "std.frontends.tui.render.markdown"

local M = {}

local SLICE_BYTES <const> = 2048
local INDENT <const> = { { "  " } }
local STYLES <const> = { text = { margin = INDENT }, thinking = { margin = INDENT, style = "thinking italic" } }

---@class panto.StreamingText
---@field kind "text"|"thinking"
---@field private is_finished boolean
---@field private stream panto.TextStream
---@field private deltas string[] Received since `backlog` was last filled.
---@field private backlog string
---@field private backlog_index integer The first byte of `backlog` that has not been rendered.
local StreamingText = {}
StreamingText.__index = StreamingText

---@param delta string
function StreamingText:append_delta(delta)
  self.deltas[#self.deltas + 1] = delta
end

--- Declares that no more deltas follow.
function StreamingText:mark_finished()
  self.is_finished = true
end

--- Renders the next slice, and returns the rows that it finished.
---@param width integer
---@param palette panto.Palette
---@return panto.Row[] finished_rows
---@return boolean has_backlog
function StreamingText:render_slice(width, palette)
  if self.backlog_index > #self.backlog then
    self.backlog = table.concat(self.deltas)
    self.backlog_index = 1
    self.deltas = {}
  end
  if self.backlog_index <= #self.backlog then
    self.stream:push(self.backlog:sub(self.backlog_index, self.backlog_index + SLICE_BYTES - 1))
    self.backlog_index = self.backlog_index + SLICE_BYTES
  end
  local has_backlog = self.backlog_index <= #self.backlog or self.deltas[1] ~= nil
  if self.is_finished and not has_backlog then
    self.stream:finish()
  end
  return self.stream:take_rows(width, palette), has_backlog
end

---@return panto.Row[]
function StreamingText:get_live_rows()
  return self.stream:get_live_rows()
end

---@param kind "text"|"thinking"
---@return panto.StreamingText
function M.new(kind)
  return setmetatable({
    kind = kind,
    is_finished = false,
    stream = markdown.create_stream(STYLES[kind]),
    deltas = {},
    backlog = "",
    backlog_index = 1,
  }, StreamingText)
end

return M
