--- The command-line flags for permissions.
local lazy_require = require "std.util.lazy_require"
local patterns = lazy_require "std.services.permissions.patterns"

local M = {}

---@type panto.Flag[]
M.FLAGS = {
  { name = "grant", value = "CAP", list = true, help = "Grant a capability, such as 'fs:write:/some/directory/**'" },
  { name = "read-only", help = "Write only temporary files" },
  { name = "allow-all", help = "Check nothing and confine nothing" },
  { name = "no-read-only", help = "Leave the read-only mode of a resumed session" },
}

--- `/permissions` changes `read_only` in place.
---@class panto.PermissionFlags
---@field grant? string[]
---@field read_only? boolean
---@field allow_all? boolean

---@param options table<string, any> A parsed command line.
---@return panto.PermissionFlags? flags
---@return string? err
function M.parse_options(options)
  if options.read_only and options.allow_all then
    return nil, "give --read-only or --allow-all, not both"
  elseif options.read_only and options.no_read_only then
    return nil, "give --read-only or --no-read-only, not both"
  end
  for _, pattern in ipairs(options.grant or {}) do
    local err = patterns.find_pattern_error(pattern)
    if err then
      return nil, ("--grant %q %s"):format(pattern, err)
    end
  end
  local flags = { grant = options.grant, read_only = options.read_only, allow_all = options.allow_all }
  if options.no_read_only then
    flags.read_only = false
  end
  return flags
end

--- Returns the active mode, or nil for the default one. Read-only overrides allow-all.
---@param config panto.Config
---@param flags panto.PermissionFlags
---@return "read-only"|"allow-all"|nil
function M.get_mode(config, flags)
  if flags.read_only then
    return "read-only"
  elseif flags.allow_all or (config.permissions or {}).allow_all then
    return "allow-all"
  end
  return nil
end

return M
