--- The command-line options that panto does not know, which entries claim with `register_flag`.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@class panto.ExtensionFlag
---@field name string Without leading dashes.
---@field type? "boolean"|"string"|"number"|"integer" The default is "boolean", which takes no value.
---@field description? string Listed in the error for an unknown option.

--- Whether `next_argument` is the option's value or a positional argument depends on the type of its flag.
---@class panto.UnknownOption
---@field name string
---@field value? string The text after `=`.
---@field next_argument? string
---@field following_count? integer How many positional arguments follow `next_argument`, omitting those of other options.

--- Returns the value of `option` as the type of `flag`.
---@param flag panto.ExtensionFlag
---@param option panto.UnknownOption
---@return any value
---@return string? err
local function parse_value(flag, option)
  if flag.type == "boolean" then
    if option.value then
      return nil, ("--%s takes no value"):format(flag.name)
    end
    return true
  end
  local value = option.value or option.next_argument
  if not value then
    return nil, ("--%s needs a value of type %s"):format(flag.name, flag.type)
  elseif flag.type == "string" then
    return value
  end
  local number = tonumber(value)
  if number and flag.type == "integer" then
    number = math.tointeger(number)
  end
  if not number then
    return nil, ("--%s must be of type %s, not %q"):format(flag.name, flag.type, value)
  end
  return number
end

--- Returns the last value of `flag` in `options`. An absent switch is false.
---@param flag panto.ExtensionFlag
---@param options panto.UnknownOption[]
---@return any
function M.get_value(flag, options)
  for index = #options, 1, -1 do
    if options[index].name == flag.name then
      return (parse_value(flag, options[index]))
    end
  end
  if flag.type == "boolean" then
    return false
  end
  return nil
end

---@param name string
---@param registry panto.Registry
---@param builtin_flags { name: string }[]
---@return string
local function describe_unknown_option(name, registry, builtin_flags)
  local flags = registry:list_items "flag"
  local spellings = tables.map(tables.concat_lists(builtin_flags, flags), function(flag)
    return "--" .. flag.name
  end)
  local lines =
    { ("unknown option --%s%s; see `panto --help`"):format(name, text.format_suggestion("--" .. name, spellings)) }
  for _, flag in ipairs(flags) do
    table.insert(lines, ("  --%-20s %s"):format(flag.name, flag.description or "An option of an extension"))
  end
  return table.concat(lines, "\n")
end

--- Returns `arguments` with the positional arguments that follow a switch, or an error if an option is invalid.
---@param registry panto.Registry
---@param options panto.UnknownOption[]
---@param arguments string[] The positional arguments that follow no option of `options`.
---@param builtin_flags { name: string }[]
---@return string[]? arguments
---@return string? err
function M.resolve_arguments(registry, options, arguments, builtin_flags)
  local resolved = tables.copy_list(arguments)
  for _, option in ipairs(options) do
    local flag = registry:get_item("flag", option.name)
    if not flag then
      return nil, describe_unknown_option(option.name, registry, builtin_flags)
    end
    local _, err = parse_value(flag, option)
    if err then
      return nil, err
    elseif flag.type == "boolean" and option.next_argument then
      table.insert(resolved, math.max(#resolved - option.following_count, 0) + 1, option.next_argument)
    end
  end
  return resolved
end

return M
