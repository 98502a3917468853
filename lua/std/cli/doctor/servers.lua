--- With `--online`, requests the model list of each network provider.
local async = require "std.system.async"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"

local probe = lazy_require "std.services.models.sync.probe"

---@async
---@param provider panto.Provider
---@return { status: "ok"|"fail", message: string }
local function check_provider(provider)
  local served_models, err = probe.fetch_served_models(provider)
  if err then
    return { status = "fail", message = ("%s: %s"):format(provider.name, err) }
  end
  local model_ids = {}
  for _, style_ids in pairs(served_models) do
    model_ids = tables.merge(model_ids, style_ids)
  end
  local model_count = text.format_count(#tables.list_keys(model_ids), "model")
  return { status = "ok", message = ("%s: serves %s"):format(provider.name, model_count) }
end

---@type panto.DoctorCheck
return {
  name = "servers",
  needs_config = true,
  ---@async
  run = function(context, report_finding)
    if not context.online then
      report_finding("ok", "not contacted; `panto doctor --online` asks each provider for its models")
      return
    end
    local providers = assert(context.config).providers
    local names = tables.filter(tables.list_keys(providers), function(name)
      return not providers[name].protocol
    end)
    local results = async.all(tables.map(names, function(name)
      ---@async
      return function()
        return check_provider(providers[name])
      end
    end))
    for _, result in ipairs(results) do
      report_finding(result.status, result.message)
    end
  end,
}
