--- Declares an import at the top of a file without loading it, because loading every module would double the start time.
local require = require
local loaded_modules = package.loaded

local NAME_KEY <const> = {}

--- Shared by the proxies whose module has not been loaded.
local PROXY_METATABLE <const> = {
  __index = function(proxy, field)
    local module = require(proxy[NAME_KEY])
    setmetatable(proxy, { __index = module })
    return module[field]
  end,
}

--- Returns the module `name` if it is loaded, and otherwise a proxy that loads it when a field is first read.
--- The proxy supports only reading fields, so it suits a module that is a table of functions and constants.
---@param name string
---@return any
local function lazy_require(name)
  return loaded_modules[name] or setmetatable({ [NAME_KEY] = name }, PROXY_METATABLE)
end

return lazy_require
