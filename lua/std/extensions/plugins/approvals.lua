--- Records which plugins the user has approved: one file for each name, with the digest of each approved copy.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local json = require "std.json"
local paths = require "std.system.path"
local plugin_files = require "std.extensions.plugins.files"
local record_store = require "std.system.record_store"

local M = {}

local VERSION <const> = 1

---@param name string
---@return string
local function get_record_path(name)
  return ("%s/trust/plugins/%s.json"):format(directories.get_data_directory(), name)
end

--- A record that is damaged or has a later version approves nothing.
---@param name string
---@return table<string, string> digests By directory.
local function read_digests(name)
  local record = record_store.read_record(get_record_path(name), VERSION, function(record)
    return json.is_object(record.digests)
  end)
  return record and record.digests or {}
end

--- Returns whether the files of `plugin` are those that were approved, or nil if it was never approved.
---@param plugin panto.Plugin
---@return "approved"|"changed"|nil
function M.check_approval(plugin)
  local approved_digests = read_digests(plugin.name)
  local state
  if next(approved_digests) then
    local digest = plugin_files.compute_digest(plugin)
    for _, approved_digest in pairs(approved_digests) do
      if approved_digest == digest then
        return "approved"
      end
    end
    state = "changed"
  end
  plugin.hashes = nil
  return state
end

---@param plugin panto.Plugin
---@param digest string
---@return true? ok
---@return string? err
function M.approve_plugin(plugin, digest)
  local digests = read_digests(plugin.name)
  digests[paths.resolve(plugin.directory)] = digest
  return record_store.write_record(get_record_path(plugin.name), VERSION, { name = plugin.name, digests = digests })
end

---@param name string
---@return boolean? was_approved
---@return string? err
function M.revoke_approval(name)
  local was_approved = fs.kind(get_record_path(name)) ~= nil
  local ok, err = fs.remove(get_record_path(name))
  if not ok then
    return nil, err
  end
  return was_approved
end

return M
