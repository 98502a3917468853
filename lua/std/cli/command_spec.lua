--- Describes the command line as data, for shell completions and the man page.
local arguments = require "std.cli.arguments"
local default_command = require "std.cli.default_command"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@class panto.FlagSpec: panto.Flag
---@field spellings string[] Its names with their dashes, the short one first.
---@field choices string[]

---@class panto.CommandSpec
---@field name string Empty for the default command.
---@field summary string
---@field forms string[] Its usage lines.
---@field details? string
---@field choices string[] The completions of the first positional argument.
---@field takes_path? boolean
---@field flags panto.FlagSpec[]

---@param flag panto.Flag
---@return panto.FlagSpec
local function build_flag_spec(flag)
  local spellings = { "--" .. flag.name }
  if flag.short then
    table.insert(spellings, 1, "-" .. flag.short)
  end
  return tables.merge(flag, { spellings = spellings, choices = flag.choices or {} })
end

---@param name string
---@param command panto.Subcommand
---@param subcommands panto.Subcommands
---@return panto.CommandSpec
local function build_command_spec(name, command, subcommands)
  return {
    name = name,
    summary = command.summary,
    forms = text.split(command.usage, "\n"),
    details = arguments.get_details(command, subcommands),
    choices = command.choices or {},
    takes_path = command.takes_path,
    flags = tables.map(arguments.list_flags(command), build_flag_spec),
  }
end

---@param subcommands panto.Subcommands
---@return panto.CommandSpec default_spec
---@return panto.CommandSpec[] subcommand_specs Sorted by name.
function M.build_specs(subcommands)
  local subcommand_specs = tables.map(tables.list_keys(subcommands), function(name)
    return build_command_spec(name, subcommands[name], subcommands)
  end)
  return build_command_spec("", default_command, subcommands), subcommand_specs
end

return M
