--- Replaces an unavailable model with those of `[defaults] fallback_models`, until the end of the turn.
local models = require "std.services.models"
local tables = require "std.util.tables"

---@class panto.Fallback
---@field private agent panto.Agent
---@field private candidates panto.Model[] The usable models that have not been tried.
---@field private errors string[] Why the others cannot be used.
---@field private original_model? panto.Model
---@field private active_model? panto.Model
local Fallback = {}
Fallback.__index = Fallback

--- Store the result in a `<close>` variable, which restores the agent's model.
---@param agent panto.Agent
---@param refs string[]
---@return panto.Fallback
function Fallback.new(agent, refs)
  local fallback = { agent = agent, candidates = {}, errors = {} }
  for _, ref in ipairs(refs) do
    local model, err = models.select_model(agent.host.config, ref)
    if not model then
      table.insert(fallback.errors, ("[defaults] fallback_models: %s is skipped: %s"):format(ref, err))
    elseif model.provider.name ~= agent.model.provider.name or model.id ~= agent.model.id then
      table.insert(fallback.candidates, model)
    end
  end
  return setmetatable(fallback, Fallback)
end

--- Returns the settings of the next request. An overload is not waited out while another model can be tried.
---@return panto.ApiSettings
function Fallback:get_api_settings()
  local api = self.agent.host.config.api
  return self.candidates[1] and tables.merge(api, { overload_timeout = 0 }) or api
end

--- Gives the agent the next model, and announces it. Returns false if there is none.
---@param failure panto.ProviderFailure
---@return boolean
function Fallback:switch_model(failure)
  local agent = self.agent
  for _, err in ipairs(self.errors) do
    agent:warn(err)
  end
  self.errors = {}
  local model = table.remove(self.candidates, 1)
  if not model then
    return false
  end
  local template = "%s is unavailable, so this turn continues with %s (%s)"
  agent:warn(template:format(agent.model.ref, model.ref, failure.cause or failure.message))
  if agent.model ~= self.active_model then
    self.original_model = agent.model
  end
  self.active_model = model
  agent.model = model
  return true
end

--- Restores the original model, unless the user has selected another one meanwhile.
function Fallback:__close()
  if self.original_model and self.agent.model == self.active_model then
    self.agent.model = self.original_model
    self.agent.session:record_settings(self.agent)
  end
end

return Fallback
