--- Decides whether a command accounts for a change that was made to a file while it ran. The system does not report
--- which process wrote a file, and the user may save one during a test run, so an unexplained change is theirs.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Programs, subcommands and flags that rewrite files which the command line need not name.
local REWRITING_WORDS <const> = tables.to_set(
  text.split(
    "--fix --in-place --write apply autopep8 black checkout cherry-pick fix goimports isort merge patch prettier pull "
      .. "rebase reset restore revert stash stylua switch yapf",
    " "
  )
)
local REWRITING_PATTERNS <const> = { "^%w*fmt$", "^format", "^%w+[-:]format$", "^%w+[-:]fix$" }
--- Programs that write a file which they name.
local WRITING_PROGRAMS <const> = tables.to_set(text.split("cp dd install ln mv rm tee truncate", " "))

---@param word string
---@return boolean
local function is_rewriting_word(word)
  local name = word:gsub("%.sh$", "")
  for _, pattern in ipairs(REWRITING_PATTERNS) do
    if name:find(pattern) and not name:find "%." then
      return true
    end
  end
  return REWRITING_WORDS[name] ~= nil
end

--- Returns whether the shell line `command` is expected to change the file at `path`.
---@param command string
---@param path string
---@return boolean
function M.is_expected_change(command, path)
  local has_stream_editor = false
  local has_writer = false
  for word in command:gmatch "[%w_.:-]+" do
    if is_rewriting_word(word) or (has_stream_editor and word:find "^%-%l*i") then
      return true
    end
    has_stream_editor = has_stream_editor or word == "sed" or word == "perl"
    has_writer = has_writer or WRITING_PROGRAMS[word] ~= nil
  end
  local name_pattern = path:match("[^/]*$"):gsub("%p", "%%%0") .. "%f[^%w_.-]"
  local has_inline_script = command:find "<<" or command:find " %-[ce] "
  if has_writer or has_inline_script then
    return command:find("[%s/'\"=>]" .. name_pattern) ~= nil
  end
  for target in command:gmatch ">+|?%s*['\"]?([^%s;&|]+)" do
    if ("/" .. target):find("/" .. name_pattern) then
      return true
    end
  end
  return false
end

return M
