--- Stages the files of panto's data directory: the base layer and the rocks tree.
--- `std.services.staging.stage` is loaded only when a file must be written.
local host = require "panto.kernel.host"
local layout = require "std.services.staging.layout"
local lazy_require = require "std.util.lazy_require"

local stage = lazy_require "std.services.staging.stage"

local M = {
  MANIFEST = layout.MANIFEST,
  get_paths = layout.get_paths,
  get_binary_path = layout.get_binary_path,
  is_current = layout.is_current,
}

-- The tree's copies of `std` and `panto` are only for reference. In a thread, panto.so loads those modules.
local THREAD_PRELUDE <const> = [[
package.path, package.cpath = %q, %q
table.insert(package.searchers, 2, function(name)
  local top = name:match "^[^.]*"
  if top == "panto" or top == "std" then
    local open = assert(package.loadlib(%q, "luaopen_panto"))
    table.remove(package.searchers, 2)
    package.loaded.panto = open()
    return function() return require(name) end
  end
end)
]]

---@async
---@param part panto.TreePart
---@return true? ok
---@return string? err
local function ensure_part(part)
  local has_home, paths = pcall(M.get_paths)
  if not has_home then
    return nil, tostring(paths)
  elseif M.is_current(part, paths) then
    return true
  end
  local changes, err = stage.stage_part(part, paths)
  if not changes then
    return nil, err
  end
  return true
end

--- Stages the base `config.toml`, if there is none, and `agent/`.
---@async
---@return true? ok
---@return string? err
function M.ensure_home()
  return ensure_part "agent"
end

--- Stages the rocks tree.
---@async
---@return true? ok
---@return string? err
function M.ensure_rocks()
  return ensure_part "root"
end

---@param search_path string
---@return string
local function remove_relative_entries(search_path)
  return ((";" .. search_path):gsub(";[^/;][^;]*", ""):sub(2))
end

-- Process-wide, as `package.path` is.
local runs_script = not host.embedded

--- Prepends the rocks tree to `package.path` and `package.cpath`, in this state and in luv threads created later.
--- The working directory may be an untrusted project, so it is searched only if the process runs a script.
---@param options? { script: boolean }
function M.activate_search_paths(options)
  if options and options.script then
    runs_script = true
  end
  if not runs_script then
    package.path = remove_relative_entries(package.path)
    package.cpath = remove_relative_entries(package.cpath)
  end
  local has_home, paths = pcall(M.get_paths)
  if not has_home or package.path:find(paths.share .. "/?.lua", 1, true) == 1 then
    return
  end
  local shim = host.embedded and paths.lib .. "/panto.so" or package.searchpath("panto", package.cpath)
  -- Lua's search paths cannot escape `;` or `?`.
  if not paths.root:find "[;?]" then
    package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(paths.share, paths.share, package.path)
    package.cpath = ("%s/?.so;%s"):format(paths.lib, package.cpath)
  end
  host.set_thread_prelude(THREAD_PRELUDE:format(package.path, package.cpath, shim))
end

return M
