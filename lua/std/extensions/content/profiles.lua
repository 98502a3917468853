--- Maps the tool and model names in a subagent profile of Claude Code to panto's.
local deny_rules = require "std.services.config.other_agents.deny_rules"
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local EDIT_TOOLS <const> = { "std.edit", "std.apply_patch" }
local TOOLS_BY_CLAUDE_NAME <const> = {
  AskUserQuestion = { "std.ask_user" },
  Bash = { "std.shell", "std.job" },
  BashOutput = { "std.job" },
  Edit = EDIT_TOOLS,
  Glob = { "std.find" },
  Grep = { "std.grep" },
  KillShell = { "std.job" },
  LS = { "std.find" },
  MultiEdit = EDIT_TOOLS,
  NotebookEdit = EDIT_TOOLS,
  NotebookRead = { "std.read" },
  Read = { "std.read" },
  Skill = { "std.skill" },
  WebFetch = { "std.fetch" },
  WebSearch = { "std.web_search" },
  Write = { "std.write" },
}
local CLAUDE_MODELS <const> = tables.to_set { "sonnet", "opus", "haiku", "fable" }

--- Returns the names in a YAML list or a comma-separated string, without specifiers such as that of `Bash(git *)`.
---@param value any
---@return string[]
local function split_names(value)
  local names = {}
  for name in (json.try_encode(value) or ""):gsub("%b()", ""):gmatch '[^%s,"%[%]{}]+' do
    table.insert(names, name)
  end
  return names
end

--- Returns panto's names for `value`, and appends those that have no equivalent to `unknown_names`.
---@param value any
---@param unknown_names string[]
---@return string[]
local function map_tools(value, unknown_names)
  local names = json.array()
  for _, name in ipairs(split_names(value)) do
    local server, tool = deny_rules.parse_mcp_name(name)
    local equivalents = TOOLS_BY_CLAUDE_NAME[name] or TOOLS_BY_CLAUDE_NAME[name:gsub("^%l", string.upper)]
    if server then
      table.insert(names, ("mcp.%s.%s"):format(server, tool))
    elseif equivalents then
      tables.extend(names, equivalents)
    else
      -- An extension may have a tool of this name.
      table.insert(names, name)
      table.insert(unknown_names, name)
    end
  end
  return names
end

--- Returns whether a profile in one of panto's own directories was written for Claude Code.
---@param fields table<string, any>
---@return boolean
function M.has_claude_names(fields)
  for _, name in ipairs(split_names(fields.tools or "")) do
    if
      name:find "^mcp__" or (TOOLS_BY_CLAUDE_NAME[name] and TOOLS_BY_CLAUDE_NAME[name][1] ~= "std." .. name:lower())
    then
      return true
    end
  end
  return fields.disallowedTools ~= nil or CLAUDE_MODELS[fields.model] == true
end

--- Rewrites `fields` in place, and returns the tool names that have no equivalent.
---@param fields table<string, any>
---@return string[] unknown_names
function M.convert_fields(fields)
  local unknown_names = {}
  local first_name = split_names(fields.tools or "")[1]
  if type(fields.tools) ~= "table" and not first_name or fields.tools == json.null then
    fields.tools = nil
  elseif first_name and (first_name == "*" or first_name:lower() == "all" or first_name == "inherit") then
    fields.tools = nil
  else
    fields.tools = map_tools(fields.tools, unknown_names)
  end
  fields.disallowed_tools = map_tools(fields.disallowedTools or "", {})
  if table.concat(fields.disallowed_tools, " "):find "%f[%w]mcp%." then
    -- This tool can call any MCP tool.
    table.insert(fields.disallowed_tools, "mcp.call")
  end
  if type(fields.model) ~= "string" then
    fields.model = nil
  elseif fields.model:find "^claude%-" then
    fields.model = "anthropic:" .. fields.model
  end
  if fields.permissionMode == "plan" then
    fields.read_only = true
  end
  if math.type(fields.maxTurns) == "integer" then
    fields.max_requests = fields.max_requests or fields.maxTurns
  end
  return unknown_names
end

return M
