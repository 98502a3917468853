--- Inspects a project's rules, skills, commands and other agents' files without activating an entry or running any.
local ExtensionHost = require "std.extensions.host"
local content = require "std.extensions.content"
local expansion = require "std.extensions.content.expansion"
local paths = require "std.system.path"
local summary = require "std.extensions.content.summary"
local tables = require "std.util.tables"

local M = {}

---@class panto.ContentAudit
---@field summary string[] What is used, such as "3 skills".
---@field rule_paths string[]
---@field findings panto.ContentFinding[]
---@field trust_items table<string, panto.TrustItem> By item name.

---@async
---@param loaded_config panto.Config It is not modified.
---@param is_trusted? boolean Overrides the trust record.
---@return panto.ContentAudit
function M.audit_content(loaded_config, is_trusted)
  local config = tables.merge(loaded_config, { warnings = {}, mcp = tables.merge(loaded_config.mcp) })
  content.discover_other_agents(config, is_trusted)
  local host = ExtensionHost.new()
  host.config = config
  local _ <close> = host:enter_context()
  local state = content.get_state(host)
  state.is_quiet = true
  state.is_trusted = is_trusted
  local other_agents = config.other_agents or { findings = {}, trust_items = {} }
  local trust_items = tables.merge(other_agents.trust_items)

  ---@param document panto.Document
  ---@param base_directory string
  local function audit_document(document, base_directory)
    local item_name, item = expansion.create_trust_item(config, document, base_directory)
    if item_name then
      trust_items[item_name] = item
    end
    if item_name and not expansion.is_document_trusted(document, base_directory) then
      local template = "%s: its shell commands and its references outside the project are skipped until `panto trust`"
      table.insert(state.findings, { message = template:format(document.path), is_warning = true })
    end
  end
  local rule_paths = {}
  for _, document in ipairs(content.list_rules(config.cwd)) do
    table.insert(rule_paths, document.path)
    audit_document(document, paths.dirname(paths.resolve(document.path)))
  end
  for _, kind in ipairs { "skills", "commands" } do
    local documents = content.list_documents(kind)
    for _, name in ipairs(tables.list_keys(documents)) do
      audit_document(documents[name], config.cwd)
    end
  end
  content.list_documents "agents"
  local audit = {
    summary = summary.summarize_content(host),
    rule_paths = rule_paths,
    findings = tables.concat_lists(other_agents.findings, state.findings),
    trust_items = trust_items,
  }
  host:close()
  return audit
end

return M
