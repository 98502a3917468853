--- /help and /reload.
local output = require "std.workspace.commands.output"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@param conversation panto.Conversation
---@param ctx panto.CommandContext|panto.TuiContext
function M.show_help(conversation, _, ctx)
  local command_rows = tables.map(conversation.workspace.registry:list_items "command", function(command)
    local usage = "/" .. command.name
    if command.arguments then
      usage = usage .. " " .. tostring(command.arguments)
    end
    return { usage, command.description or "" }
  end)
  output.emit_table(conversation, "Commands", command_rows)
  if ctx.tui then
    local key_rows = tables.map(ctx.tui.keys(), function(key)
      return { key.keys, key.description }
    end)
    table.insert(key_rows, { "@path", "Attach a file, a directory listing or an image" })
    table.insert(key_rows, { "!command", "Run a command and show the model; !! keeps it to yourself" })
    output.emit_table(conversation, "Keys", key_rows)
  end
end

---@async
---@param conversation panto.Conversation
---@return nil
---@return any err
function M.reload_workspace(conversation)
  local ok, err = conversation:reload()
  if not ok then
    return nil, err
  end
  local active_entries = tables.filter(conversation.workspace.extensions.report.entries, function(entry)
    return entry.state == "active"
  end)
  output.emit_notice(conversation, "Reloaded the settings and " .. text.format_count(#active_entries, "extension"))
end

return M
