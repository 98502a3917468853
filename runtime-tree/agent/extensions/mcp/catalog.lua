--- Decides which tools are declared to the model and which it must search for, and registers them.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local search = panto.lazy_require(prefix .. ".search")
local tools = require(prefix .. ".tools")

local M = {}

local MAX_DECLARED_TOOLS <const> = 48
local MAX_DECLARED_BYTES <const> = 64 * 1024

--- The tools of one server.
---@class panto.McpToolGroup
---@field server panto.McpServer
---@field definitions? table[] The server's tool list from which `tools` was built.
---@field tools panto.McpTool[]

---@class panto.McpCatalog
---@field private groups panto.McpToolGroup[]
---@field private unregister_callbacks fun()[]
local Catalog = {}
Catalog.__index = Catalog

--- Fails if the tool's name is too long for providers, or its wire name conflicts with another tool's.
---@private
---@param tool panto.Tool
---@return boolean ok
---@return string? err
function Catalog:register_tool(tool)
  local ok, result = pcall(panto.ext.register_tool, tool)
  if not ok then
    return false, tostring(result)
  end
  table.insert(self.unregister_callbacks, result)
  return true
end

---@param a panto.McpToolGroup
---@param b panto.McpToolGroup
---@return boolean
local function is_smaller_group(a, b)
  if #a.tools ~= #b.tools then
    return #a.tools < #b.tools
  end
  return a.server.name < b.server.name
end

--- Registers all or none of each server's tools, the smallest server first, so that one large server does not
--- displace the others.
---@private
---@return panto.McpTool[] deferred_tools The tools that were not registered.
---@return string[] server_names The servers of those tools.
function Catalog:declare_tools()
  table.sort(self.groups, is_smaller_group)
  local deferred_tools, server_names = {}, {}
  local declared_count, declared_bytes = 0, 0
  for _, group in ipairs(self.groups) do
    local total_count = declared_count + #group.tools
    local total_bytes = declared_bytes
    for _, tool in ipairs(group.tools) do
      total_bytes = total_bytes + tool.byte_count
    end
    local is_within_limits = total_count <= MAX_DECLARED_TOOLS and total_bytes <= MAX_DECLARED_BYTES
    if is_within_limits then
      declared_count = total_count
      declared_bytes = total_bytes
    end
    local previous_count = #deferred_tools
    for _, tool in ipairs(group.tools) do
      local is_registered = is_within_limits and tool.is_declarable and self:register_tool(tool)
      if not is_registered then
        table.insert(deferred_tools, tool)
      end
    end
    group.server.deferred_tool_count = #deferred_tools - previous_count
    if group.server.deferred_tool_count > 0 then
      table.insert(server_names, group.server.name)
    end
  end
  table.sort(server_names)
  return deferred_tools, server_names
end

--- Registers the tools again if a server's list has changed, and returns the warnings about the changed lists.
---@return string[] warnings
function Catalog:update_tools()
  local warnings = {}
  local has_changed = false
  for _, group in ipairs(self.groups) do
    if group.definitions ~= group.server.tools then
      local server_tools, server_warnings = tools.build_tools(group.server)
      group.tools = server_tools
      group.definitions = group.server.tools
      has_changed = true
      table.move(server_warnings, 1, #server_warnings, #warnings + 1, warnings)
    end
  end
  if not has_changed then
    return warnings
  end
  for _, unregister in ipairs(self.unregister_callbacks) do
    unregister()
  end
  self.unregister_callbacks = {}
  local deferred_tools, server_names = self:declare_tools()
  if deferred_tools[1] then
    for _, tool in ipairs(search.create_search_tools(deferred_tools, server_names)) do
      local ok, err = self:register_tool(tool)
      if not ok then
        table.insert(warnings, err)
      end
    end
  end
  return warnings
end

---@param servers panto.McpServer[]
---@return panto.McpCatalog
function M.new(servers)
  local groups = {}
  for index, server in ipairs(servers) do
    groups[index] = { server = server, tools = {} }
  end
  return setmetatable({ groups = groups, unregister_callbacks = {} }, Catalog)
end

return M
