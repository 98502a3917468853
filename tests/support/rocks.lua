-- A rocks server on loopback, and a test home that is configured to use only that server.
local fs = require "std.system.fs"
local http_server = require "support.http_server"
local jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.archive"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local M = {}

local Fixture = {}
Fixture.__index = Fixture

local function quote_string(text)
  return ("%q"):format(text)
end

-- `luarocks` is a directory of LuaRocks' sources to use instead of the embedded ones.
function M.new(luarocks)
  local test_home = test_homes.new()
  local self = setmetatable({ test_home = test_home, directory = test_home.root .. "/server", published = {} }, Fixture)
  self.tree = test_home.data .. "/rocks/lua-5.4"
  self.server = http_server.start(function(request, reply)
    local body = fs.read(self.directory .. request.path)
    reply:send(body and 200 or 404, body)
  end)
  -- Should the configuration ever be ignored, the request for LuaRocks' default server ends here.
  test_home.env.https_proxy = self.server.url
  self:configure ""
  self:write_manifest()
  if luarocks then
    assert(test_home:run({ "bootstrap" }).code == 0)
    local staged = self.tree .. "/share/lua/5.4/luarocks"
    assert(fs.remove(staged))
    assert(test_home:run_program({ "cp", "-rL", luarocks, staged }).code == 0)
  end
  return self
end

function Fixture:close()
  self.server.close()
  self.test_home:close()
end
Fixture.__close = Fixture.close

-- `toml` continues the [extensions] table.
function Fixture:configure(toml)
  self.test_home:configure(("[extensions]\nrocks_servers = [%q]\n%s\n"):format(self.server.url, toml))
end

function Fixture:write_manifest()
  local lines = { "commands = {}", "modules = {}", "repository = {" }
  for name, versions in pairs(self.published) do
    lines[#lines + 1] = ("[%q] = {"):format(name)
    for version, arch in pairs(versions) do
      lines[#lines + 1] = ("[%q] = { { arch = %q } },"):format(version, arch)
    end
    lines[#lines + 1] = "},"
  end
  self.test_home:write(self.directory .. "/manifest-5.4", table.concat(lines, "\n") .. "}")
  assert(
    jobs.await_result(kernel.create_zip(self.directory .. "/manifest-5.4.zip", self.directory, { "manifest-5.4" }))
  )
end

-- Publishes a source rock whose module returns its version, unless `files` and `build` say otherwise.
-- With `rockspec_only` the sources are a separate download.
function Fixture:publish_rock(name, version, options)
  options = options or {}
  local base, source = name .. "-" .. version, name .. "-source-" .. version
  local work_directory = self.test_home.root .. "/work/" .. base
  for file, content in pairs(options.files or { ["main.lua"] = ("return { version = %q }"):format(version) }) do
    self.test_home:write(("%s/%s/%s"):format(work_directory, source, file), content)
  end
  local tarball, rockspec = source .. ".tar.gz", base .. ".rockspec"
  assert(self.test_home:run_program({ "tar", "czf", tarball, source, cwd = work_directory }).code == 0)
  local md5 = options.md5 or kernel.compute_md5(assert(fs.read(work_directory .. "/" .. tarball)))
  self.test_home:write(
    work_directory .. "/" .. rockspec,
    table.concat({
      ("package = %q\nversion = %q"):format(name, version),
      ("source = { url = %q, md5 = %q }"):format(self.server.url .. "/" .. tarball, md5),
      ("dependencies = { %s }"):format(table.concat(tables.map(options.dependencies or {}, quote_string), ", ")),
      "build = " .. (options.build or ("{ type = 'builtin', modules = { [%q] = 'main.lua' } }"):format(name)),
      options.extra,
    }, "\n")
  )
  if options.rockspec_only then
    assert(fs.rename(work_directory .. "/" .. tarball, self.directory .. "/" .. tarball))
    assert(fs.rename(work_directory .. "/" .. rockspec, self.directory .. "/" .. rockspec))
  else
    assert(
      jobs.await_result(
        kernel.create_zip(("%s/%s.src.rock"):format(self.directory, base), work_directory, { rockspec, tarball })
      )
    )
  end
  self.published[name] =
    tables.merge(self.published[name], { [version] = options.rockspec_only and "rockspec" or "src" })
  self:write_manifest()
end

-- Runs panto, and raises with its output unless it succeeds.
function Fixture:assert_success(command)
  local result = self.test_home:run(command)
  assert(result.code == 0, result.stdout .. result.stderr)
  return result.stdout, result.stderr
end

-- Returns the value of `expression` in `panto lua`, as text.
function Fixture:evaluate_lua(expression)
  return (self:assert_success { "lua", "-e", ("io.write(tostring(%s))"):format(expression) })
end

-- Returns the version of the module that `require` finds, or "none".
function Fixture:get_module_version(name)
  return self:evaluate_lua(("pcall(require, %q) and require(%q).version or 'none'"):format(name, name))
end

local ENSURE_SCRIPT = [[
  local config, progress = assert(require("std.services.config").load_config { trust = true }), {}
  local problems = require("std.services.packages").ensure_rocks(config, function(line) progress[#progress + 1] = line end)
  local used = package.loaded["std.system.process"] or package.loaded["luarocks.core.cfg"]
    or package.loaded["std.services.packages.versions"]
  print(require("std.json").encode { problems = problems, progress = progress, used_luarocks = used ~= nil })
]]

-- Runs the rock installation step of a start, and returns `{ problems, progress, used_luarocks }`.
function Fixture:ensure_rocks(command)
  return test_homes.decode_json_lines((self:assert_success(tables.merge({ "lua", "-e", ENSURE_SCRIPT }, command))))[1]
end

-- Returns the checksum of every file below `directory`, and the kind of every other entry, by path.
function M.snapshot_directory(directory, files)
  files = files or {}
  local names, kinds = fs.list(directory)
  for _, name in ipairs(names or {}) do
    local path = directory .. "/" .. name
    files[path] = kinds[name] == "file" and kernel.compute_md5(assert(fs.read(path))) or kinds[name]
    if kinds[name] == "directory" then
      M.snapshot_directory(path, files)
    end
  end
  return files
end

return M
