-- A fresh HOME and project in which the real binary runs with a clean environment.
local async = require "std.system.async"
local fs = require "std.system.fs"
local json = require "std.json"
local proc = require "std.system.process"
local tables = require "std.util.tables"
local uv = require "luv"

local M = { binary = uv.exepath(), checkout = uv.cwd() }

local MAX_POLLS <const> = 3000
local POLL_INTERVAL_MS <const> = 10

local TestHome = {}
TestHome.__index = TestHome

-- Store the result in a `<close>` variable, or call `close`. The space in the directory name exposes quoting errors.
function M.new()
  local root = assert(uv.fs_realpath(assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/panto test-XXXXXX"))))
  local test_home = setmetatable({ root = root, home = root .. "/home", project = root .. "/home/project" }, TestHome)
  test_home.data = test_home.home .. "/.local/share/panto"
  test_home.user = test_home.home .. "/.config/panto"
  assert(fs.mkdir(test_home.project))
  assert(fs.mkdir(root .. "/tmp"))
  test_home.env = {}
  for name in pairs(uv.os_environ()) do
    test_home.env[name] = false
  end
  test_home.env.HOME = test_home.home
  test_home.env.TMPDIR = root .. "/tmp"
  test_home.env.LANG = "C.UTF-8"
  test_home.env.PATH = "/usr/local/bin:/usr/bin:/bin"
  test_home.env.PANTO_DEV = os.getenv "PANTO_DEV" or false
  return test_home
end

function TestHome:close()
  fs.remove(self.root)
end
TestHome.__close = TestHome.close

-- A relative path is inside the project.
function TestHome:get_path(path)
  return path:find "^/" and path or self.project .. "/" .. path
end

function TestHome:write(path, content, options)
  assert(fs.write(self:get_path(path), content, options))
  return self:get_path(path)
end

function TestHome:read(path)
  return (fs.read(self:get_path(path)))
end

-- Writes the user's config.toml.
function TestHome:configure(toml)
  return self:write(self.user .. "/config.toml", toml)
end

-- Returns the `std.system.process` options for a command in this home; the list part is the command.
function TestHome:build_spawn_options(command)
  local options = tables.merge({ cwd = self.project, timeout_ms = 120000 }, command)
  options.env = tables.merge(self.env, command.env)
  return options
end

-- Runs any program until it exits.
function TestHome:run_program(command)
  return assert(proc.run(self:build_spawn_options(command)))
end

local function prepend_binary(command)
  command = tables.merge(command)
  table.insert(command, 1, M.binary)
  return command
end

-- Runs panto until it exits: test_home:run { "-p", "hi", input = "...", env = { ... } }
function TestHome:run(command)
  return self:run_program(prepend_binary(command))
end

-- Starts panto and returns the process, with its output piped.
function TestHome:start(command)
  return assert(
    proc.spawn(self:build_spawn_options(tables.merge({ stdout = "pipe", stderr = "pipe" }, prepend_binary(command))))
  )
end

-- Runs a Lua script with `panto lua`.
function TestHome:run_lua(source, command)
  return self:run(tables.merge({ "lua", self:write(self.root .. "/script.lua", source) }, command))
end

-- Decodes one JSON value per line.
function M.decode_json_lines(output)
  local values = {}
  for line in output:gmatch "[^\n]+" do
    values[#values + 1] = assert(json.decode(line))
  end
  return values
end

-- Polls `predicate` until it returns a truthy value, and returns that value. Raises after MAX_POLLS attempts.
function M.wait_until(predicate, description)
  for _ = 1, MAX_POLLS do
    local value = predicate()
    if value then
      return value
    end
    async.sleep(POLL_INTERVAL_MS)
  end
  error(("timed out after %d polls waiting for %s"):format(MAX_POLLS, description or "a condition"), 2)
end

return M
