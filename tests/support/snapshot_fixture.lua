--- A project directory with a snapshot store beside it.
local test_homes = require "support.test_home"
local snapshots = require "panto.snapshots"
local tables = require "std.util.tables"

local M = {}

local OPTIONS = { max_file_bytes = 1 << 20, max_bytes = 1 << 30, max_files = 5000, max_depth = 20, skip = { ".git" } }
local GIT_ENVIRONMENT = [[
export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.com
export GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.com
]]

local Fixture = {}
Fixture.__index = Fixture

function Fixture:__close()
  self.home:close()
end

--- Runs `script` in the project, asserts that it succeeds and returns its standard output.
function Fixture:run_shell(script)
  local result = self.home:run_program { "sh", "-ec", GIT_ENVIRONMENT .. script }
  assert(result.code == 0, result.stderr .. result.stdout)
  return result.stdout
end

function Fixture:take_snapshot(options)
  return assert(self.store:take(tables.merge(OPTIONS, options))).id
end

--- Applies the changes from the present state to snapshot `id`, and returns the omitted paths.
function Fixture:restore(id, options)
  local changes = assert(self.store:compare(self:take_snapshot(tables.merge({ base = id }, options)), id))
  local _, codes = assert(self.store:apply(changes))
  local omitted_paths = {}
  for index, change in ipairs(changes) do
    if codes[index] then
      assert(codes[index] == "omitted", change.path .. ": " .. codes[index])
      table.insert(omitted_paths, change.path)
    end
  end
  return omitted_paths
end

--- Returns the kind of each path in a new snapshot, or the reason why it was omitted.
function Fixture:get_coverage(options)
  local empty = assert(self.store:take_paths {}).id
  local coverage = {}
  for _, change in ipairs(assert(self.store:compare(empty, self:take_snapshot(options)))) do
    coverage[change.path] = change.new.reason or change.new.kind
  end
  return coverage
end

function M.new(setup_script)
  local home = test_homes.new()
  local fixture = setmetatable({ home = home, store = snapshots.open(home.project) }, Fixture)
  fixture.store.path = home.root .. "/store"
  fixture:run_shell(setup_script or "true")
  return fixture
end

return M
