--- Loads the configuration, and lets the front end decide about a project that is not trusted.
local lazy_require = require "std.util.lazy_require"

local configuration = require "std.services.config"
local tables = require "std.util.tables"
local trust = lazy_require "std.services.config.trust"
local trust_diff = lazy_require "std.services.config.trust.diff"

local M = {}

--- The part of a project that needs trust and does not have it.
---@class panto.TrustRequest
---@field directory string The directory that contains `.panto`.
---@field description string The changes since trust was last granted, as indented lines.
---@field scan panto.TrustScan The content that `description` describes. Only this content is trusted.

--- Returns "trust" to record trust, "skip" to load without the parts that need it, or nil to fail the load.
---@alias panto.TrustHandler async fun(request: panto.TrustRequest): "trust"|"skip"|nil

---@param request panto.TrustRequest
---@return true? ok
---@return panto.ConfigError? err
function M.grant_request(request)
  local ok, err = trust.grant_trust(request.directory, request.scan)
  if not ok then
    return nil, configuration.create_error("trust_not_saved", err)
  end
  return true
end

---@async
---@param options panto.ConfigOptions
---@param on_untrusted? panto.TrustHandler
---@return panto.Config? config
---@return panto.ConfigError? err
---@return panto.TrustRequest? skipped_request
function M.load_config(options, on_untrusted)
  -- The project can change while the dialog is open, which requires another decision.
  while true do
    local config, err = configuration.load_config(options)
    if not (err and err.code == "untrusted" and on_untrusted) then
      return config, err
    end
    local request = {
      directory = options.cwd or err.scan.directory,
      description = trust_diff.format_changes(err.changes),
      scan = err.scan,
    }
    local decision = on_untrusted(request)
    if decision == "skip" then
      config, err = configuration.load_config(tables.merge(options, { trust = false }))
      return config, err, request
    elseif decision ~= "trust" then
      return nil, err
    end
    local ok, grant_error = M.grant_request(request)
    if not ok then
      return nil, grant_error
    end
  end
end

return M
