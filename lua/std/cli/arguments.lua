--- Parses a command line against a list of flags, and formats the help for that list.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local HELP_FLAG <const> = { name = "help", short = "h", help = "Show this help" }

---@class panto.Flag
---@field name string Without leading dashes. Its key in the options has underscores in place of dashes.
---@field short? string
---@field value? string The placeholder of its value in the help. A flag without one is a switch.
---@field optional? string Makes the value optional: the next argument is consumed only if it matches this pattern.
---@field list? boolean The flag may be repeated.
---@field parse? fun(value: string): any, string? Returns the parsed value, or nil and a description of valid values.
---@field choices? string[] The completions of its value.
---@field takes_path? boolean Its value completes as a path.
---@field help string

--- Returns the flags of `command`, followed by `--help`.
---@param command panto.Subcommand
---@return panto.Flag[]
function M.list_flags(command)
  local flags = tables.extend({}, command.flags or {})
  table.insert(flags, HELP_FLAG)
  return flags
end

--- Returns the help text that follows the flags of `command`.
---@param command panto.Subcommand
---@param subcommands panto.Subcommands
---@return string?
function M.get_details(command, subcommands)
  local details = command.details
  if type(details) == "function" then
    return details(subcommands)
  end
  return details
end

---@param flags panto.Flag[]
---@param spelling string A flag's name with its dashes.
---@return panto.Flag? flag
---@return string? err
local function find_flag(flags, spelling)
  local long_names = {}
  for index, flag in ipairs(flags) do
    if spelling == "--" .. flag.name or (flag.short and spelling == "-" .. flag.short) then
      return flag
    end
    long_names[index] = "--" .. flag.name
  end
  return nil, ("unknown option %s%s"):format(spelling, text.format_suggestion(spelling, long_names))
end

--- Returns the value of `flag`, which is true for a switch. Consumes the next of `remaining_args` if it is the value.
---@param flag panto.Flag
---@param spelling string
---@param value? string The text after `=`.
---@param remaining_args string[]
---@return any value
---@return string? err
local function read_flag_value(flag, spelling, value, remaining_args)
  if value and not flag.value then
    return nil, ("--%s takes no value"):format(flag.name)
  elseif not value then
    local omits_value = flag.optional and not (remaining_args[1] or ""):find(flag.optional)
    if omits_value or not flag.value then
      return true
    end
    value = table.remove(remaining_args, 1)
    if not value then
      return nil, ("%s needs a value: %s"):format(spelling, flag.value)
    end
  end
  if not flag.parse then
    return value
  end
  local parsed_value, expected = flag.parse(value)
  if parsed_value == nil then
    return nil, ("--%s must be %s, not %q"):format(flag.name, expected, value)
  end
  return parsed_value
end

---@param options table<string, any>
---@param flag panto.Flag
---@param value any
local function set_option(options, flag, value)
  local key = flag.name:gsub("-", "_")
  if flag.list then
    options[key] = options[key] or {}
    table.insert(options[key], value)
  else
    options[key] = value
  end
end

--- Adds an option that an extension may register to `options.unknown_options`. Its next argument is consumed, since it
--- may be its value.
---@param options table<string, any>
---@param option panto.UnknownOption
---@param remaining_args string[]
local function add_unknown_option(options, option, remaining_args)
  local next_argument = remaining_args[1]
  if not option.value and next_argument and (tonumber(next_argument) or not next_argument:find "^%-%S+$") then
    option.next_argument = table.remove(remaining_args, 1)
    option.following_count = 0
  end
  options.unknown_options = options.unknown_options or {}
  table.insert(options.unknown_options, option)
end

---@param options table<string, any>
---@param positional_args string[]
local function add_positional_arguments(options, positional_args)
  tables.extend(options, positional_args)
  for _, option in ipairs(options.unknown_options or {}) do
    option.following_count = option.following_count and option.following_count + #positional_args
  end
end

---@param args string[]
---@param flags panto.Flag[]
---@param accepts_unknown_options? boolean
---@return table<string, any>? options Its list part holds the positional arguments.
---@return string? err
function M.parse_arguments(args, flags, accepts_unknown_options)
  local options = {}
  local remaining_args = tables.extend({}, args)
  while remaining_args[1] do
    local argument = table.remove(remaining_args, 1)
    if argument == "--" then
      add_positional_arguments(options, remaining_args)
      return options
    elseif argument:find "^%-%a%a+$" then -- combined short switches, such as -cp
      table.insert(remaining_args, 1, "-" .. argument:sub(3))
      argument = argument:sub(1, 2)
    end
    local spelling, inline_value = argument:match "^(%-%-[%w-]+)=(.*)$"
    spelling = spelling or argument:match "^%-%S+$"
    if spelling and accepts_unknown_options and spelling:find "^%-%-%w" and not find_flag(flags, spelling) then
      add_unknown_option(options, { name = spelling:sub(3), value = inline_value }, remaining_args)
    elseif spelling then
      local flag, flag_error = find_flag(flags, spelling)
      if not flag then
        return nil, flag_error
      end
      local value, value_error = read_flag_value(flag, spelling, inline_value, remaining_args)
      if value == nil then
        return nil, value_error
      end
      set_option(options, flag, value)
    else
      add_positional_arguments(options, { argument })
    end
  end
  return options
end

--- Returns the help for `flags`, with one line for each.
---@param flags panto.Flag[]
---@return string
function M.format_flags(flags)
  local lines = tables.map(flags, function(flag)
    local synopsis = flag.short and ("-%s, --"):format(flag.short) or "    --"
    synopsis = synopsis .. flag.name
    if flag.value then
      synopsis = synopsis .. (flag.optional and " [%s]" or " %s"):format(flag.value)
    end
    return ("  %-25s %s\n"):format(synopsis, flag.help)
  end)
  return table.concat(lines)
end

return M
