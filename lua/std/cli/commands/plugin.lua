--- `panto plugin`: lists, audits, approves and revokes plugins, without running their code.
local lazy_require = require "std.util.lazy_require"
local approvals = lazy_require "std.extensions.plugins.approvals"
local audit = lazy_require "std.extensions.plugins.audit"
local command_helpers = require "std.cli.command_helpers"
local configuration = lazy_require "std.services.config"
local console = require "std.cli.console"
local directories = require "std.system.directories"
local json = require "std.json"
local known_directories = lazy_require "std.extensions.plugins.known_directories"
local manifests = lazy_require "std.extensions.plugins.manifest"
local paths = require "std.system.path"
local plugin_files = lazy_require "std.extensions.plugins.files"
local plugin_reader = lazy_require "std.extensions.plugins.plugin"
local source_location = lazy_require "std.services.config.source_location"
local tables = require "std.util.tables"
local text = require "std.util.text"
local validators = lazy_require "std.services.config.validators"

local APPROVAL_DESCRIPTIONS <const> = {
  approved = "It is approved as it is now.",
  changed = "It has changed since it was approved.",
  none = "It is not approved.",
}

---@async
---@param options table<string, any>
---@return { all: panto.Plugin[], by_name: table<string, panto.Plugin> }
local function discover_plugins(options)
  local config = command_helpers.load_config(options)
  return command_helpers.scan_extensions(config).plugins or { all = {}, by_name = {} }
end

--- Returns the plugins that the arguments after the action name. An argument with a slash, or `.`, is a directory.
---@async
---@param options table<string, any>
---@return panto.Plugin[]
local function read_named_plugins(options)
  local plugins_by_name
  return tables.map({ table.unpack(options, 2) }, function(argument)
    local is_path = argument:find "/" or argument == "."
    local directory
    if is_path then
      directory = paths.absolute(argument)
    else
      plugins_by_name = plugins_by_name or discover_plugins(options).by_name
      local hint = text.format_suggestion(argument, tables.list_keys(plugins_by_name))
      local message = ("no plugin is named %s%s; see `panto plugin list`"):format(argument, hint)
      directory = console.check_usage(plugins_by_name[argument], message).directory
    end
    local plugin, err = plugin_reader.read_plugin(directory)
    console.check_usage(not err, err)
    if is_path then
      known_directories.record_directory(directory)
    end
    return plugin
  end)
end

---@param plugin panto.Plugin
---@return string
local function get_approval_state(plugin)
  return approvals.check_approval(plugin) or "none"
end

---@param rows table[]
local function print_plugin_table(rows)
  local lines = { { "NAME", "VERSION", "TYPE", "LAYER", "STATE", "APPROVAL", "ASKS FOR" } }
  for _, row in ipairs(rows) do
    local request_names = tables.map(row.requests, function(request)
      return request.name
    end)
    local approval = request_names[1] and row.approval or ""
    local requests = table.concat(request_names, ", ")
    table.insert(
      lines,
      { row.name, row.version or "", row.plugin_type or "", row.layer, row.state, approval, requests }
    )
  end
  console.print_table(lines)
  for _, row in ipairs(rows) do
    if row.problem then
      console.print_line(row.problem)
    end
  end
end

---@async
---@param options table<string, any>
local function list_plugins(options)
  command_helpers.check_argument_count("plugin", options, 1)
  local rows = tables.map(discover_plugins(options).all, function(plugin)
    local status = plugin.status
    return tables.merge(audit.get_metadata(plugin), {
      layer = status.source.layer,
      state = status.state,
      reason = plugin.reason,
      problem = status.problem,
      approval = plugin.manifest and get_approval_state(plugin),
    })
  end)
  if options.json then
    console.print_json(json.array(rows))
  elseif rows[1] then
    print_plugin_table(rows)
  else
    console.print_line("There are no plugins. They go in " .. directories.get_config_directory() .. "/plugins")
  end
end

---@async
---@param options table<string, any>
---@return integer exit_status
local function audit_plugins(options)
  local exit_status = 0
  local plugins = options[2] and read_named_plugins(options) or discover_plugins(options).all
  local rows = tables.map(plugins, function(plugin)
    if plugin.reason == "Manifest" or not plugin.manifest then
      exit_status = console.FAILED
      console.print_warning(plugin.status.problem or plugin.directory .. ": its manifest is not valid")
      return nil
    end
    local row = tables.merge(audit.get_metadata(plugin), { approval = get_approval_state(plugin) })
    row.digest = plugin_files.compute_digest(plugin)
    if not options.json then
      local approval = plugin.requests[1] and "\n" .. APPROVAL_DESCRIPTIONS[row.approval] or ""
      local description = audit.describe_plugin(plugin) .. approval
      console.print_line(
        ("%s\nDirectory: %s\nDigest: %s\n"):format(description, plugin.directory, row.digest or "none")
      )
    end
    return row
  end)
  if options.json then
    console.print_json(json.array(rows))
  end
  return exit_status
end

---@async
---@param options table<string, any>
local function approve_plugins(options)
  console.check_usage(options[2], "name the plugin to approve; see `panto plugin list`")
  local rows = tables.map(read_named_plugins(options), function(plugin)
    local digest = console.check_result(plugin_files.compute_digest(plugin))
    console.check_result(approvals.approve_plugin(plugin, digest))
    if not options.json then
      local description = audit.describe_plugin(plugin)
      console.print_line(("%s\nApproved %s, until any of its files changes."):format(description, plugin.name))
    end
    return tables.merge(audit.get_metadata(plugin), { approval = "approved", digest = digest })
  end)
  if options.json then
    console.print_json(rows)
  end
end

--- Uses only the names, so that the approval of a plugin that has been removed can be revoked too.
---@param options table<string, any>
local function revoke_approvals(options)
  console.check_usage(options[2], "name the plugin to revoke; see `panto plugin list`")
  local config = configuration.load_config { trust = console.get_trust_option(options) } or {}
  local rows = tables.map({ table.unpack(options, 2) }, function(name)
    console.check_usage(manifests.is_valid_name(name), ("%q is not a plugin's name"):format(name))
    local was_approved, err = approvals.revoke_approval(name)
    console.check_result(was_approved ~= nil, err)
    if not options.json then
      console.print_line(was_approved and "Revoked the approval of " .. name or name .. " was not approved")
    end
    if validators.get_value(config, { "plugins", name, "grant", 1 }) then
      local key_path = { "plugins", name, "grant" }
      console.print_warning(source_location.describe_merged_setting(config.sources, key_path, "still applies"))
    end
    return { name = name, revoked = was_approved }
  end)
  if options.json then
    console.print_json(rows)
  end
end

local ACTIONS <const> =
  { approve = approve_plugins, audit = audit_plugins, list = list_plugins, revoke = revoke_approvals }

---@type panto.Subcommand
return {
  summary = "List, audit, approve and revoke sandboxed plugins",
  usage = "plugin list\nplugin audit [NAME | DIRECTORY]...\nplugin approve NAME | DIRECTORY...\nplugin revoke NAME...",
  flags = command_helpers.FLAGS,
  choices = tables.list_keys(ACTIONS),
  takes_path = true,
  details = "None of these runs a plugin's code. An approval grants all that the manifest asks for, until a file changes.",
  run = function(options)
    return command_helpers.select_action("plugin", ACTIONS, options[1] or "list")(options)
  end,
}
