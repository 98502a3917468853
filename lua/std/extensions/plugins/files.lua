--- Computes the digest of a plugin's files, and reads one of them without following a symlink out of the plugin.
local bytes = require "panto.kernel.bytes"
local files = require "panto.kernel.files"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local text = require "std.util.text"

local M = {}

local MAX_FILES <const> = 10000
local MAX_TOTAL_BYTES <const> = 128 << 20
local MAX_CODE_BYTES <const> = 32 << 20

---@class panto.PluginScan
---@field root string
---@field directories string[] Those found so far, including `root`.
---@field hashes table<string, string> By path.
---@field total_bytes integer

--- Adds one directory entry to `scan`, and returns the text that identifies its content.
---@param scan panto.PluginScan
---@param path string
---@param kind string
---@return string? identity
---@return string? err
local function scan_entry(scan, path, kind)
  if kind == "directory" then
    table.insert(scan.directories, path)
  elseif kind == "link" then
    local relative_target = paths.inside(paths.resolve(path), scan.root)
    if not relative_target then
      return nil, path .. ": is a symlink that resolves outside the plugin, which an approval could not cover"
    end
    return relative_target
  elseif kind == "file" then
    local content, err, code = fs.read(path, MAX_TOTAL_BYTES - scan.total_bytes)
    if code == "EFBIG" then
      return nil, ("%s: is past the limit of %s in all"):format(path, text.format_byte_size(MAX_TOTAL_BYTES))
    elseif not content then
      return nil, err
    end
    scan.total_bytes = scan.total_bytes + #content
    scan.hashes[path] = bytes.compute_sha256(content)
    return scan.hashes[path]
  end
  return kind
end

--- Returns a digest of every file of `plugin` outside `.git`. From now on `read_file` returns only what it covered.
---@param plugin panto.Plugin
---@return string? digest
---@return string? err
function M.compute_digest(plugin)
  local root = paths.resolve(plugin.directory)
  local scan = { root = root, directories = { root }, hashes = {}, total_bytes = 0 }
  local lines = { bytes.compute_sha256(plugin.manifest.source.text) }
  for _, directory in ipairs(scan.directories) do
    local names, kinds = fs.list(directory)
    if not names then
      return nil, kinds --[[@as string]]
    end
    for _, name in ipairs(names) do
      local path = directory .. "/" .. name
      -- A symlink named `.git` is not part of the digest either, but must still resolve inside the plugin.
      if name ~= ".git" or kinds[name] == "link" then
        local identity, err = scan_entry(scan, path, kinds[name])
        if not identity then
          return nil, err
        elseif name ~= ".git" then
          table.insert(lines, ("%s\0%s\0%s"):format(path:sub(#root + 1), kinds[name], identity))
        end
      end
      if #lines > MAX_FILES then
        return nil, ("%s: has more than %d files"):format(plugin.directory, MAX_FILES)
      end
    end
  end
  plugin.real_directory = root
  plugin.hashes = scan.hashes
  return bytes.compute_sha256(table.concat(lines, "\0"))
end

--- Returns the content of a Lua file decoded, and with a leading `#` line turned into a comment.
---@param content string
---@return string
function M.decode_source(content)
  local decoded, is_malformed = bytes.decode_text(content)
  local source = is_malformed and content or decoded
  return source:find "^#" and "--" .. source or source
end

---@param plugin panto.Plugin
---@param relative_path string
---@return string? content
---@return string? err
---@return string? code
function M.read_file(plugin, relative_path)
  local display_path = plugin.directory .. "/" .. relative_path
  local path = (plugin.real_directory or plugin.directory) .. "/" .. relative_path
  -- Resolving costs a system call for each ancestor, which start-up can skip for a regular file at the top level.
  if relative_path:find "/" or files.get_kind(path) ~= "file" then
    plugin.real_directory = plugin.real_directory or paths.resolve(plugin.directory)
    path = paths.resolve(path)
    if not paths.inside(path, plugin.real_directory) then
      return nil, display_path .. ": is a symlink that resolves outside the plugin"
    end
  end
  local content, err, code = fs.read(path, MAX_CODE_BYTES)
  if content and plugin.hashes and plugin.hashes[path] ~= bytes.compute_sha256(content) then
    return nil, display_path .. ": has changed since the plugin was approved"
  end
  return content, err, code
end

return M
