--- The prompt history: `<data>/history.jsonl`, with one `{ version, text }` object on each line, read on first use.
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local directories = lazy_require "std.system.directories"
local fs = lazy_require "std.system.fs"
local json = lazy_require "std.json"
local secrets = lazy_require "std.system.secrets"

local M = {}

local VERSION <const> = 1
local MAX_ENTRY_BYTES <const> = 256 << 10
local RETAINED_BYTES <const> = 1 << 20

---@class panto.PromptHistory
---@field private is_persistent boolean New prompts are appended to the file.
---@field private stored_prompts? string[]
---@field private new_prompts string[]
local PromptHistory = {}
PromptHistory.__index = PromptHistory

---@return string
local function get_history_path()
  return directories.get_data_directory() .. "/history.jsonl"
end

--- Returns the complete lines in the last RETAINED_BYTES of the history file.
---@return string
local function read_recent_lines()
  local file <close> = fs.open(get_history_path())
  if not file then
    return ""
  end
  local offset = math.max(file.stat.size - RETAINED_BYTES, 0)
  local data = file:read(file.stat.size - offset, offset) or ""
  return offset > 0 and data:match "\n(.*)" or data
end

---@return string[]
local function read_stored_prompts()
  local prompts = {}
  for line in read_recent_lines():gmatch "[^\n]+" do
    local entry = json.decode(line:match "{.*" or "", true)
    if type(entry) == "table" and type(entry.text) == "string" then
      table.insert(prompts, entry.text)
    end
  end
  return prompts
end

--- Appends `prompt` to the history file, which is truncated when it reaches twice RETAINED_BYTES.
---@param prompt string
local function store_prompt(prompt)
  local line = json.encode { version = VERSION, text = secrets.redact(prompt) } .. "\n"
  local file <close> = fs.open(get_history_path(), "append", fs.PRIVATE_FILE)
  if file and file.stat.size > 2 * RETAINED_BYTES then
    fs.write(get_history_path(), read_recent_lines() .. line, { mode = fs.PRIVATE_FILE })
  elseif file then
    file:write(line)
  end
end

function PromptHistory:enable_persistence()
  self.is_persistent = true
end

---@param prompt string
function PromptHistory:add_prompt(prompt)
  local is_repeated = self.new_prompts[#self.new_prompts] == prompt
  table.insert(self.new_prompts, prompt)
  if self.is_persistent and #prompt <= MAX_ENTRY_BYTES and not is_repeated then
    store_prompt(prompt)
  end
end

--- Returns the prompts without duplicates, newest first.
---@return string[]
function PromptHistory:list_prompts()
  self.stored_prompts = self.stored_prompts or read_stored_prompts()
  local all_prompts = tables.extend({}, self.stored_prompts)
  tables.extend(all_prompts, self.new_prompts)
  local is_listed = {}
  local unique_prompts = {}
  for index = #all_prompts, 1, -1 do
    local prompt = all_prompts[index]
    if not is_listed[prompt] then
      is_listed[prompt] = true
      table.insert(unique_prompts, prompt)
    end
  end
  return unique_prompts
end

---@return panto.PromptHistory
function M.new()
  return setmetatable({ is_persistent = false, new_prompts = {} }, PromptHistory)
end

return M
