--- Describes the content that the entries have loaded.
local content = require "std.extensions.content"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Returns what has been loaded besides rule files, as phrases such as "3 skills".
---@param host panto.ExtensionHost
---@return string[]
function M.summarize_content(host)
  local counts = content.get_state(host).counts
  local other_agents = host:get_config().other_agents or { deny_rule_count = 0, server_names = {} }
  return tables.map({
    { count = counts.skills, noun = "skill" },
    { count = counts.commands, noun = "command" },
    { count = counts.agents, noun = "subagent profile" },
    { count = other_agents.deny_rule_count, noun = "imported deny rule" },
    { count = #other_agents.server_names, noun = "imported MCP server" },
  }, function(item)
    return (item.count or 0) > 0 and text.format_count(item.count, item.noun) or nil
  end)
end

return M
