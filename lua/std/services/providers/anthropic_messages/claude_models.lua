--- Infers the reasoning capabilities of a Claude model from its id.
local schema = require "std.services.config.schema"
local tables = require "std.util.tables"

local M = {}

---@class panto.ClaudeCapabilities
---@field is_adaptive boolean The model takes an effort instead of a token budget.
---@field levels string[]

--- Returns nil if `model_id` is not the id of a Claude model.
---@param model_id string
---@return panto.ClaudeCapabilities?
function M.get_capabilities(model_id)
  if model_id:find "claude%-3" then
    return { is_adaptive = false, levels = model_id:find "claude%-3[.-]7" and schema.LEVELS or {} }
  end
  local family, major, minor = model_id:match "claude%-(%a+)%-(%d+)[.-]?(%d*)"
  if not family then
    return nil
  end
  -- A long number after the major version is a date.
  local version = tonumber(major) * 100 + (#minor <= 2 and tonumber(minor) or 0)
  if version < 406 then
    return { is_adaptive = false, levels = schema.LEVELS }
  end
  local levels = { "off", "low", "medium", "high", "xhigh", "max" }
  if version == 406 then
    tables.remove_value(levels, "xhigh")
  elseif family == "fable" or family == "mythos" or (version >= 505 and family ~= "haiku") then
    tables.remove_value(levels, "off")
  end
  return { is_adaptive = true, levels = levels }
end

--- Returns whether `model_id` is a Claude model whose adaptive thinking cannot be turned off.
---@param model_id string
---@return boolean
function M.is_thinking_mandatory(model_id)
  local capabilities = M.get_capabilities(model_id)
  return capabilities ~= nil and capabilities.is_adaptive and capabilities.levels[1] ~= "off"
end

return M
