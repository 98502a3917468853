--- Splits a shell line into the commands that rules are evaluated for.
local json = require "std.json"
local kernel_shell = require "panto.kernel.shell"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_LINE_BYTES <const> = 64 * 1024
local MAX_WRAPPED_WORDS <const> = 16
local MAX_INNER_DEPTH <const> = 3
--- Each parse starts a process, so after this many spellings a line that is passed to a shell is split heuristically.
local MAX_PARSED_SPELLINGS <const> = 40

---@param names string
---@return table<string, true>
local function parse_name_set(names)
  return tables.to_set(text.split(names, " "))
end

--- Programs whose arguments are another command.
local WRAPPERS <const> =
  parse_name_set "builtin busybox command doas env exec find nice nohup setsid stdbuf sudo time timeout xargs"
local SHELLS <const> = parse_name_set "ash bash dash eval ksh sh su trap watch zsh"
local KEYWORDS <const> = parse_name_set "! do elif else if then until while"
--- Programs that can run or destroy anything, so that their name alone says nothing about a command.
local OPEN_ENDED <const> = parse_name_set(
  ". awk bunx chmod chown cp dd export install ln lua mv node npx perl php python "
    .. "rm rsync ruby scp sed source ssh tee uvx"
)
local HAS_SUBCOMMANDS <const> = parse_name_set(
  "apt apt-get aws az brew bun cargo deno dnf docker dotnet gcloud gem gh git go gradle helm just kubectl make mvn npm "
    .. "panto pip pipx pnpm podman poetry rustup systemctl terraform uv yarn"
)
--- Subcommands that have subcommands themselves.
local GROUPS <const> = parse_name_set "compose dlx exec issue pr release repo run tool x"

---@class panto.ShellLine
---@field commands string[] Each command, as a grant must match it.
---@field redirections string[] Those that touch a file or feed a command.
---@field opaque boolean There may be commands that are not listed.
---@field plain boolean Nothing is expanded, substituted or redirected, so the commands are all that happens.
---@field spellings string[] Every form of each command that a deny rule is tried on.
---@field prefixes table<string, string> The leading words of each command that may be approved by them.

---@type panto.kernel.ShellLine
local UNPARSED <const> = { commands = {}, redirections = {}, expands = true, opaque = true }

--- A pure cache of the kernel's last result, because permissions and read-only analysis parse the same line.
local parse_cache = {}

--- Returns an opaque line with no commands if `line` is too long, is not UTF-8 or cannot be parsed. The result may be
--- shared, and must not be modified.
---@param line string
---@return panto.kernel.ShellLine
function M.parse_line(line)
  if #line > MAX_LINE_BYTES or not utf8.len(line) then
    return UNPARSED
  elseif parse_cache.line == line then
    return parse_cache.parsed
  end
  local encoded = kernel_shell.parse(line)
  parse_cache = { line = line, parsed = encoded and json.decode(encoded, true) or UNPARSED }
  return parse_cache.parsed
end

---@param word { text: string, value: string? }
---@return string
local function unquote_word(word)
  return word.value or word.text
end

--- Removes quotes only where they make no difference, so that a command never reads as another line.
---@param word { text: string, value: string? }
---@return string
local function canonicalize_word(word)
  if word.value and word.value:find "^[%w_./:@%%+,\128-\255-]+$" then
    return word.value
  end
  return word.text
end

--- Returns the words of `fragment`, without the keywords and assignments before the program.
---@param fragment string
---@return string[]
local function split_fragment(fragment)
  local words = {}
  for word in fragment:gmatch "%S+" do
    if words[1] or not (KEYWORDS[word] or word:find "^[%w_]+=") then
      table.insert(words, word)
    end
  end
  return words
end

--- Returns each command of `line` as a list of words. An opaque line is also split heuristically, because bash runs
--- the lines before a syntax error.
---@param line string
---@param parsed panto.kernel.ShellLine
---@return string[][]
local function list_command_words(line, parsed)
  local word_lists = tables.map(parsed.commands, function(command)
    return tables.map(command.words, unquote_word)
  end)
  if parsed.opaque then
    local unquoted_line = line:gsub("['\"\\]", "")
    for fragment in unquoted_line:gmatch "[^;&|(){}`\n]+" do
      table.insert(word_lists, split_fragment(fragment))
    end
  end
  return word_lists
end

--- Returns the line that the shell at `words[shell_index]` is given, after its options.
---@param words string[]
---@param shell_index integer
---@return string
local function extract_inner_line(words, shell_index)
  local index = shell_index + 1
  while (words[index] or ""):find "^%-" do
    index = index + 1
  end
  return table.concat(words, " ", index)
end

--- Appends each command without its quotes, its directory and its wrappers, and those of any line passed to a shell.
---@param spellings string[]
---@param line string
---@param parsed panto.kernel.ShellLine
---@param depth integer
local function append_spellings(spellings, line, parsed, depth)
  for _, words in ipairs(list_command_words(line, parsed)) do
    local is_wrapped = words[1] and WRAPPERS[paths.basename(words[1])]
    local last_program_index = math.min(is_wrapped and MAX_WRAPPED_WORDS or 1, #words)
    for index = 1, last_program_index do
      local program = paths.basename(words[index])
      local arguments = words[index + 1] and " " .. table.concat(words, " ", index + 1) or ""
      table.insert(spellings, words[index] .. arguments)
      if program ~= words[index] then
        table.insert(spellings, program .. arguments)
      end
      if SHELLS[program] and depth < MAX_INNER_DEPTH then
        local inner_line = extract_inner_line(words, index)
        local parsed_inner_line = #spellings < MAX_PARSED_SPELLINGS and M.parse_line(inner_line) or UNPARSED
        append_spellings(spellings, inner_line, parsed_inner_line, depth + 1)
        break
      end
    end
  end
end

--- Returns the words that say what a command does, such as `git push`, or nil if only the complete command does.
---@param words string[]
---@return string?
local function find_command_prefix(words)
  local program = paths.basename(words[1]):gsub("(%a)[%d.]+$", "%1")
  if WRAPPERS[program] or SHELLS[program] or OPEN_ENDED[program] then
    return nil
  end
  local word_count = 1
  if HAS_SUBCOMMANDS[program] then
    word_count = GROUPS[words[2]] and 3 or 2
  end
  for index = 2, word_count do
    if not (words[index] or ""):find "^%a[%w_:-]*$" then
      return nil
    end
  end
  return table.concat(words, " ", 1, word_count)
end

--- Returns false if `redirection` only duplicates a descriptor or uses /dev/null.
---@param redirection string
---@return boolean
function M.is_data_redirection(redirection)
  return not (redirection:find "^%d*[<>]& ?[%d-]$" or redirection:find "^[%d&]?[<>]>? ?/dev/null$")
end

---@param line string
---@return panto.ShellLine
local function compute_analysis(line)
  local parsed = M.parse_line(line)
  local commands = {}
  local prefixes = {}
  for _, command in ipairs(parsed.commands) do
    local words = tables.map(command.words, canonicalize_word)
    local command_text = table.concat(tables.concat_lists(command.assignments, words), " ")
    if command_text ~= "" then
      table.insert(commands, command_text)
    end
    if words[1] and not command.assignments[1] then
      prefixes[command_text] = find_command_prefix(words)
    else
      prefixes[command_text] = nil
    end
  end
  local redirections = tables.filter(parsed.redirections, M.is_data_redirection)
  local spellings = tables.concat_lists({ line }, commands)
  append_spellings(spellings, line, parsed, 0)
  return {
    commands = commands,
    redirections = redirections,
    opaque = parsed.opaque,
    plain = not (parsed.opaque or parsed.expands or redirections[1]),
    spellings = spellings,
    prefixes = prefixes,
  }
end

--- A pure cache of one entry, because each call is evaluated more than once.
local cache = {}

---@param line string
---@return panto.ShellLine
function M.analyze_line(line)
  if cache.line ~= line then
    cache = { line = line, analysis = compute_analysis(line) }
  end
  return cache.analysis
end

return M
