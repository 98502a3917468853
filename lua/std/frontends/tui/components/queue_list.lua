--- Lists the input that is waiting in a conversation's queue.
local layout = require "std.frontends.tui.render.layout"
local text = require "std.util.text"

local M = {}

local MAX_ENTRY_ROWS <const> = 4

---@class panto.QueueList: panto.Component
---@field private view panto.ConversationView
---@field private keymap panto.Keymap
local QueueList = {}
QueueList.__index = QueueList

function QueueList:render(width, _, palette)
  local conversation = self.view.conversation
  if not conversation then
    return {}
  end
  local entries, steering_count = conversation:list_queued()
  if not entries[1] then
    return {}
  end
  local rows = {}
  local hidden_count = math.max(#entries - MAX_ENTRY_ROWS, 0)
  for index = hidden_count + 1, #entries do
    local label = { index <= steering_count and "  ↳ steering: " or "  ↳ queued: ", "muted" }
    table.insert(rows, layout.render_row({ label, { text.summary(entries[index], width * 4) } }, width, palette))
  end
  local hint = self.keymap:get_label "take_back" .. " to take back"
  if hidden_count > 0 then
    hint = ("and %d before · %s"):format(hidden_count, hint)
  end
  table.insert(rows, layout.render_row({ { "    " .. hint, "muted" } }, width, palette))
  return rows
end

---@param view panto.ConversationView
---@param keymap panto.Keymap
---@return panto.QueueList
function M.new(view, keymap)
  return setmetatable({ view = view, keymap = keymap }, QueueList)
end

return M
