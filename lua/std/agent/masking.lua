--- Selects the masker for an agent, and masks its prompts.
local lazy_require = require "std.util.lazy_require"
local permission_flags = require "std.services.permissions.flags"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local masking = lazy_require "std.services.masking"

local M = {}

-- No secret consists of ordinary words that are shorter than this.
local LONG_WORD_PATTERN <const> = ("%S"):rep(12)

--- Returns the masker of `agent`. Under `allow_all` it masks only registered secrets, such as provider keys.
---@param agent panto.Agent
---@return panto.Masker
function M.get_masker(agent)
  local root_agent = agent
  while root_agent.parent do
    root_agent = root_agent.parent --[[@as panto.Agent]]
  end
  local allows_all = permission_flags.get_mode(agent.host.config, root_agent.permission_flags) == "allow-all"
  local maskers = root_agent.maskers
  local key = tostring(allows_all) .. agent.cwd
  if not maskers[key] then
    maskers[key] = allows_all and masking.create_minimal_masker(agent.cwd) or masking.create_masker(agent.cwd)
  end
  return maskers[key]
end

--- Returns the masker of `agent`, after it has scanned the files that a tool call's `input` names.
---@param agent panto.Agent
---@param input any
---@return panto.Masker
function M.prepare_masker(agent, input)
  local masker = M.get_masker(agent)
  input = type(input) == "table" and input or {}
  masker:scan_project(type(input.command) == "string" and input.command or nil)
  if type(input.path) == "string" then
    masker:scan_file(input.path)
  end
  return masker
end

--- Masks text that the user sent. Plain prose does not load the detector.
---@param agent panto.Agent
---@param prompt_text string
---@return string
local function redact_prompt_text(agent, prompt_text)
  if not prompt_text:find "[^%a%s.,?!'-]" and not prompt_text:find(LONG_WORD_PATTERN) then
    return secrets.redact(prompt_text)
  end
  local masker = M.get_masker(agent)
  masker:scan_project()
  return masker:redact(prompt_text)
end

--- Returns `blocks` with their secrets masked, and warns for each block that contained one.
---@param agent panto.Agent
---@param blocks panto.Block[]
---@return panto.Block[]
function M.redact_prompt_blocks(agent, blocks)
  return tables.map(blocks, function(block)
    if block.file then
      M.get_masker(agent):scan_file(block.file.path)
    end
    local redacted_text = block.text and redact_prompt_text(agent, block.text)
    local redacted_command = block.typed and redact_prompt_text(agent, tostring(block.typed))
    if redacted_text ~= block.text then
      agent:warn "the prompt held a key or token, which was masked"
    end
    return tables.merge(block, { text = redacted_text, typed = redacted_command })
  end)
end

return M
