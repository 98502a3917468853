--- Emits the output of built-in commands. Each event has a plain `text` for front ends that cannot render more.
local secrets = require "std.system.secrets"

local M = {}

local MAX_LABEL_WIDTH <const> = 24

---@param conversation panto.Conversation
---@param notice string
function M.emit_notice(conversation, notice)
  conversation:emit_event { type = "command_output", text = secrets.redact(notice), is_notice = true }
end

---@param conversation panto.Conversation
---@param title string
---@param rows [string, string][] A label and a value in each row.
function M.emit_table(conversation, title, rows)
  local label_width = 0
  for _, row in ipairs(rows) do
    if #row[1] <= MAX_LABEL_WIDTH then
      label_width = math.max(label_width, #row[1])
    end
  end
  local lines = { title }
  for _, row in ipairs(rows) do
    local label = row[1] .. (" "):rep(label_width - #row[1])
    local value = tostring(row[2]):gsub("\n", "\n" .. (" "):rep(label_width + 4))
    table.insert(lines, ("  %s  %s"):format(label, value):match "^.*%S")
  end
  local plain_text = secrets.redact(table.concat(lines, "\n"))
  conversation:emit_event { type = "command_output", text = plain_text, title = title, rows = rows }
end

return M
