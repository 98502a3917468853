--- The patterns that the user has approved, for a session or permanently for one project.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local path_rules = require "std.services.sandbox.path_rules"
local patterns = require "std.services.permissions.patterns"
local policy = require "std.services.permissions.engine"
local record_store = require "std.system.record_store"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local VERSION <const> = 1

---@param project string
---@return string
local function get_record_path(project)
  local digest = text.sha256(directories.map_to_origin(project))
  return ("%s/trust/approvals/%s.json"):format(directories.get_data_directory(), digest)
end

--- Returns the stored patterns. A record that is damaged or has a later version allows nothing.
---@param project string
---@return string[] stored_patterns
---@return string? err
local function read_stored_patterns(project)
  local record, err, code = record_store.read_record(get_record_path(project), VERSION, function(record)
    return type(record.approved) == "table"
  end)
  if code == "ENOENT" then
    return {}
  elseif not record then
    return {}, err
  end
  return tables.filter(record.approved, function(pattern)
    return type(pattern) == "string" and not patterns.find_pattern_error(pattern)
  end)
end

---@class panto.Approvals
---@field project string
---@field session string[] The patterns that last until the session ends.
---@field always string[] The stored patterns.
---@field engine panto.Engine
---@field path_rules panto.PathRule[] A new table whenever the approvals change.
local Approvals = {}
Approvals.__index = Approvals

---@package
function Approvals:compile_patterns()
  local rules, grant = patterns.expand_patterns(tables.concat_lists(self.always, self.session), {}, self.project)
  for _, rule in ipairs(rules) do
    tables.extend(grant, path_rules.list_patterns(rule))
  end
  self.path_rules = rules
  self.engine = policy.new { grant = grant }
end

--- Adds `new_patterns` to the project's record, unless that record cannot be read.
---@async
---@private
---@param new_patterns string[]
---@return string? err
function Approvals:store_patterns(new_patterns)
  local path = get_record_path(self.project)
  local lock <close>, lock_error = fs.lock(path .. ".lock")
  if not lock then
    return lock_error
  end
  local stored_patterns, read_error = read_stored_patterns(self.project)
  if read_error then
    return read_error
  end
  self.always = tables.list_keys(tables.to_set(tables.concat_lists(stored_patterns, new_patterns)))
  local fields = { project = text.to_valid_utf8(self.project), approved = self.always }
  local _, write_error = record_store.write_record(path, VERSION, fields)
  return write_error
end

--- Approves `new_patterns`. If they cannot be stored, they still apply for the session.
---@async
---@param new_patterns string[]
---@param is_permanent? boolean
---@return string? err
function Approvals:add_patterns(new_patterns, is_permanent)
  local err
  if is_permanent then
    err = self:store_patterns(new_patterns)
  end
  if err or not is_permanent then
    tables.extend(self.session, new_patterns)
  end
  self:compile_patterns()
  return err
end

--- Revokes every approval, including the stored ones.
---@return true? ok
---@return string? err
function Approvals:revoke_all()
  self.session = {}
  self.always = {}
  self:compile_patterns()
  local ok, err = fs.remove(get_record_path(self.project))
  return ok, err
end

--- Returns the approvals for a new session in `project`.
---@param project string
---@return panto.Approvals
function M.load_approvals(project)
  local stored_patterns = read_stored_patterns(project)
  local approvals = setmetatable({ project = project, session = {}, always = stored_patterns }, Approvals)
  approvals:compile_patterns()
  return approvals
end

return M
