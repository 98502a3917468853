--- Finds the modules that a Lua plugin requires: its own files, and the Lua files of the rocks that it declares.
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local installed = lazy_require "std.services.packages.installed"
local plugin_files = require "std.extensions.plugins.files"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local text = require "std.util.text"
local validators = require "std.services.config.validators"

local M = {}

local MAX_NAME_BYTES <const> = 255

---@param plugin panto.Plugin
---@param file string
---@return boolean
local function is_in_declared_rock(plugin, file)
  for name in pairs(plugin.manifest.rocks) do
    for _, rock in ipairs(installed.list_versions(name:lower())) do
      if type(validators.get_value(installed.read_manifest(rock).lua, text.split(file, "/"))) == "string" then
        return true
      end
    end
  end
  return false
end

--- Returns the path and the source of the module `name`. Raises if there is none that the plugin may load.
---@param plugin panto.Plugin
---@param name any
---@return string file
---@return string source
function M.find_module(plugin, name)
  if
    type(name) ~= "string"
    or #name > MAX_NAME_BYTES
    or name:find "[%c/\\]"
    or ("." .. name .. "."):find("..", 1, true)
  then
    error(("%q is not a module name, such as lib.util"):format(text.summary(tostring(name), 80)), 0)
  end
  local stem = name:gsub("%.", "/")
  local files = { stem .. ".lua", stem .. "/init.lua" }
  for _, prefix in ipairs { plugin.manifest.entry:match "^.*/" or "", "" } do
    for _, file in ipairs(files) do
      local content, err, code = plugin_files.read_file(plugin, prefix .. file)
      if content then
        return plugin.directory .. "/" .. prefix .. file, plugin_files.decode_source(content)
      elseif code ~= "ENOENT" and code ~= "ENOTDIR" then
        error(err, 0)
      end
    end
  end
  for _, file in ipairs(files) do
    if is_in_declared_rock(plugin, file) then
      local path = staging.get_paths().share .. "/" .. file
      return path, plugin_files.decode_source(assert(fs.read(path)))
    end
  end
  local rocks = table.concat(tables.list_keys(plugin.manifest.rocks), ", ")
  local rock_hint = rocks ~= "" and (" or the Lua files of %s (C modules cannot be loaded)"):format(rocks) or ""
  error(("module '%s' not found in the plugin%s"):format(name, rock_hint), 0)
end

return M
