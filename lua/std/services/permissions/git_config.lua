--- Reads git's config format, and distinguishes the settings that git only stores from those that can run a program.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Keys that cannot name a program or another config file. `*` stands for any subsection.
local DATA_KEYS <const> = tables.to_set(
  text.split(
    "core.autocrlf core.bare core.eol core.filemode core.ignorecase core.logallrefupdates core.longpaths "
      .. "core.precomposeunicode core.quotepath core.repositoryformatversion core.safecrlf core.sharedrepository "
      .. "core.sparsecheckout core.sparsecheckoutcone core.symlinks core.untrackedcache core.whitespace "
      .. "branch.*.description branch.*.merge branch.*.rebase branch.autosetupmerge branch.autosetuprebase "
      .. "remote.*.fetch remote.*.gh-resolved remote.*.mirror remote.*.partialclonefilter remote.*.promisor "
      .. "remote.*.prune remote.*.push remote.*.tagopt submodule.*.active submodule.*.branch submodule.active "
      .. "commit.gpgsign diff.algorithm diff.renames fetch.prune gc.auto gc.autodetach init.defaultbranch "
      .. "lfs.*.access lfs.repositoryformatversion maintenance.auto merge.conflictstyle merge.ff pull.ff pull.rebase "
      .. "push.autosetupremote push.default rebase.autosquash rebase.autostash rerere.enabled tag.gpgsign "
      .. "user.email user.name",
    " "
  )
)
local DATA_SECTIONS <const> = tables.to_set { "advice", "color", "extensions", "index", "pack" }

--- Keys that are data only if the value matches. A remote's name may also be a URL, and `!` starts a command.
local VALUE_PATTERNS <const> = {
  ["branch.*.remote"] = "^[%w_.][%w_-]*$",
  ["branch.*.pushremote"] = "^[%w_][%w_-]*$",
  ["submodule.*.update"] = "^%a+$",
}

---@class panto.GitSetting
---@field name string As `git config` spells it, with the section and the key in lower case.
---@field pattern string `name` with `*` for its subsection.
---@field value string

--- Removes the quotes, escapes and comment from the text after a key.
---@param raw_value string
---@return string
local function decode_value(raw_value)
  local is_quoted = false
  local is_comment = false
  local value = raw_value:gsub("^%s*=", ""):gsub("(\\?)(.)", function(escape, character)
    if escape == "" and character == '"' then
      is_quoted = not is_quoted
      return ""
    end
    if escape == "" and not is_quoted and character:find "[#;]" then
      is_comment = true
    end
    return is_comment and "" or character
  end)
  return value:match "^%s*(.*%S)" or ""
end

--- Returns the settings of `content`. `is_exact` is false if git could read a line differently.
---@param content string
---@return panto.GitSetting[] settings
---@return boolean is_exact
function M.parse_settings(content)
  local settings = {}
  local is_exact = not content:find "\0" and not content:find "\\\r?\n"
  local section, subsection
  for line in content:gmatch "[^\n]+" do
    local header, quoted = line:match '^%s*%[([%w-]+) +"([^"\\]*)"%]%s*$'
    header = header or line:match "^%s*%[([%w-]+)%]%s*$"
    local key, raw_value = line:match "^%s*(%a[%w-]*)(.*)$"
    if header then
      section = header:lower()
      subsection = quoted
    elseif key and section then
      local function join_name(middle)
        return ("%s.%s%s"):format(section, subsection and middle .. "." or "", key:lower())
      end
      settings[#settings + 1] =
        { name = join_name(subsection), pattern = join_name "*", value = decode_value(raw_value) }
    elseif line:find "^%s*[^%s#;]" then
      is_exact = false
    end
  end
  return settings, is_exact
end

--- Returns the settings of `content` that are more than data, or nil if it cannot be parsed exactly.
---@param content string
---@return panto.GitSetting[]?
function M.find_active_settings(content)
  local settings, is_exact = M.parse_settings(content)
  if not is_exact then
    return nil
  end
  return tables.filter(settings, function(setting)
    local value_pattern = VALUE_PATTERNS[setting.pattern]
    local is_data = DATA_KEYS[setting.pattern]
      or DATA_SECTIONS[setting.name:match "^[^.]*"]
      or (value_pattern and setting.value:find(value_pattern))
    return not is_data
  end)
end

return M
