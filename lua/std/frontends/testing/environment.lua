--- The temporary home and project of a test session.
---
--- Environment variables, module search paths and the HTTP binding belong to the process. They refer to the environment
--- that was activated last, and are restored when every environment has been closed.
local fs = require "std.system.fs"
local mock_model = require "std.frontends.testing.mock_model"
local offline = require "std.frontends.testing.offline"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

local BASE_CONFIG <const> = ('defaults.model = "test:scripted"\nproviders.test.protocol = %q\n'):format(
  mock_model.PROTOCOL
)
local SUBDIRECTORIES_BY_VARIABLE <const> = { XDG_DATA_HOME = "/data", XDG_CONFIG_HOME = "/config" }

---@type panto.TestEnvironment[]
local open_environments = {}

---@class panto.TestEnvironment
---@field project_directory string
---@field private root string
---@field package restore_process fun() Shared by the environments that are open together.
local Environment = {}
Environment.__index = Environment

--- Blocks the network, and returns a function that restores the process to its current state.
---@return fun()
local function save_process_state()
  local lua_path = package.path
  local c_path = package.cpath
  local network_guard = offline.block_network()
  local saved_values = {}
  for name in pairs(SUBDIRECTORIES_BY_VARIABLE) do
    saved_values[name] = os.getenv(name)
  end
  return function()
    local _ <close> = network_guard
    package.path = lua_path
    package.cpath = c_path
    for name in pairs(SUBDIRECTORIES_BY_VARIABLE) do
      if saved_values[name] then
        uv.os_setenv(name, saved_values[name])
      else
        uv.os_unsetenv(name)
      end
    end
  end
end

--- Points panto's data and configuration directories at this environment.
function Environment:set_variables()
  for name, subdirectory in pairs(SUBDIRECTORIES_BY_VARIABLE) do
    uv.os_setenv(name, self.root .. subdirectory)
  end
end

---@param user_config string The content of the user's config.toml.
---@param project_files table<string, string>
function Environment:write_files(user_config, project_files)
  assert(fs.mkdir(self.project_directory))
  assert(fs.write(self.root .. "/data/panto/config.toml", BASE_CONFIG))
  assert(fs.write(self.root .. "/config/panto/config.toml", user_config))
  for name, content in pairs(project_files) do
    assert(fs.write(self.project_directory .. "/" .. name, content))
  end
end

function Environment:close()
  tables.remove_value(open_environments, self)
  if open_environments[1] then
    open_environments[#open_environments]:set_variables()
  else
    self.restore_process()
  end
  fs.remove(self.root)
end

--- Creates and activates an environment. The user's installed rocks stay on the search path, after its own.
---@return panto.TestEnvironment
function M.new()
  local root = paths.resolve((assert(fs.temporary_folder "panto-test")))
  local self = setmetatable({ root = root, project_directory = root .. "/project" }, Environment)
  self.restore_process = open_environments[1] and open_environments[1].restore_process or save_process_state()
  table.insert(open_environments, self)
  self:set_variables()
  return self
end

return M
