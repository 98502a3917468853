--- `panto bootstrap`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local paths = lazy_require "std.system.path"
local stage = lazy_require "std.services.staging.stage"
local staging = lazy_require "std.services.staging"

---@param change panto.TreeChange
---@return string
local function format_change(change)
  local line = change.action .. " " .. paths.display(change.path)
  if change.saved then
    return ("%s; what was there is now %s"):format(line, paths.display(change.saved))
  elseif change.shipped then
    return ("%s, which you edited; the shipped version is %s"):format(line, paths.display(change.shipped))
  elseif change.action == "kept" then
    return line .. ", which you edited"
  end
  return line
end

---@async
---@param options table<string, any>
local function run_bootstrap(options)
  command_helpers.check_argument_count("bootstrap", options, 0)
  local staging_paths = staging.get_paths()
  local changes = json.array()
  for _, part in ipairs { "agent", "root" } do
    local part_changes, err = stage.stage_part(part, staging_paths, { repair = true, reset = options.reset })
    if not part_changes then
      console.exit_command(console.FAILED, err .. "; make it writable, or set XDG_DATA_HOME to a writable directory")
    end
    tables.extend(changes, part_changes --[[@as table]])
  end
  if options.json then
    console.print_json { home = staging_paths.data, changes = changes }
    return
  end
  for _, change in ipairs(changes) do
    console.print_line(format_change(change))
  end
  console.print_line(staging_paths.data .. " is up to date")
end

---@type panto.Subcommand
return {
  summary = "Create or repair panto's files under its data home",
  usage = "bootstrap [--reset] [--json]",
  flags = {
    { name = "reset", help = "Restore shipped prompts and entries that you edited, saving your versions" },
    console.JSON_FLAG,
  },
  details = "Checks every staged file. Installed rocks, sessions, credentials and config.toml are not changed.",
  run = run_bootstrap,
}
