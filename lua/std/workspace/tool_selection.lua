--- Limits the tools of a workspace's agents to those that `--tools` names.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Returns a function that lists the selected tools. It follows the registry, because tools are registered and
--- replaced during a run, and returns the same list for as long as the registry does.
---@param registry panto.Registry
---@param tool_names string[]
---@return fun(): panto.Tool[] list_tools
function M.create_lister(registry, tool_names)
  local registered_tools, selected_tools
  return function()
    local tools = registry:list_items "tool"
    if tools ~= registered_tools then
      registered_tools = tools
      selected_tools = tables.filter(tools, function(tool)
        return tables.find_index(tool_names, tool.name) ~= nil
      end)
    end
    return selected_tools
  end
end

---@param registry panto.Registry
---@param name string
---@return string
function M.describe_unknown_tool(registry, name)
  local active_names = tables.map(registry:list_items "tool", function(tool)
    return tool.name
  end)
  local similar_tool = registry:find_tool_by_wire_name(name)
  local hint = text.format_suggestion(similar_tool and similar_tool.name or name, active_names)
  return ("no active tool is named %s%s"):format(name, hint)
end

--- Returns the error for the first of `tool_names` that no tool has. MCP servers register their tools after the start.
---@param registry panto.Registry
---@param tool_names string[]
---@return string? err
function M.check_names(registry, tool_names)
  for _, name in ipairs(tool_names) do
    if not (registry:get_item("tool", name) or text.starts_with(name, "mcp.")) then
      return "--tools: " .. M.describe_unknown_tool(registry, name)
    end
  end
end

return M
