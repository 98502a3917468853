--- Extracts untrusted archives.
local async = require "std.system.async"
local default_limits = require "std.services.packages.limits"
local fs = require "std.system.fs"
local jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.archive"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

--- Moves the entries of `source` into `target`, merging the directories that exist in both.
---@param source string
---@param target string
---@return true? ok
---@return string? err
local function merge_directories(source, target)
  local names, kinds = fs.list(source)
  if not names then
    return nil, kinds --[[@as string]]
  end
  for _, name in ipairs(names) do
    local existing = uv.fs_lstat(target .. "/" .. name)
    local move_entry = fs.rename
    if kinds[name] == "directory" and existing and existing.type == "directory" then
      move_entry = merge_directories
    end
    local ok, err = move_entry(source .. "/" .. name, target .. "/" .. name)
    if not ok then
      return nil, err
    end
  end
  return true
end

--- Extracts a tar, tar.gz or zip file into `directory`, which is created if necessary. An archive that is corrupt,
--- has a path that resolves outside it, or exceeds `limits` adds nothing to `directory`.
---@async
---@param file string
---@param directory string
---@param limits? { bytes: integer, entries: integer, depth: integer } Defaults to `std.services.packages.limits`.
---@return true? ok
---@return string? err
function M.extract_archive(file, directory, limits)
  local handle <close>, err = fs.open(file)
  if not handle then
    return nil, err
  end
  local ok
  ok, err = fs.mkdir(directory)
  if not ok then
    return nil, err
  end
  local temporary_directory = ("%s/.panto-%s.tmp"):format(directory, text.generate_random_hex(12))
  local _ <close> = async.defer(function()
    fs.remove(temporary_directory)
  end)
  ok, err = jobs.await_result(kernel.extract(file, temporary_directory, limits or default_limits))
  if not ok then
    return nil, ("%s: %s"):format(file, err)
  end
  return merge_directories(temporary_directory, directory)
end

return M
