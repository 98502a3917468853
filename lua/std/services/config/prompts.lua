--- Reads the prompt files of the layers.
local assets = require "panto.kernel.assets"
local config_file = require "std.services.config.config_file"
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"

local trust = lazy_require "std.services.config.trust"

local M = {}

local BUILT_IN <const> = "(built-in)"
local MAX_BYTES <const> = 1 << 20
local MINIMAL_SYSTEM_PROMPT <const> = "You are a helpful assistant."
local USER_LAYER_INDEX <const> = 2

--- Returns the reason that a file in the project may not be used, or nil if it may.
---@alias panto.PromptFileCheck fun(config: panto.Config, file: string): string?

---@class panto.PromptFile
---@field file string
---@field text string

--- Reads the files named `name`, from the highest layer to the lowest.
---@param config panto.Config
---@param name string
---@param max_count integer
---@param check_file? panto.PromptFileCheck
---@return panto.PromptFile[]? prompt_files
---@return string? err
local function read_prompt_files(config, name, max_count, check_file)
  local prompt_files = {}
  -- The staged base files may have been edited, and a bundle uses none of the user's customizations.
  local lowest_index = config.bundle and USER_LAYER_INDEX or 1
  for index = #config.layers, lowest_index, -1 do
    local layer = config.layers[index]
    local file = layer.content_dir .. "/" .. name
    local is_in_project = index > USER_LAYER_INDEX
    if #prompt_files < max_count and (not is_in_project or trust.is_readable(config, layer, file)) then
      local content, err, code = fs.read_text(file, MAX_BYTES)
      if content then
        local denial = is_in_project and check_file and check_file(config, file)
        if denial then
          return nil, denial
        end
        table.insert(prompt_files, { file = file, text = text.trim(content) })
      elseif not config_file.MISSING_FILE_CODES[code] then
        return nil, err
      end
    end
  end
  return prompt_files
end

--- Reads the file named `name` in the highest layer that has one. The embedded copy replaces a base file that was never
--- staged, as in a read-only home, but not a staged SYSTEM.md that the user has deleted.
---@param config panto.Config
---@param name string
---@param check_file? panto.PromptFileCheck
---@return panto.PromptFile? prompt_file
---@return string? err
local function read_highest_file(config, name, check_file)
  local prompt_files, err = read_prompt_files(config, name, 1, check_file)
  if not prompt_files then
    return nil, err
  elseif prompt_files[1] then
    return prompt_files[1]
  elseif name == "SYSTEM.md" and not config.bundle and fs.kind(config.layers[1].content_dir) then
    return { file = BUILT_IN, text = MINIMAL_SYSTEM_PROMPT }
  end
  return { file = BUILT_IN, text = text.trim(assert(assets.read("runtime-tree/agent/" .. name))) }
end

--- Returns SYSTEM.md, followed by each APPEND_SYSTEM.md from the highest layer to the lowest. An empty file is listed
--- in `files` but adds no block, because providers reject empty blocks.
---@param config panto.Config
---@param check_file? panto.PromptFileCheck
---@return { blocks: string[], files: string[] }? prompt
---@return string? err
function M.load_system_prompt(config, check_file)
  local system_file, err = read_highest_file(config, "SYSTEM.md", check_file)
  if not system_file then
    return nil, err
  end
  local prompt_files, append_error = read_prompt_files(config, "APPEND_SYSTEM.md", #config.layers, check_file)
  if not prompt_files then
    return nil, append_error
  end
  table.insert(prompt_files, 1, system_file)
  local prompt = { blocks = {}, files = {} }
  for _, prompt_file in ipairs(prompt_files) do
    table.insert(prompt.files, prompt_file.file)
    if prompt_file.text ~= "" then
      table.insert(prompt.blocks, prompt_file.text)
    end
  end
  return prompt
end

---@param config panto.Config
---@param check_file? panto.PromptFileCheck
---@return string? prompt
---@return string? err
function M.load_compaction_prompt(config, check_file)
  local prompt_file, err = read_highest_file(config, "COMPACTION.md", check_file)
  if not prompt_file then
    return nil, err
  elseif prompt_file.text == "" then
    return nil, prompt_file.file .. ": is empty; write the summarization instructions in it, or delete the file"
  end
  return prompt_file.text
end

return M
