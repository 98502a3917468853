--- Implements the functions of `panto.ext` that extend the command line. They are tail-called, so an error of level 2
--- has the position of the entry.
local ExtensionHost = require "std.extensions.host"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local argument_checks = lazy_require "std.util.argument_checks"
local flags = lazy_require "std.extensions.flags"

local M = {}

---@param flag panto.ExtensionFlag
---@return fun() unregister
function M.register_flag(flag)
  argument_checks.check_fields(
    "register_flag",
    "flag",
    flag,
    { name = "string", type = "string?", description = "string?" }
  )
  argument_checks.check_choice("register_flag", "flag.type", flag.type, { "boolean", "string", "number", "integer" })
  if not flag.name:find "^%w[%w-]*$" then
    error(("register_flag: `flag.name` must consist of letters, digits and inner dashes, not %q"):format(flag.name), 2)
  end
  local workspace = ExtensionHost.get_current().workspace
  for _, builtin_flag in ipairs(workspace and workspace.options.builtin_flags or {}) do
    if builtin_flag.name == flag.name then
      error(("register_flag: --%s is an option of panto itself; choose another `flag.name`"):format(flag.name), 2)
    end
  end
  return ExtensionHost.get_current().registry:add_item("flag", flag.name, tables.merge({ type = "boolean" }, flag))
end

---@param name string
---@return boolean|string|number|nil value
function M.get_flag(name)
  argument_checks.check_type("get_flag", "name", name, "string")
  local flag = ExtensionHost.get_current().registry:get_item("flag", name)
  if not flag then
    error(("get_flag: no flag is named %q; call register_flag first"):format(name), 2)
  end
  local workspace = ExtensionHost.get_current().workspace
  return flags.get_value(flag, workspace and workspace.options.unknown_options or {})
end

---@param subcommand panto.ExtensionSubcommand
---@return fun() unregister
function M.register_subcommand(subcommand)
  local field_types = { name = "string", description = "string?", handler = "function" }
  argument_checks.check_fields("register_subcommand", "subcommand", subcommand, field_types)
  if not subcommand.name:find "^%l[%l%d-]*$" then
    local template =
      "register_subcommand: `subcommand.name` must consist of lower-case letters, digits and dashes, not %q"
    error(template:format(subcommand.name), 2)
  end
  return ExtensionHost.get_current().registry:add_item("subcommand", subcommand.name, subcommand)
end

return M
