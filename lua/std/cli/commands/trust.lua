--- `panto trust`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local config_loader = lazy_require "std.services.config"
local content_audit = lazy_require "std.extensions.content.audit"
local fs = lazy_require "std.system.fs"
local paths = lazy_require "std.system.path"
local trust = lazy_require "std.services.config.trust"
local trust_diff = lazy_require "std.services.config.trust.diff"
local trust_store = lazy_require "std.services.config.trust.store"

---@param options table<string, any>
local function list_trusted_directories(options)
  local directories = trust_store.list_directories()
  if options.json then
    console.print_json(json.array(directories))
    return
  end
  for _, directory in ipairs(directories) do
    console.print_line(directory)
  end
end

---@param directory string
---@param options table<string, any>
local function revoke_trust(directory, options)
  console.check_result(trust_store.remove_record(directory))
  if options.json then
    console.print_json { folder = directory, trusted = false }
  else
    console.print_line(directory .. " is not trusted")
  end
end

--- Returns the servers of other agents, and the documents that run commands or reference files outside the project.
---@async
---@param directory string
---@return table<string, panto.TrustItem>
local function find_content_items(directory)
  local config = config_loader.load_config { cwd = directory, trust = false }
  return config and content_audit.audit_content(config, false).trust_items or {}
end

--- Prints the changes since `directory` was last trusted, and trusts them unless `--check` is set.
---@async
---@param directory string
---@param options table<string, any>
---@return integer? status
local function review_project(directory, options)
  local scan = console.check_usage(trust.scan_project(directory))
  local content_items = find_content_items(directory)
  scan.items = tables.merge(scan.items, content_items)
  local has_settings = fs.kind(directory .. "/.panto") == "directory" or next(content_items) ~= nil
  local changes = trust_diff.list_changes(scan, trust_store.read_record(directory), true)
  if has_settings and not options.check then
    console.check_result(trust.grant_trust(directory, scan))
  end
  local is_trusted = not (options.check and changes[1])
  if options.json then
    console.print_json { folder = directory, trusted = is_trusted, changes = json.array(changes) }
  elseif changes[1] then
    local template = is_trusted and "Trusted %s, with:\n%s" or "Not trusted in %s:\n%s"
    console.print_line(template:format(directory, trust_diff.format_changes(changes)))
  elseif has_settings then
    console.print_line(directory .. " has nothing new to trust")
  else
    console.print_line(directory .. " has no .panto directory, so nothing to trust")
  end
  return not is_trusted and console.FAILED or nil
end

---@async
---@param options table<string, any>
---@return integer? status
local function run_trust(options)
  command_helpers.check_argument_count("trust", options, options.list and 0 or 1)
  local modes = tables.filter({ "check", "revoke", "list" }, function(mode)
    return options[mode]
  end)
  console.check_usage(#modes <= 1, "give only one of --check, --revoke and --list")
  if options.list then
    return list_trusted_directories(options)
  end
  local directory = paths.resolve(options[1] or ".")
  if options.revoke then
    return revoke_trust(directory, options)
  end
  console.check_usage(fs.kind(directory) == "directory", directory .. ": is not a directory")
  return review_project(directory, options)
end

---@type panto.Subcommand
return {
  summary = "Trust the current contents of a project's .panto directory",
  usage = "trust [DIRECTORY] [--check | --revoke] [--json]\ntrust --list [--json]",
  takes_path = true,
  flags = {
    { name = "check", help = "Only show what is not trusted, and exit 1 if there is anything" },
    { name = "revoke", help = "Revoke the trust" },
    { name = "list", help = "List the directories that you have trusted" },
    console.JSON_FLAG,
  },
  details = "Trust lets a project's Lua, providers and other such settings apply, until any of them changes.",
  run = run_trust,
}
