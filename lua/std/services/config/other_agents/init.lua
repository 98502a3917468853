--- Adds the deny rules and the MCP servers of Claude Code and Codex to a Config. Never writes their files.
local deny_rules = require "std.services.config.other_agents.deny_rules"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local symlinks = require "std.system.symlinks"
local tables = require "std.util.tables"
local toml = require "std.util.toml"

local servers = lazy_require "std.services.config.other_agents.servers"
local trust = lazy_require "std.services.config.trust"

local M = {}

--- Something that was found and is not used.
---@class panto.ContentFinding
---@field message string Names the file and the reason.
---@field is_warning? boolean It is reported at start, and not only by `panto doctor`.

--- The files of other agents that apply to a Config.
---@class panto.OtherAgents
---@field claude_home string
---@field codex_home string
---@field project_directories string[] From the project's root down to the working directory, without the home directory.
---@field has_files boolean If false, no settings file and no directory of another agent exists.
---@field findings panto.ContentFinding[]
---@field denied_calls panto.DeniedCall[]
---@field deny_rule_count integer
---@field server_names string[] The servers that were added.
---@field trust_items table<string, panto.TrustItem> The project's servers, by item name.

---@class panto.OtherAgentsLoader
---@field config panto.Config
---@field state panto.OtherAgents
---@field root string
---@field is_trusted? boolean Overrides the trust record.
---@field deny_patterns string[]
---@field disabled_servers table<string, true> The names in `disabledMcpjsonServers`.
---@field servers table<string, { block: table, path: string }>
local Loader = {}
Loader.__index = Loader

---@param path string
---@param reason string
---@param is_warning? boolean
function Loader:add_finding(path, reason, is_warning)
  table.insert(self.state.findings, { message = ("%s: %s"):format(path, reason), is_warning = is_warning })
end

--- Returns the decoded JSON or TOML file, or an empty table if it is missing, invalid or does not match `marker`.
---@param path string
---@param is_in_project boolean
---@param marker? string A Lua pattern, which avoids decoding a large file that has nothing of interest.
---@return table
function Loader:read_settings(path, is_in_project, marker)
  local content, err, code = fs.read_text(path)
  if not content then
    if code ~= "ENOENT" and code ~= "ENOTDIR" then
      table.insert(self.state.findings, { message = tostring(err), is_warning = true })
    end
    return {}
  elseif is_in_project and symlinks.find_outside_target(path, self.root) then
    self:add_finding(path, "is a symlink that resolves outside the project, so it is not used; put a copy there", true)
    return {}
  elseif not content:find(marker or "%S") then
    return {}
  end
  local values, decode_error
  if path:find "%.toml$" then
    values, decode_error = toml.decode(content, paths.basename(path))
  else
    values, decode_error = json.decode(content, true)
  end
  if not json.is_object(values) then
    self:add_finding(path, ("is not used until you correct it: %s"):format(decode_error or "expected an object"), true)
    return {}
  end
  return values
end

---@param path string
---@param rules any
---@param bases panto.RuleBases
function Loader:add_deny_rules(path, rules, bases)
  for _, rule in ipairs(json.is_array(rules) and rules or { rules }) do
    local translation, err = deny_rules.translate_rule(rule, bases)
    if translation then
      self.state.deny_rule_count = self.state.deny_rule_count + 1
      tables.extend(self.deny_patterns, translation.patterns or {})
      if translation.call then
        translation.call.origin = ("%s in %s"):format(rule, path)
        table.insert(self.state.denied_calls, translation.call)
      end
    else
      self:add_finding(path, ("the deny rule %s is not used: %s"):format(json.encode(rule), err), true)
    end
  end
end

---@param path string
---@param project_directory? string Nil for the user's settings.
function Loader:load_claude_settings(path, project_directory)
  local settings = self:read_settings(path, project_directory ~= nil)
  local permissions = json.is_object(settings.permissions) and settings.permissions or {}
  self:add_deny_rules(path, permissions.deny, {
    anchored = project_directory and { project_directory } or { self.state.claude_home, self.root },
    relative = tables.list_keys(tables.to_set { project_directory or self.root, self.config.cwd }),
  })
  for _, key in ipairs { "allow", "ask" } do
    if json.is_array(permissions[key]) and permissions[key][1] then
      self:add_finding(path, ("its %s rules are not adopted; use [permissions] in config.toml"):format(key))
    end
  end
  if settings.hooks then
    self:add_finding(path, "its hooks are not adopted; write them as an extension")
  end
  if settings.enabledPlugins then
    self:add_finding(path, "its plugins are not loaded; copy their skills, commands and agents to .claude")
  end
  if json.is_array(settings.disabledMcpjsonServers) then
    self.disabled_servers = tables.merge(self.disabled_servers, tables.to_set(settings.disabledMcpjsonServers))
  end
end

--- Records the trust item of a project's server, and returns whether the user has trusted it.
---@param path string
---@param name string
---@param block table
---@return boolean
function Loader:check_server_trust(path, name, block)
  local item_name = ("%s [mcp] %s"):format(paths.inside(path, self.root), name)
  local item = trust.create_optional_item({ "mcp", name }, block)
  self.state.trust_items[item_name] = item
  if self.is_trusted ~= nil then
    return self.is_trusted
  end
  return trust.is_item_trusted(self.config.cwd, item_name, item)
end

---@param path string
---@param format "claude"|"codex"
---@param definitions any
---@param project_directory? string Nil for the user's servers, which need no trust.
function Loader:add_servers(path, format, definitions, project_directory)
  if definitions ~= nil and not json.is_object(definitions) then
    return self:add_finding(path, "its MCP servers are not used: expected an object of servers by name", true)
  end
  for _, declared_name in ipairs(tables.list_keys(definitions or {})) do
    local name = declared_name:gsub("[.:]", "_")
    local block, err = servers.translate_server(format, definitions[declared_name])
    local prefix = ("the MCP server %s is not used: "):format(name)
    if (self.config.mcp or {})[name] then
      self:add_finding(path, prefix .. "config.toml has a server of that name")
    elseif not block then
      self:add_finding(path, prefix .. err, true)
    elseif block.enabled == false or (project_directory and self.disabled_servers[declared_name]) then
      self:add_finding(path, prefix .. "it is disabled")
    elseif project_directory and not self:check_server_trust(path, name, block) then
      self:add_finding(path, prefix .. "it is not trusted; review it and run `panto trust`", true)
    else
      if self.servers[name] then
        self:add_finding(self.servers[name].path, ("%s%s overrides it"):format(prefix, path))
      end
      if project_directory and block.command then
        block = tables.merge(block, { cwd = paths.absolute(block.cwd or project_directory, project_directory) })
      end
      self.servers[name] = { block = block, path = path }
    end
  end
end

---@param codex_directory string
---@param project_directory? string
function Loader:load_codex_settings(codex_directory, project_directory)
  local path = codex_directory .. "/config.toml"
  local settings = self:read_settings(path, project_directory ~= nil, "mcp_servers")
  self:add_servers(path, "codex", settings.mcp_servers, project_directory)
  if fs.kind(codex_directory .. "/rules") then
    self:add_finding(codex_directory .. "/rules", "Codex's command rules are not adopted; use [permissions] deny")
  end
end

---@param directory string
---@param project_directory? string
function Loader:load_mcp_file(directory, project_directory)
  local path = directory .. "/.mcp.json"
  local settings = self:read_settings(path, project_directory ~= nil)
  -- The servers may also be at the top level.
  self:add_servers(path, "claude", settings.mcpServers or settings, project_directory)
end

function Loader:load_files()
  local state = self.state
  local home = directories.get_home_directory()
  for _, name in ipairs { "settings.json", "settings.local.json" } do
    self:load_claude_settings(state.claude_home .. "/" .. name)
    for _, directory in ipairs(state.project_directories) do
      self:load_claude_settings(directory .. "/.claude/" .. name, directory)
    end
  end

  self:load_codex_settings(state.codex_home)
  self:load_mcp_file(home)
  local state_path = (state.claude_home == home .. "/.claude" and home or state.claude_home) .. "/.claude.json"
  local claude_state = self:read_settings(state_path, false, '"mcpServers"%s*:%s*{%s*"')
  self:add_servers(state_path, "claude", claude_state.mcpServers)
  for _, directory in ipairs(state.project_directories) do
    self:load_codex_settings(directory .. "/.codex", directory)
    self:load_mcp_file(directory, directory)
    local project = json.is_object(claude_state.projects) and claude_state.projects[directory]
    if project and json.is_object(project) then
      self:add_servers(state_path, "claude", project.mcpServers)
    end
  end
end

--- Completes `config`, which no other code may have used yet, and its `other_agents` field.
---@param config panto.Config
---@param is_trusted? boolean Overrides the trust record.
function M.apply_settings(config, is_trusted)
  local state = assert(config.other_agents)
  local loader = setmetatable({
    config = config,
    state = state,
    root = directories.find_project_root(config.cwd),
    is_trusted = is_trusted,
    deny_patterns = {},
    disabled_servers = {},
    servers = {},
  }, Loader)
  loader:load_files()
  if loader.deny_patterns[1] then
    local deny = tables.concat_lists((config.permissions or {}).deny or {}, loader.deny_patterns)
    config.permissions = tables.merge(config.permissions, { deny = deny })
  end
  state.server_names = tables.list_keys(loader.servers)
  for name, server in pairs(loader.servers) do
    config.mcp = config.mcp or {}
    config.mcp[name] = server.block
  end
  for _, finding in ipairs(state.findings) do
    if finding.is_warning then
      table.insert(config.warnings, finding.message)
    end
  end
end

return M
