--- The `env` global of a plugin.
local M = {}

---@param plugin panto.PluginAccess
---@return table
function M.create_api(plugin)
  return {
    get = function(name)
      assert(type(name) == "string" and not name:find "[=\0]", "env.get takes the name of a variable")
      local ok, err = plugin.permissions:require("env:read:" .. name)
      if not ok then
        return nil, err
      end
      return os.getenv(name), nil
    end,
  }
end

return M
