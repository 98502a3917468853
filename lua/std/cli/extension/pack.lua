--- `panto extension pack`.
local console = require "std.cli.console"
local fs = require "std.system.fs"
local luarocks_process = require "std.services.packages.luarocks_process"
local paths = require "std.system.path"
local source_files = require "std.cli.extension.source_files"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

--- A module that `rockspec_name` does not list loads from `directory` but is missing from the rock.
---@param directory string
---@param rockspec_name string
local function warn_of_unlisted_modules(directory, rockspec_name)
  local rockspec = {}
  local chunk = load(fs.read_text(directory .. "/" .. rockspec_name) or "", rockspec_name, "t", rockspec)
  if not (chunk and pcall(chunk) and type(rockspec.build) == "table") then
    return
  elseif type(rockspec.build.modules) ~= "table" or rockspec.build.install then
    return
  end
  local listed_files = {}
  for _, file in pairs(rockspec.build.modules) do
    if type(file) == "string" then
      listed_files[paths.absolute(file, directory)] = true
    end
  end
  for _, file in ipairs(source_files.find_files(directory, "%.lua$")) do
    local relative_path = assert(paths.inside(file, directory))
    if not (listed_files[file] or relative_path:find "^tests/" or relative_path:find "^lua/") then
      console.print_warning(
        ("%s is not in the rock; add it to build.modules in %s"):format(relative_path, rockspec_name)
      )
    end
  end
end

--- Returns the name of the rockspec in `directory`. Exits the command unless there is exactly one.
---@param directory string
---@return string
local function find_rockspec(directory)
  local names = tables.filter(fs.list(directory) or {}, function(name)
    return name:find "^[^.].*%.rockspec$"
  end)
  local hint = "`panto extension new NAME` creates an example"
  if #names > 1 then
    hint = "`panto rocks make --pack-binary-rock FILE` packs one of several"
  end
  console.check_usage(#names == 1, ("%s must have one rockspec; %s"):format(directory, hint))
  return names[1]
end

---@async
---@param options table<string, any>
function M.pack_rock(options)
  local directory = paths.resolve(options[1] or ".")
  console.check_usage(fs.kind(directory) == "directory", directory .. " is not a directory")
  local rockspec_name = find_rockspec(directory)
  console.check_result(staging.ensure_rocks())
  local args = { "make", "--pack-binary-rock", "--deps-mode=none", "./" .. rockspec_name }
  local ok, err = luarocks_process.run_luarocks({ args = args, servers = {} }, { cwd = directory })
  console.check_result(ok, ("could not pack %s: %s"):format(rockspec_name, err))
  warn_of_unlisted_modules(directory, rockspec_name)

  local escaped_prefix = rockspec_name:gsub("rockspec$", ""):gsub("%p", "%%%0")
  for _, rock_path in ipairs(source_files.find_files(directory, "^" .. escaped_prefix .. "[^.]+%.rock$")) do
    console.print_line(paths.display(rock_path, uv.cwd()))
  end
end

return M
