--- Restores a resumed session's model, reasoning level and read-only mode, so that its history stays with its provider.
local models = require "std.services.models"
local tables = require "std.util.tables"

local M = {}

---@class panto.SavedModel
---@field model string The model's reference.
---@field model_id? string Its wire name.
---@field reasoning? string

--- A session without a `settings` entry names its provider and wire model in each reply.
---@param config panto.Config
---@param session panto.Session
---@return panto.SavedModel?
local function infer_saved_model(config, session)
  for index = #session.entries, 1, -1 do
    local reply = session.entries[index].message
    if reply and type(reply.provider) == "string" and type(reply.model) == "string" then
      for _, row in ipairs((models.list_models(config))) do
        if row.provider == reply.provider and row.id == reply.model then
          return { model = row.ref }
        end
      end
      return { model = reply.provider .. ":" .. reply.model }
    end
  end
end

--- An alias that was removed from the configuration would otherwise be sent as a wire name.
---@param model panto.Model
---@param saved panto.SavedModel
---@return boolean
local function is_removed_alias(model, saved)
  local is_wire_name = model.ref == model.provider.name .. ":" .. model.id
  return is_wire_name and saved.model_id ~= nil and saved.model_id ~= model.id
end

--- Returns `options` with the session's model and reasoning level, except where `options` sets its own.
--- Fails if the session's model is no longer configured.
---@generic T: panto.AgentOptions
---@param config panto.Config
---@param session panto.Session
---@param options T
---@return T? options
---@return string? err
function M.restore_model(config, session, options)
  local saved = session.settings or infer_saved_model(config, session) --[[@as panto.SavedModel?]]
  if not saved then
    return options
  end
  local model, err = models.select_model(config, options.model or saved.model)
  if options.model then
    if not model or model.ref ~= saved.model then
      return options
    end
  elseif model and is_removed_alias(model, saved) then
    model = nil
    err = "the alias is no longer defined"
  end
  if not model or not config.providers[saved.model:match "^[^:]*"] then
    return nil, ("session %s used the model %s, which is unavailable: %s"):format(session.id, saved.model, err)
  end
  local restored = tables.merge(options, { model = model.ref })
  if not options.reasoning and saved.reasoning ~= (model.reasoning_level or "default") then
    restored.reasoning = saved.reasoning
  end
  return restored
end

---@param session panto.Session
---@return boolean
function M.is_read_only(session)
  return session.settings ~= nil and session.settings.read_only == true
end

--- Turns read-only mode on if the session had it, unless `flags` chose a mode.
---@param session panto.Session
---@param flags panto.PermissionFlags Changed in place.
---@param ui panto.Ui
function M.restore_read_only(session, flags, ui)
  if M.is_read_only(session) and flags.read_only == nil and not flags.allow_all then
    flags.read_only = true
    ui.status("permissions", "read-only")
  end
end

return M
