--- The record of the conversation. Each item is rendered once, into the scrollback. Only the streaming text, the
--- open group of calls and the running calls are in the live region.
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local call_groups = lazy_require "std.frontends.tui.components.transcript.call_group"
local custom_thinking = lazy_require "std.frontends.tui.components.transcript.custom_thinking"
local streaming_texts = lazy_require "std.frontends.tui.components.transcript.streaming_text"
local tool_renderer = lazy_require "std.frontends.tui.render.tool"

local M = {}

local MAX_LIVE_CALLS <const> = 8
local MAX_NOTICE_BYTES <const> = 64 << 10
local MAX_PROGRESS_BYTES <const> = 16 << 10
local SLOW_VIEW_SECONDS <const> = 1
local NOTICE_PREFIXES <const> =
  { info = { "· ", "muted" }, warning = { "! ", "warning" }, error = { "✗ ", "error" } }
local NOTICE_GROUP <const> = {}

--- Returns rows, and true if it must be called again for more.
---@alias panto.ItemRenderer fun(width: integer, palette: panto.Palette): panto.Row[], boolean?

--- A call with a `view` uses it instead of the registered one.
---@alias panto.TranscriptCall panto.ShownCall|{ view: function? }

---@class panto.Transcript: panto.Component
---@field is_expanded boolean Tool calls display all of their output.
---@field private screen panto.Screen
---@field private keymap panto.Keymap
---@field extensions panto.ExtensionHost
---@field private pending_items { render_rows: panto.ItemRenderer, group: any }[]
---@field private pending_index integer The first of `pending_items` that has not been flushed.
---@field private last_group any The group of the last flushed row.
---@field private streaming_text? panto.StreamingText|panto.CustomThinking
---@field private call_group? panto.CallGroup The last finished calls. They stay in the live region while more can join them.
---@field private group_call? panto.TranscriptCall Displays `call_group`.
---@field running_calls panto.TranscriptCall[]
---@field private slow_views table<function, true>
local Transcript = {}
Transcript.__index = Transcript

--- Appends an item. A blank row separates it from the previous one, unless both have the same `group`.
---@param render_rows panto.ItemRenderer
---@param group? any
function Transcript:append_item(render_rows, group)
  self:finish_call_group()
  table.insert(self.pending_items, { render_rows = render_rows, group = group or render_rows })
  self.screen:request_frame()
end

---@param message string
---@param level? panto.NoticeLevel
function Transcript:append_notice(message, level)
  local prefix = NOTICE_PREFIXES[level] or NOTICE_PREFIXES.info
  self:append_item(function(width, palette)
    local content = text.head(message, MAX_NOTICE_BYTES):gsub("\n$", "")
    if #message > MAX_NOTICE_BYTES then
      content = content .. "…"
    end
    return layout.render_rows({ { content, prefix[2] } }, width, palette, { prefix })
  end, NOTICE_GROUP)
end

--- Ends the streaming text, if there is one.
function Transcript:finish_text()
  local streaming_text = self.streaming_text
  if not streaming_text then
    return
  end
  self.streaming_text = nil
  streaming_text:mark_finished()
  self:append_item(function(width, palette)
    return streaming_text:render_slice(width, palette)
  end, streaming_text)
end

---@param kind "text"|"thinking"
---@param delta string
function Transcript:append_text(kind, delta)
  if not (self.streaming_text and self.streaming_text.kind == kind) then
    self:finish_text()
    self:finish_call_group()
    if kind == "thinking" and self.extensions.registry:get_item("renderer", "thinking") then
      self.streaming_text = custom_thinking.new(self.extensions)
    else
      self.streaming_text = streaming_texts.new(kind)
    end
  end
  assert(self.streaming_text):append_delta(delta)
  self.screen:request_frame()
end

--- Returns the view of the tool `name`, wrapped to run in its own coroutine, where the watchdog aborts an endless loop
--- instead of suspending the frame. A view that was slow once is not called again.
---@private
---@param name string
---@return function?
function Transcript:get_guarded_view(name)
  local view = self.extensions.ui.view_of(name)
  if not view or self.slow_views[view] then
    return nil
  end
  return function(call)
    local start_time = os.clock()
    local ok, result = coroutine.resume(coroutine.create(view), call)
    if os.clock() - start_time > SLOW_VIEW_SECONDS then
      self.slow_views[view] = true
    end
    if not ok then
      error(result, 0)
    end
    return result or nil
  end
end

---@private
---@param call panto.TranscriptCall
---@param is_expanded boolean
---@param width integer
---@param palette panto.Palette
---@return panto.Row[]
function Transcript:render_call(call, is_expanded, width, palette)
  return tool_renderer.render_rows(call, {
    view = call.view or self:get_guarded_view(call.name),
    expanded = is_expanded,
    hint = self.keymap:get_label "toggle_tools",
    width = width,
    palette = palette,
  })
end

---@param call panto.TranscriptCall
function Transcript:start_call(call)
  self:finish_text()
  table.insert(self.running_calls, call)
  self.screen:request_frame()
end

--- Appends to the output of a running call. Only the last MAX_PROGRESS_BYTES are retained.
---@param call panto.TranscriptCall
---@param output string
function Transcript:append_progress(call, output)
  call.progress = text.tail((call.progress or "") .. text.tail(output, MAX_PROGRESS_BYTES), MAX_PROGRESS_BYTES)
  self.screen:request_frame()
end

--- Appends the open group of calls, if there is one, so that no later call joins it.
function Transcript:finish_call_group()
  local call = self.group_call
  if call then
    self.call_group = nil
    self.group_call = nil
    self:append_item(function(width, palette)
      return self:render_call(call, false, width, palette)
    end)
  end
end

--- Adds `call` to the open group or to a new one. Returns false if it must be displayed on its own, as a call is whose
--- view an extension has replaced.
---@private
---@param call panto.TranscriptCall
---@return boolean
function Transcript:add_to_call_group(call)
  if not call_groups.is_groupable(call) or self.extensions.registry:get_item("view", call.name) then
    return false
  end
  local view = self.extensions.ui.describe(call)
  if not view then
    return false
  elseif not (self.call_group and self.call_group:add_call(call, view)) then
    self:finish_call_group()
    self.call_group = call_groups.new(call, view)
  end
  self.group_call = self.call_group and self.call_group:get_display_call()
  self.screen:request_frame()
  return self.call_group ~= nil
end

--- Appends a finished call, which need not have been started.
---@param call panto.TranscriptCall With its output.
---@param is_always_expanded? boolean
function Transcript:finish_call(call, is_always_expanded)
  tables.remove_value(self.running_calls, call)
  local is_expanded = is_always_expanded or self.is_expanded
  if is_expanded or not self:add_to_call_group(call) then
    self:append_item(function(width, palette)
      return self:render_call(call, is_expanded, width, palette)
    end)
  end
end

--- Sets whether later tool calls display all of their output.
---@param is_expanded boolean
function Transcript:set_expanded(is_expanded)
  self.is_expanded = is_expanded
end

--- Returns the rows that have been finished since the last call.
---@param width integer
---@param palette panto.Palette
---@param budget_ms number Rendering stops after this long, and the next call continues it.
---@return panto.Row[] finished_rows
---@return boolean has_backlog
function Transcript:flush_rows(width, palette, budget_ms)
  local finished_rows = {}
  local deadline = uv.hrtime() + budget_ms * 1e6
  local function append_rows(rows, group)
    if not rows[1] then
      return
    elseif group ~= self.last_group then
      table.insert(finished_rows, "")
      self.last_group = group
    end
    tables.extend(finished_rows, rows)
  end

  while self.pending_items[self.pending_index] do
    if uv.hrtime() >= deadline then
      return finished_rows, true
    end
    local item = self.pending_items[self.pending_index]
    local ok, result, has_more = pcall(item.render_rows, width, palette)
    if ok then
      append_rows(result, item.group)
    else
      local warning = { "failed to render this item: " .. tostring(result), "warning" }
      append_rows(layout.render_rows({ warning }, width, palette), item.group)
    end
    if not has_more then
      self.pending_index = self.pending_index + 1
    end
  end
  self.pending_items = {}
  self.pending_index = 1

  while self.streaming_text do
    local rows, has_backlog = self.streaming_text:render_slice(width, palette)
    append_rows(rows, self.streaming_text)
    if not has_backlog or uv.hrtime() > deadline then
      return finished_rows, has_backlog
    end
  end
  return finished_rows, false
end

--- Renders the live rows, which continue those of the last `flush_rows`.
function Transcript:render(width, _, palette)
  local rows = {}
  if self.pending_items[1] then
    return rows
  elseif self.streaming_text then
    local text_rows = self.streaming_text:get_live_rows()
    if text_rows[1] and self.last_group ~= self.streaming_text then
      table.insert(rows, "")
    end
    tables.extend(rows, text_rows)
  end
  if self.group_call then
    table.insert(rows, "")
    tables.extend(rows, self:render_call(self.group_call, false, width, palette))
  end
  for index = 1, math.min(#self.running_calls, MAX_LIVE_CALLS) do
    table.insert(rows, "")
    tables.extend(rows, self:render_call(self.running_calls[index], self.is_expanded, width, palette))
  end
  local hidden_count = #self.running_calls - MAX_LIVE_CALLS
  if hidden_count > 0 then
    table.insert(rows, layout.render_row({ { ("  and %d more"):format(hidden_count), "muted" } }, width, palette))
  end
  return rows
end

---@param screen panto.Screen
---@param keymap panto.Keymap
---@param extensions panto.ExtensionHost The source of tool views and renderers.
---@return panto.Transcript
function M.new(screen, keymap, extensions)
  return setmetatable({
    screen = screen,
    keymap = keymap,
    extensions = extensions,
    is_expanded = false,
    pending_items = {},
    pending_index = 1,
    running_calls = {},
    slow_views = {},
  }, Transcript)
end

return M
