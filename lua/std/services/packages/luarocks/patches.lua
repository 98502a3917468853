--- Wraps functions of LuaRocks' modules to adapt them to panto's tree.
local cfg = require "luarocks.core.cfg"
local cmake_builder = require "luarocks.build.cmake"
local command_builder = require "luarocks.build.command"
local commands = require "std.services.packages.luarocks.commands"
local download = require "std.services.packages.luarocks.download"
local fetch = require "luarocks.fetch"
local fs = require "std.system.fs"
local fs_overrides = require "std.services.packages.luarocks.fs_overrides"
local installed = require "std.services.packages.installed"
local lfs = require "std.services.packages.luarocks.lfs"
local luarocks_fs = require "luarocks.fs"
local luarocks_util = require "luarocks.util"
local make_builder = require "luarocks.build.make"
local paths = require "std.system.path"
local queries = require "luarocks.queries"
local search = require "luarocks.search"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

--- Replaces `module[name]` with a function that calls `wrapper(original, ...)`.
---@param module table
---@param name string
---@param wrapper fun(original: function, ...): ...
local function wrap_function(module, name, wrapper)
  local original = module[name]
  module[name] = function(...)
    return wrapper(original, ...)
  end
end

--- Returns only the first server of each group of mirrors: LuaRocks 3.8 lists a mirror without TLS, and 3.13 crashes
--- when it tries the next one.
---@return string[]
local function list_default_servers()
  return tables.map(cfg.rocks_servers, function(server)
    return type(server) == "table" and server[1] or server
  end)
end

--- LuaRocks initializes its configuration and then its file functions, and does both twice.
---@param request panto.LuarocksRequest
local function patch_initialization(request)
  -- A project's .luarocks directory would otherwise select another Lua version, and with it the user's own tree.
  wrap_function(cfg, "init", function(initialize, _, print_warning)
    return initialize({}, print_warning)
  end)
  local download_file = download.create_downloader()
  wrap_function(luarocks_fs, "init", function(initialize)
    cfg.local_cache = request.temporary_directory
    cfg.rocks_servers = request.servers or list_default_servers()
    package.loaded.lfs = lfs
    initialize()
    package.loaded.lfs = nil
    for name, override in pairs(fs_overrides) do
      luarocks_fs[name] = override
    end
    luarocks_fs.download = download_file
  end)
end

--- Rockspecs insert the tree's directories into Makefiles and shell commands unquoted. If `root` needs quoting, such
--- builds access the tree through `symlink`.
---@param root string
---@param symlink string
local function patch_builders(root, symlink)
  if text.shell_quote(root) == root then
    return
  end
  local function build_through_symlink(run_build, rockspec, ...)
    local original_variables = rockspec.variables
    assert(uv.fs_symlink(root, symlink))
    rockspec.variables = {}
    for name, value in pairs(original_variables) do
      local relative_path = type(value) == "string" and paths.inside(value, root)
      rockspec.variables[name] = relative_path and symlink .. "/" .. relative_path or value
    end
    local ok, err = run_build(rockspec, ...)
    rockspec.variables = original_variables
    uv.fs_unlink(symlink)
    return ok, err
  end
  for _, builder in ipairs { make_builder, command_builder, cmake_builder } do
    wrap_function(builder, "run", build_through_symlink)
  end
end

---@param requested_spec? string
local function patch_commands(requested_spec)
  wrap_function(luarocks_util, "this_program", function()
    return "panto rocks"
  end)
  -- The command modules are loaded only now, because LuaRocks 3.8 calls `this_program` while it loads them.
  wrap_function(require(commands.config.module), "command", function(run_command, args)
    if args.value or args.unset then
      return nil, "panto generates this configuration. Set a variable for one command with NAME=value instead."
    end
    return run_command(args)
  end)
  wrap_function(require(commands.install.module), "command", function(run_command, args)
    if requested_spec then
      local query, err = queries.from_dep_string(requested_spec)
      -- LuaRocks calls this function again for each dependency.
      requested_spec = nil
      if query then
        args.namespace = query.namespace
        args.rock, err = search.find_suitable_rock(query)
      end
      if err then
        return nil, err
      end
    end
    return run_command(args)
  end)
end

--- LuaRocks cannot read a rockspec that starts with a byte order mark, and would copy the mark into the rock.
---@param temporary_directory string
local function patch_rockspec_loader(temporary_directory)
  wrap_function(fetch, "load_local_rockspec", function(load_rockspec, file, ...)
    local decoded_text = (fs.read(file) or ""):find "^[\128-\255]" and fs.read_text(file)
    local copy_path = temporary_directory .. "/rockspecs/" .. paths.basename(file)
    if decoded_text and fs.write(copy_path, decoded_text) then
      file = copy_path
    end
    return load_rockspec(file, ...)
  end)
end

--- Copies each source rock that LuaRocks extracts to `temporary_directory`, for `save_source_rocks`.
---@param temporary_directory string
local function capture_source_rocks(temporary_directory)
  wrap_function(fs_overrides, "unzip", function(extract_file, file)
    if file:find "%.src%.rock$" then
      uv.fs_copyfile(file, temporary_directory .. "/" .. paths.basename(file))
    end
    return extract_file(file)
  end)
end

---@param request panto.LuarocksRequest
function M.apply_patches(request)
  patch_initialization(request)
  patch_builders(staging.get_paths().root, request.tree_symlink)
  patch_commands(request.spec)
  patch_rockspec_loader(request.temporary_directory)
  capture_source_rocks(request.temporary_directory)
end

--- Saves the source rock of each newly installed C rock next to its rockspec.
---@param temporary_directory string
function M.save_source_rocks(temporary_directory)
  for _, rock in ipairs(installed.list_rocks()) do
    local saved_path = installed.get_source_path(rock)
    local captured_path = temporary_directory .. "/" .. paths.basename(saved_path)
    if fs.kind(captured_path) and not fs.kind(saved_path) and installed.is_compiled(rock) then
      uv.fs_copyfile(captured_path, saved_path)
    end
  end
end

return M
