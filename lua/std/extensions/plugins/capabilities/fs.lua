--- The `fs` global of a plugin.
local fs = require "std.system.fs"
local json = require "std.json"
local paths = require "std.system.path"

local M = {}

local MAX_READ_BYTES <const> = 8 << 20
local MAX_PATH_BYTES <const> = 4096

---@param plugin panto.PluginAccess
---@return table
function M.create_api(plugin)
  --- Returns `operation` with its path argument validated and resolved.
  ---@param operation async fun(path: string, ...): any, any
  ---@return async fun(path: string, ...): any, string?
  local function wrap_path_operation(operation)
    return function(path, ...)
      assert(type(path) == "string" and #path <= MAX_PATH_BYTES, "a path is a string of at most 4096 bytes")
      local value, err = operation(paths.resolve(path, plugin.cwd), ...)
      if not value then
        return value, err
      end
      return value, nil
    end
  end

  --- As `wrap_path_operation`, and requires permission to read the path.
  ---@param operation fun(path: string): any, any
  ---@return async fun(path: string): any, string?
  local function wrap_read_operation(operation)
    return wrap_path_operation(function(path)
      local allowed, denial = plugin.permissions:require("fs:read:" .. path)
      if not allowed then
        return nil, denial
      end
      return operation(path)
    end)
  end

  return {
    read = wrap_path_operation(function(path)
      local file <close>, err = plugin.permissions:open(path)
      if not file then
        return nil, err
      end
      return file:read_all(MAX_READ_BYTES)
    end),
    list = wrap_read_operation(function(path)
      local names, err = fs.list(path)
      return names and json.array(names), err
    end),
    stat = wrap_read_operation(function(path)
      local stat, err = fs.stat(path)
      return stat and { type = stat.type, size = stat.size, modified = stat.mtime.sec }, err
    end),
    write = wrap_path_operation(function(path, content)
      assert(type(content) == "string", "fs.write takes a path and a string")
      return plugin.permissions:write(path, content)
    end),
  }
end

return M
