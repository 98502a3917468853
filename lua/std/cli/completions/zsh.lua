--- Completions for zsh. The script works from `fpath` as `_panto`, and also when sourced.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local SCRIPT <const> = [=[
#compdef panto

_panto() {
  local -a subcommands=(
    %s
  )
  if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _describe command subcommands
    return
  fi
  case $words[2] in
%s
  esac
}

if [[ $funcstack[1] == _panto ]]; then _panto "$@"; else compdef _panto panto; fi
]=]
local SUBCOMMAND_BRANCH <const> = "    %s)\n      shift words && ((CURRENT--))\n      %s\n      ;;"
local DEFAULT_BRANCH <const> = "    *)\n      %s\n      ;;"

--- Returns the part of an `_arguments` specification that describes the value of `flag`.
---@param flag panto.FlagSpec
---@return string
local function format_value_spec(flag)
  if not flag.value then
    return ""
  end
  local action = " "
  if flag.takes_path then
    action = "_files"
  elseif flag.choices[1] then
    action = "(" .. table.concat(flag.choices, " ") .. ")"
  end
  return ("%s%s:%s"):format(flag.optional and "::" or ":", flag.value, action)
end

---@param command panto.CommandSpec
---@return string
local function format_arguments_call(command)
  local specs = {}
  for _, flag in ipairs(command.flags) do
    local help = flag.help:gsub("[][\\:]", "\\%0")
    local repeat_marker = flag.list and "*" or ""
    for _, spelling in ipairs(flag.spellings) do
      local option = spelling
      if flag.value and spelling:find "^%-%-" then
        option = spelling .. "="
      end
      table.insert(specs, ("%s%s[%s]%s"):format(repeat_marker, option, help, format_value_spec(flag)))
    end
  end
  if command.choices[1] then
    table.insert(specs, ("1:action:(%s)"):format(table.concat(command.choices, " ")))
  end
  table.insert(specs, command.takes_path and "*:file:_files" or "*:argument:()")
  return "_arguments -S \\\n        " .. table.concat(tables.map(specs, text.shell_quote), " \\\n        ")
end

---@param default_command panto.CommandSpec
---@param subcommands panto.CommandSpec[]
---@return string
function M.generate_script(default_command, subcommands)
  local descriptions = {}
  local branches = {}
  for index, command in ipairs(subcommands) do
    descriptions[index] = text.shell_quote(command.name .. ":" .. command.summary)
    branches[index] = SUBCOMMAND_BRANCH:format(command.name, format_arguments_call(command))
  end
  table.insert(branches, DEFAULT_BRANCH:format(format_arguments_call(default_command)))
  return SCRIPT:format(table.concat(descriptions, "\n    "), table.concat(branches, "\n"))
end

return M
