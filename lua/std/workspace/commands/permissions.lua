--- /permissions: shows the policy, and switches read-only mode for planning.
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local OPTIONS <const> = { "read-only", "read-only on", "read-only off", "forget" }

---@param lines string[]
---@param title string
---@param items string[]
local function append_list(lines, title, items)
  if items[1] then
    table.insert(lines, ("\n%s\n  %s"):format(title, table.concat(items, "\n  ")))
  end
end

---@param host panto.AgentHost
---@param rules panto.Rules
---@return string
local function describe_sandbox(host, rules)
  local support = host.permissions:get_sandbox_support(host.config)
  if not support.available then
    return ("Commands: each counts as unconfined, since %s."):format(support.unavailable_reason)
  end
  return ("Commands: confined by %s, %s the network."):format(support.name, rules.network and "with" or "without")
end

---@param ctx panto.CommandContext
---@return string
local function describe_policy(ctx)
  local context = ctx.permissions:get_context()
  if not context then
    return "Everything is allowed and no command is confined (allow_all). /permissions read-only overrides that."
  end
  local rules = context.rules
  local approvals = assert(context.approvals)
  local lines = { "Project: " .. paths.display(rules.project) }
  if context.read_only then
    table.insert(lines, "Read-only: on. Only temporary files are written. /permissions read-only turns it off.")
  else
    table.insert(lines, "Read-only: off. /permissions read-only turns it on, for planning.")
  end
  table.insert(lines, describe_sandbox(ctx.agent.host, rules))
  local ask_patterns = table.concat(rules.written.ask, ", "):gsub("%*", "anything else")
  table.insert(lines, "Asks about: " .. (ask_patterns ~= "" and ask_patterns or "nothing"))
  append_list(lines, "Granted", rules.written.grant)
  append_list(lines, "Denied", rules.written.deny)
  append_list(lines, "Hidden", tables.map(ctx.permissions:hidden_paths(), paths.display))
  append_list(lines, "Approved for this session", approvals.session)
  append_list(lines, "Approved permanently in this project (/permissions forget revokes them)", approvals.always)
  return table.concat(lines, "\n")
end

---@param prefix string
---@return string[]
function M.complete_arguments(_, prefix)
  return tables.filter(OPTIONS, function(option)
    return text.starts_with(option, prefix)
  end)
end

---@param conversation panto.Conversation
---@param arguments string
---@param ctx panto.CommandContext
---@return string? output
---@return string? err
function M.run_command(conversation, arguments, ctx)
  local option = arguments:gsub("%s+", " ")
  if option == "" then
    return describe_policy(ctx)
  elseif not tables.find_index(OPTIONS, option) then
    local hint = text.format_suggestion(option, OPTIONS)
    return nil, ("%q is not an option%s; use read-only [on|off] or forget"):format(option, hint)
  elseif option == "forget" then
    local revoked, err = ctx.permissions:get_approvals():revoke_all()
    return revoked and "This project's approvals are revoked.", err
  end
  local is_read_only = option == "read-only on"
  if option == "read-only" then
    is_read_only = not conversation.permission_flags.read_only
  end
  conversation:set_read_only(is_read_only)
  if is_read_only then
    return "Read-only is on: the agent can look and plan, and must ask to change anything."
  end
  return "Read-only is off."
end

return M
