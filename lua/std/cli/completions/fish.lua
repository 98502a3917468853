--- Completions for fish.
local M = {}

local PRELUDE <const> = [[
function __panto_is_subcommand
    set -l words (commandline -opc) ''
    contains -- $words[2] $argv
end
function __panto_is_at_index
    test (count (commandline -opc)) -eq $argv[1]
end
complete -c panto -f
]]

---@param value string
---@return string
local function quote_string(value)
  return "'" .. value:gsub("[\\']", "\\%0") .. "'"
end

---@param lines string[]
---@param condition string
---@param options string
local function append_rule(lines, condition, options)
  table.insert(lines, ("complete -c panto -n %s %s\n"):format(quote_string(condition), options))
end

--- Returns the options of `complete` that describe `flag`.
---@param flag panto.FlagSpec
---@return string
local function format_flag_options(flag)
  local options = "-l " .. flag.name
  if flag.short then
    options = ("-s %s %s"):format(flag.short, options)
  end
  if flag.takes_path then
    options = options .. " -rF"
  elseif flag.value and not flag.optional then
    options = options .. " -xa " .. quote_string(table.concat(flag.choices, " "))
  end
  return options .. " -d " .. quote_string(flag.help)
end

---@param lines string[]
---@param condition string
---@param command panto.CommandSpec
local function append_command_rules(lines, condition, command)
  if command.choices[1] then
    local options = "-a " .. quote_string(table.concat(command.choices, " "))
    append_rule(lines, condition .. "; and __panto_is_at_index 2", options)
  end
  if command.takes_path then
    append_rule(lines, condition, "-F")
  end
  for _, flag in ipairs(command.flags) do
    append_rule(lines, condition, format_flag_options(flag))
  end
end

---@param default_command panto.CommandSpec
---@param subcommands panto.CommandSpec[]
---@return string
function M.generate_script(default_command, subcommands)
  local lines = { PRELUDE }
  local names = {}
  for index, command in ipairs(subcommands) do
    names[index] = command.name
    append_rule(lines, "__panto_is_at_index 1", ("-a %s -d %s"):format(command.name, quote_string(command.summary)))
    append_command_rules(lines, "__panto_is_subcommand " .. command.name, command)
  end
  append_command_rules(lines, "not __panto_is_subcommand " .. table.concat(names, " "), default_command)
  return table.concat(lines)
end

return M
