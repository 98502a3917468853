--- Formats the events of a headless run: as JSON for stdout, or as progress for a terminal's stderr.
local json = require "std.json"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_PROGRESS_BYTES <const> = 160

-- These are valid in a JSON string, but some readers treat them as line breaks.
local LINE_BREAK_ESCAPES <const> = { ["\u{85}"] = "\\u0085", ["\u{2028}"] = "\\u2028", ["\u{2029}"] = "\\u2029" }

---@param event panto.Event
---@return string
function M.format_json_line(event)
  if event.type == "result" then
    event = tables.merge({ cost = json.null, session = json.null }, event)
  end
  local line = json.encode(event)
  for character, escape in pairs(LINE_BREAK_ESCAPES) do
    if text.find(line, character) then
      line = line:gsub(character, escape)
    end
  end
  return line .. "\n"
end

--- Returns one line that describes `event`, or nil if it needs none.
---@param event panto.Event
---@param ui panto.Ui
---@return string?
function M.format_progress(event, ui)
  local line
  if event.type == "tool_call" then
    local view = ui.describe { name = event.name, input = event.input }
    line = "· " .. (view and view.title or event.name)
  elseif event.type == "tool_result" and event.is_error then
    line = "  failed: " .. text.tail(event.output, MAX_PROGRESS_BYTES - 20)
  elseif event.type == "retry" then
    line = ("· trying again in %.1f s: %s"):format(event.delay_ms / 1000, event.message)
  elseif event.type == "waiting" and event.what then
    line = "· waiting for " .. event.what
  elseif event.type == "compaction" then
    line = ("· compacted from %d to about %d tokens"):format(event.before, event.after)
  end
  return line and text.summary(line, MAX_PROGRESS_BYTES) .. "\n"
end

return M
