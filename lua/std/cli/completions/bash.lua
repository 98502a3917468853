--- Completions for bash, which do not depend on the bash-completion package.
local tables = require "std.util.tables"

local M = {}

local SCRIPT <const> = [=[
_panto() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command= flags= words= paths=
  # bash splits --flag=value into three words.
  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $word != = ]] || word=
  ((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}
  case $command in
%s
  esac
  [[ $word != -* ]] || words=$flags paths=
  COMPREPLY=($(compgen -W "$words" -- "$word"))
  [[ -z $paths ]] || compopt -o default
}
complete -F _panto panto
]=]

local BRANCH <const> = [[
    %s)
      flags='%s' paths=%s
      ((COMP_CWORD != %d)) || words='%s'
      case $previous in
%s      esac
      ;;]]

local FLAG_BRANCH <const> = "        %s) words='%s' paths=%s ;;\n"

---@param pattern string
---@param command panto.CommandSpec
---@param choice_index integer The index of the argument that `choices` complete.
---@param choices string[]
---@return string
local function format_branch(pattern, command, choice_index, choices)
  local spellings = {}
  local flag_branches = {}
  for _, flag in ipairs(command.flags) do
    tables.extend(spellings, flag.spellings)
    if flag.value then
      local flag_pattern = table.concat(flag.spellings, "|")
      local takes_path = flag.takes_path and "yes" or ""
      table.insert(flag_branches, FLAG_BRANCH:format(flag_pattern, table.concat(flag.choices, " "), takes_path))
    end
  end
  return BRANCH:format(
    pattern,
    table.concat(spellings, " "),
    command.takes_path and "yes" or "",
    choice_index,
    table.concat(choices, " "),
    table.concat(flag_branches)
  )
end

---@param default_command panto.CommandSpec
---@param subcommands panto.CommandSpec[]
---@return string
function M.generate_script(default_command, subcommands)
  local branches = {}
  local names = {}
  for index, command in ipairs(subcommands) do
    branches[index] = format_branch(command.name, command, 2, command.choices)
    names[index] = command.name
  end
  table.insert(branches, format_branch("*", default_command, 1, names))
  return SCRIPT:format(table.concat(branches, "\n"))
end

return M
