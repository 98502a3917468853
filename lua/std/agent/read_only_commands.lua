--- Decides from its syntax whether a shell line only reads. The result orders calls and grants no permission.
local shell = require "std.services.permissions.shell_analysis"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@alias panto.ArgumentCheck fun(args: string[]): boolean

---@param names string Separated by spaces.
---@return table<string, true>
local function create_set(names)
  return tables.to_set(text.split(names, " "))
end

--- Programs that no argument makes write or run another program. `sleep` is absent, because it delays later calls.
local READ_ONLY_PROGRAMS <const> = create_set(
  "[ b2sum basename cat cd cksum cmp column comm cut df diff dirname du echo egrep expand false fgrep fold grep head "
    .. "hexdump id jq ls md5sum nl nproc od paste printenv ps pwd readlink realpath rev seq sha1sum sha256sum "
    .. "sha512sum stat strings tac tail test tr true type uname wc which whoami"
)
local READ_ONLY_GIT_COMMANDS <const> =
  create_set "blame cat-file diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show show-ref status"
local GIT_LISTING_COMMANDS <const> = create_set "branch remote tag"
local GIT_LISTING_FLAGS <const> = create_set "-a -r -v -vv --all --list --remotes --show-current --verbose"

--- Returns a check that fails if any argument matches one of the Lua patterns.
---@param ... string
---@return panto.ArgumentCheck
local function reject_patterns(...)
  local patterns = { ... }
  return function(args)
    for _, argument in ipairs(args) do
      for _, pattern in ipairs(patterns) do
        if argument:find(pattern) then
          return false
        end
      end
    end
    return true
  end
end

-- Long options can be abbreviated, so the patterns match their shortest prefixes.
local check_git_options = reject_patterns("^%-%-ou", "^%-%-op", "^%-%-ext%-", "^%-%w*O")

---@type panto.ArgumentCheck
local function check_git(args)
  local index = 1
  while args[index] == "--no-pager" or args[index] == "-C" do
    index = index + (args[index] == "-C" and 2 or 1)
  end
  local subcommand_args = table.move(args, index + 1, #args, 1, {})
  if GIT_LISTING_COMMANDS[args[index]] then
    return #subcommand_args
      == #tables.filter(subcommand_args, function(argument)
        return GIT_LISTING_FLAGS[argument]
      end)
  end
  return READ_ONLY_GIT_COMMANDS[args[index]] ~= nil and check_git_options(subcommand_args)
end

--- Accepts only `sed -n RANGEp FILE...`, since other scripts can write and execute.
---@type panto.ArgumentCheck
local function check_sed(args)
  local prints_range = args[1] == "-n" and (args[2] or ""):find "^[%d,$]+p$" ~= nil
  return prints_range and reject_patterns "^%-"(table.move(args, 3, #args, 1, {}))
end

--- Programs that only read unless an argument says otherwise.
---@type table<string, panto.ArgumentCheck>
local ARGUMENT_CHECKS <const> = {
  fd = reject_patterns("^%-%w*[xX]", "^%-%-exec"),
  file = reject_patterns("^%-%w*C", "^%-%-co"),
  find = reject_patterns("^%-delete", "^%-exec", "^%-ok", "^%-fprint", "^%-fls"),
  git = check_git,
  printf = reject_patterns "^%-v",
  rg = reject_patterns("^%-%-pre", "^%-%-hostname%-bin"),
  sed = check_sed,
  sort = reject_patterns("^%-%w*o", "^%-%-o", "^%-%-co"),
  tree = reject_patterns "^%-%w*[oR]",
  uniq = reject_patterns("^[^-]", "^%-%-?$"), -- its second operand is an output file
}

--- Returns the value of `word`, or nil if an expansion could turn it into an option.
---@param word { text: string, value: string? }
---@return string?
local function get_literal(word)
  local is_quoted = word.text:find "^'[^']*'$" or word.text:find '^"[^"]*"$'
  if
    word.value
    and not is_quoted
    and (word.value:find "^[*?[]" or word.value:find "^%-.*[*?[]" or word.value:find "{")
  then
    return nil
  end
  return word.value
end

---@param command panto.kernel.ShellCommand
---@return boolean
local function is_read_only_command(command)
  for _, assignment in ipairs(command.assignments) do
    -- Upper-case variables such as PATH and GIT_EXTERNAL_DIFF choose the programs that run.
    if not (assignment:find "^[%l%d_]+=" or assignment:find "^LC_%u+=" or assignment:find "^LANG=") then
      return false
    end
  end
  if not command.words[1] then
    return true
  end
  local program = command.words[1].value
  local check_arguments = ARGUMENT_CHECKS[program]
  if not check_arguments then
    return READ_ONLY_PROGRAMS[program] ~= nil
  end
  local literals = tables.map(command.words, get_literal)
  return #literals == #command.words and check_arguments(table.move(literals, 2, #literals, 1, {}))
end

---@param redirection string
---@return boolean
local function is_read_only_redirection(redirection)
  return redirection:find "^%d*<[^>]" ~= nil or not shell.is_data_redirection(redirection)
end

--- Returns true only if every command and redirection in `line` is known to change nothing.
---@param line string
---@return boolean
function M.is_read_only(line)
  local parsed = shell.parse_line(line)
  return not parsed.opaque
    and #tables.filter(parsed.commands, is_read_only_command) == #parsed.commands
    and #tables.filter(parsed.redirections, is_read_only_redirection) == #parsed.redirections
end

return M
