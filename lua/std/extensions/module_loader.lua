--- Runs a source's Lua, and lets the files of a directory `require` each other: as `require(... .. ".util")`, or by
--- the directory's name.
local assets = require "panto.kernel.assets"
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

-- After the searchers for `package.preload` and for the binary's own modules.
local SEARCHER_INDEX <const> = 3

--- The loader that uses each directory name as its `...` prefix. Process-wide, as `package.loaded` is.
---@type table<string, panto.ModuleLoader>
local loaders_by_name = {}

---@class panto.ModuleLoader
---@field private directories table<string, panto.Source> By module prefix.
---@field private prefixes string[] Of every module that an unload removes from `package.loaded`.
---@field private searcher? function Its entry in `package.searchers`.
local ModuleLoader = {}
ModuleLoader.__index = ModuleLoader

--- Reads a file of `source`. In a project it must be unchanged since trust was checked: the model can write there, and
--- a module may be required much later.
---@param source panto.Source
---@param path string
---@return string? text
---@return string? err
---@return string? code
local function read_code(source, path)
  if not source.trusted_code then
    return fs.read_text(path)
  end
  local content, err, code = fs.read(path)
  if not content then
    return nil, err, code
  elseif not source.trusted_code[text.sha256(content)] then
    return nil, path .. ": has changed since the project was trusted, so it did not run; /reload asks again", "EACCES"
  end
  return (bytes.decode_text(content))
end

---@param source panto.Source
---@param suffix string The file's path below `source.path`, with its leading slash; empty for a single file.
---@return function? chunk
---@return string? err
---@return string? code
local function compile_file(source, suffix)
  local path = source.path .. suffix
  if source.embedded then
    return assets.load(path), path .. ": is not shipped", "ENOENT"
  end
  local code, err, error_code = read_code(source, path)
  if not code then
    return nil, err, error_code
  elseif source.asset and code == assets.read(source.asset .. suffix) then
    return assets.load(source.asset .. suffix) -- The file is unedited, so the embedded bytecode is valid.
  end
  if code:find "^#" then
    code = "--" .. code
  end
  local chunk, syntax_error = load(code, "@" .. path, "t")
  if not chunk then
    -- Lua truncates a long path in its messages.
    return nil, path .. (assert(syntax_error):match ":%d+: .*" or (": " .. syntax_error))
  end
  return chunk
end

--- Implements a function of `package.searchers`.
---@private
---@param name string
---@return function|string|nil loader
---@return string? path
function ModuleLoader:find_module(name)
  for prefix, source in pairs(self.directories) do
    if text.starts_with(name, prefix .. ".") then
      local stem = name:sub(#prefix + 1):gsub("%.", "/")
      for _, suffix in ipairs { stem .. ".lua", stem .. "/init.lua" } do
        local chunk, err, code = compile_file(source, suffix)
        if chunk then
          return chunk, source.path .. suffix
        elseif code ~= "ENOENT" then
          error(err, 0)
        end
      end
      return ("no file '%s%s.lua'"):format(source.path, stem)
    end
  end
end

--- Removes the modules with these prefixes from `package.loaded`.
---@param prefixes string[]
local function evict_modules(prefixes)
  for name in pairs(package.loaded) do
    for _, prefix in ipairs(prefixes) do
      if name == prefix or (type(name) == "string" and text.starts_with(name, prefix .. ".")) then
        package.loaded[name] = nil
      end
    end
  end
end

---@private
---@param prefix string
---@param source panto.Source
function ModuleLoader:add_prefix(prefix, source)
  if not self.searcher then
    self.searcher = function(name)
      return self:find_module(name)
    end
    table.insert(package.searchers, SEARCHER_INDEX, self.searcher)
  end
  self.directories[prefix] = source
  table.insert(self.prefixes, prefix)
end

--- Makes the modules of a directory source available, and returns the prefix that its `init.lua` receives as `...`.
---@private
---@param name string The directory's name.
---@param source panto.Source
---@return string
function ModuleLoader:register_directory(name, source)
  -- The repository of the extension `kit` is commonly named `panto-kit`.
  local short_name = name:match "^panto[-_.](.+)$" or name:match "^(.+)[-_.]panto$"
  if short_name then
    self:register_directory(short_name, source)
  end
  local is_taken = self.directories[name] or package.loaded[name] or name == "std" or name == "panto"
  if not (source.asset or is_taken) then
    self:add_prefix(name, source)
    if not loaders_by_name[name] then
      loaders_by_name[name] = self
      return name
    end
    -- Another open workspace has a directory of this name. The name now refers to this one.
    evict_modules { name }
  end
  local unique_prefix = ("%s#%p"):format(name, source)
  self:add_prefix(unique_prefix, source)
  return unique_prefix
end

--- Returns the entries of a rock. A listed rock may be only a library that an extension needs, which has none.
---@param name string
---@return table
local function require_rock(name)
  if not (package.searchpath(name, package.path) or package.searchpath(name, package.cpath)) then
    return {}
  end
  local value = require(name)
  if type(value) ~= "table" then
    return {}
  end
  local first = rawget(value, 1) or value
  if type(first) == "table" and (rawget(first, "handler") or rawget(first, "forward") or rawget(first, "activate")) then
    return value
  end
  return {}
end

--- Runs `source` and returns its return value. Its errors propagate.
---@async
---@param source panto.Source
---@return any
function ModuleLoader:evaluate_source(source)
  if source.kind == "rock" then
    table.insert(self.prefixes, source.path)
    return require_rock(source.path)
  end
  local name = paths.basename(source.path):gsub("%.lua$", "")
  local suffix = ""
  if source.kind == "folder" then
    name = self:register_directory(name, source)
    suffix = "/init.lua"
  end
  local chunk, err = compile_file(source, suffix)
  if not chunk then
    error(err, 0)
  end
  return (chunk(name, source.path))
end

--- Makes the next evaluation read the sources' modules again.
function ModuleLoader:unload_modules()
  evict_modules(self.prefixes)
  for prefix in pairs(self.directories) do
    if loaders_by_name[prefix] == self then
      loaders_by_name[prefix] = nil
    end
  end
  if self.searcher then
    tables.remove_value(package.searchers, self.searcher)
  end
  self.searcher = nil
  self.directories = {}
  self.prefixes = {}
end

---@return panto.ModuleLoader
function M.new()
  return setmetatable({ directories = {}, prefixes = {} }, ModuleLoader)
end

return M
