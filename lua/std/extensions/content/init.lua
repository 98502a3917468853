--- `panto.content`: finds and reads text for the model, such as rules, skills and commands.
--- A cloned project cannot use a symlink to send a file from outside the project to a provider.
local ExtensionHost = require "std.extensions.host"
local activation_policy = require "std.extensions.activation_policy"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"
local access = lazy_require "std.extensions.content.access"
local catalog = lazy_require "std.extensions.content.catalog"
local front_matter = lazy_require "std.util.front_matter"
local other_agent_settings = lazy_require "std.services.config.other_agents"

---@class panto.content
local M = {}

local MAX_BYTES <const> = 1 << 20
local CODEX_DIRECTORIES <const> = { skills = "skills", commands = "prompts" }

---@alias panto.ContentKind "skills"|"commands"|"agents"

--- What one load of the extensions has read.
---@class panto.ContentState
---@field counts table<panto.ContentKind, integer>
---@field findings panto.ContentFinding[]
---@field reported table<string, true> The messages of `findings`.
---@field is_quiet? boolean Warnings are only recorded.
---@field is_trusted? boolean Overrides the trust record, if the host has no workspace.

---@param host panto.ExtensionHost
---@return panto.ContentState
function M.get_state(host)
  host.report.content = host.report.content or { counts = {}, findings = {}, reported = {} }
  return host.report.content
end

--- Records each finding once, and shows the user those that are warnings.
---@param findings panto.ContentFinding[]
local function report_findings(findings)
  local host = ExtensionHost.get_current()
  local state = M.get_state(host)
  for _, finding in ipairs(findings) do
    if not state.reported[finding.message] then
      state.reported[finding.message] = true
      table.insert(state.findings, finding)
      if finding.is_warning and not state.is_quiet then
        host.ui.notify(finding.message, "warning")
      end
    end
  end
end

---@param message string
function M.report_warning(message)
  report_findings { { message = message, is_warning = true } }
end

--- Returns the path of the directory `name` in each layer, from the lowest to the highest. They need not exist.
---@param name string
---@return string[] directories
function M.layer_folders(name)
  return tables.map(ExtensionHost.get_current():get_config().layers, function(layer)
    return layer.content_dir .. "/" .. name
  end)
end

--- Returns the directories from the project's root down to `cwd`.
---@param cwd string
---@return string[] directories
function M.project_folders(cwd)
  local root = directories.find_project_root(cwd)
  local ancestors = { cwd }
  while ancestors[1] ~= root do
    table.insert(ancestors, 1, paths.dirname(ancestors[1]))
  end
  return ancestors
end

--- Returns an error message if `path` is a symlink that may not be followed.
---@param path string
---@return string? err
local function check_access(path)
  if uv.fs_realpath(path) == path then
    return nil
  end
  local host = ExtensionHost.get_current()
  local config = host:get_config()
  if not access.is_readable(config, path) then
    return path .. ": is a symlink that resolves outside the project, so it is not used; put a copy there"
  end
  return host.permissions:check_symlink(config, path)
end

--- Reads a text file of at most 1 MiB, as `panto.fs.read_text` does. The error code is `ENOENT` if there is no such
--- file, and `EACCES` if it is a symlink that resolves outside the project or to a denied file.
---@param path string An absolute path.
---@return string? text
---@return string? err
---@return string? code
function M.read(path)
  local content, err, code = fs.read_text(path, MAX_BYTES)
  if not content then
    return nil, err, code == "ENOTDIR" and "ENOENT" or code
  end
  local denial = check_access(path)
  if denial then
    return nil, denial, "EACCES"
  end
  return content
end

---@class panto.Document
---@field path string
---@field fields table<string, any> The YAML front matter.
---@field body string The text after the front matter.
---@field is_foreign? boolean It was written for another agent, so it may name tools and models that panto lacks.
---@field path_patterns? string[] A rule file applies only to the paths whose `fs:read` capability matches one of these.

--- Reads a Markdown file with optional front matter. The error code is `EINVAL` if the front matter is invalid, and
--- otherwise as for `read`.
---@param path string An absolute path.
---@return panto.Document? document
---@return string? err
---@return string? code
function M.document(path)
  local content, err, code = M.read(path)
  if not content then
    return nil, err, code
  end
  local parsed, parse_err = front_matter.parse_document(content)
  if not parsed then
    return nil, ("%s: %s"):format(path, parse_err), "EINVAL"
  end
  return { path = path, fields = parsed.fields, body = parsed.body }
end

---@param documents table<string, panto.Document>
---@param directory string
---@param name_prefix string
local function collect_documents(documents, directory, name_prefix)
  for _, file_name in ipairs(fs.list(directory) or {}) do
    local path = directory .. "/" .. file_name
    local name = file_name:match "^([^.].*)%.md$"
    if name then
      local document, err = M.document(path)
      if document then
        documents[name_prefix .. name] = document
      else
        ExtensionHost.get_current().ui.notify(tostring(err), "warning")
      end
    elseif name_prefix == "" and not file_name:find "^%." then
      collect_documents(documents, path, file_name .. ":")
    end
  end
end

--- Returns the `.md` files of `directory_list` by name; a later directory overrides an earlier one. A file in a
--- subdirectory is named `subdirectory:name`. A file that cannot be read is reported to the user and omitted.
---@param directory_list string[]
---@return table<string, panto.Document> documents
function M.documents(directory_list)
  local documents = {}
  for _, directory in ipairs(directory_list) do
    collect_documents(documents, directory, "")
  end
  return documents
end

---@type panto.ContentReader
local READER <const> = { read_document = M.document, check_access = check_access }

--- Returns the existing directories of `kind` in ascending precedence. In each layer, other agents' come first.
---@param config panto.Config
---@param kind panto.ContentKind
---@return panto.ContentLocation[]
local function list_locations(config, kind)
  local locations = {}
  local function add_location(directory, name, is_foreign)
    if name and fs.kind(directory .. "/" .. name) == "directory" then
      table.insert(locations, { path = directory .. "/" .. name, is_foreign = is_foreign })
    end
  end
  local other_agents = config.other_agents
  local has_files = other_agents and other_agents.has_files
  local shared_name = kind == "skills" and not config.bundle and ".agents/skills" or nil
  add_location(config.layers[1].content_dir, kind)
  if other_agents and has_files then
    add_location(other_agents.codex_home, CODEX_DIRECTORIES[kind], true)
    add_location(other_agents.claude_home, kind, true)
  end
  add_location(directories.get_home_directory(), shared_name)
  add_location(config.layers[2].content_dir, kind)
  for _, directory in ipairs(other_agents and has_files and other_agents.project_directories or {}) do
    add_location(directory .. "/.codex", CODEX_DIRECTORIES[kind], true)
    add_location(directory .. "/.claude", kind, true)
  end
  for _, directory in ipairs(shared_name and M.project_folders(config.cwd) or {}) do
    add_location(directory, shared_name)
  end
  for index = 3, #config.layers do
    add_location(config.layers[index].content_dir, kind)
  end
  return locations
end

--- Returns the skills, commands or subagent profiles by name, from every layer and from other agents' directories. A
--- file that cannot be used is reported to the user and omitted.
---@param kind "skills"|"commands"|"agents"
---@return table<string, panto.Document> documents
function M.list_documents(kind)
  local host = ExtensionHost.get_current()
  local locations = list_locations(host:get_config(), kind)
  if not locations[1] then
    return {}
  end
  local documents, findings = catalog.scan_locations(kind, locations, READER)
  report_findings(findings)
  M.get_state(host).counts[kind] = #tables.list_keys(documents)
  return documents
end

--- Appends the first of the files `names` in `directory` that has text to `documents`, unless it repeats one of them.
---@param documents panto.Document[]
---@param directory string
---@param names string[]
local function add_rule_file(documents, directory, names)
  local selected
  for _, name in ipairs(names) do
    local path = directory .. "/" .. name
    local content, err, code = M.read(path)
    local body = text.trim(content or "")
    if err and code ~= "ENOENT" then
      M.report_warning(err)
    elseif body ~= "" and not selected then
      selected = { path = path, fields = {}, body = body }
    elseif body ~= "" and body ~= selected.body and body ~= "@" .. paths.basename(selected.path) then
      local template = "%s: is not used, because %s takes priority; add the line @%s there to use both"
      report_findings { { message = template:format(path, paths.basename(selected.path), name) } }
    end
  end
  for _, document in ipairs(documents) do
    if selected and document.body == selected.body then
      return
    end
  end
  documents[#documents + 1] = selected
end

--- Appends CLAUDE.md and the `rules` directory of `claude_directory` to `documents`.
---@param documents panto.Document[]
---@param claude_directory string
---@param base_directory string What the `paths` of a rule are relative to.
local function add_claude_rules(documents, claude_directory, base_directory)
  if not fs.kind(claude_directory) then
    return
  end
  add_rule_file(documents, claude_directory, { "CLAUDE.md" })
  if fs.kind(claude_directory .. "/rules") then
    local rules, findings = catalog.scan_rules(claude_directory .. "/rules", base_directory, READER)
    tables.extend(documents, rules)
    report_findings(findings)
  end
end

--- Returns the rule files of one directory of the project, in ascending precedence.
---@param directory string
---@return panto.Document[] documents
function M.list_directory_rules(directory)
  local other_agents = ExtensionHost.get_current():get_config().other_agents
  local documents = {}
  if not other_agents then
    add_rule_file(documents, directory, { "AGENTS.md", "CLAUDE.md" })
    return documents
  elseif directory .. "/.claude" ~= other_agents.claude_home then
    add_claude_rules(documents, directory .. "/.claude", directory)
  end
  add_rule_file(documents, directory, { "AGENTS.override.md", "AGENTS.md", "CLAUDE.md" })
  add_rule_file(documents, directory, { "CLAUDE.local.md" })
  return documents
end

--- Returns the rule files for `cwd`: the user's, and then the project's from its root down.
---@param cwd string
---@return panto.Document[] documents
function M.list_rules(cwd)
  local config = ExtensionHost.get_current():get_config()
  local project_directories = M.project_folders(cwd)
  local documents = {}
  if config.other_agents and config.other_agents.has_files then
    add_rule_file(documents, config.other_agents.codex_home, { "AGENTS.override.md", "AGENTS.md" })
    add_claude_rules(documents, config.other_agents.claude_home, project_directories[1])
  end
  add_rule_file(documents, config.dirs.user, { "AGENTS.md", "CLAUDE.md" })
  for _, directory in ipairs(project_directories) do
    if directory ~= config.dirs.user then
      tables.extend(documents, M.list_directory_rules(directory))
    end
  end
  return documents
end

--- Returns the deny rules of other agents that name a tool instead of a file, a command or an MCP server.
---@return panto.DeniedCall[] denied_calls
function M.list_denied_calls()
  local other_agents = ExtensionHost.get_current():get_config().other_agents
  return other_agents and other_agents.denied_calls or {}
end

---@param variable string
---@param default string
---@return string
local function get_agent_home(variable, default)
  local directory = os.getenv(variable)
  return directory and directory:match "^/.*[^/]" or default
end

--- Sets `config.other_agents` and adds their settings to `config`, unless it is a bundle's or denies `std.compat`.
---@param config panto.Config
---@param is_trusted? boolean Overrides the trust record.
function M.discover_other_agents(config, is_trusted)
  config.other_agents = nil
  local rules = activation_policy.collect_rules(config.layers)
  if config.bundle or not activation_policy.decide_activation(rules, activation_policy.COMPAT_ENTRY, true) then
    return
  end
  local home = directories.get_home_directory()
  local claude_home = get_agent_home("CLAUDE_CONFIG_DIR", home .. "/.claude")
  local codex_home = get_agent_home("CODEX_HOME", home .. "/.codex")
  local candidates = { claude_home, codex_home, home .. "/.mcp.json", home .. "/.claude.json" }
  local project_directories = M.project_folders(config.cwd)
  tables.remove_value(project_directories, home)
  for _, directory in ipairs(project_directories) do
    tables.extend(candidates, { directory .. "/.claude", directory .. "/.codex", directory .. "/.mcp.json" })
  end
  config.other_agents = {
    claude_home = claude_home,
    codex_home = codex_home,
    project_directories = project_directories,
    has_files = tables.filter(candidates, fs.kind)[1] ~= nil,
    findings = {},
    denied_calls = {},
    deny_rule_count = 0,
    server_names = {},
    trust_items = {},
  }
  if config.other_agents.has_files then
    other_agent_settings.apply_settings(config, is_trusted)
  end
end

return M
