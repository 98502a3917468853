--- Compares the installed rocks with a version requirement.
local lazy_require = require "std.util.lazy_require"
local installed = lazy_require "std.services.packages.installed"
local luarocks_config = lazy_require "std.services.staging.luarocks_config"
local rock_specs = lazy_require "std.services.packages.spec"
local versions = lazy_require "std.services.packages.versions"

local M = {}

--- Returns whether the installed or built-in rock `name` satisfies a requirement such as `>= 1.0, < 2` or `~> 3.1`.
---@param name string
---@param requirement string
---@return boolean? is_satisfied Nil if `name` or `requirement` is invalid.
---@return string? version The version that satisfies `requirement`, or else one that does not.
---@return string? err
function M.satisfies_requirement(name, requirement)
  local constraints, requirement_error = rock_specs.parse_constraints(requirement)
  local spec, name_error = rock_specs.parse_spec(name)
  if not (constraints and spec) then
    return nil, nil, requirement_error or name_error
  end
  local provided_version = luarocks_config.get_provided_rocks()[spec.name]
  if provided_version then
    return versions.matches_constraints(provided_version, constraints), provided_version
  end
  local version
  for _, rock in ipairs(installed.list_versions(spec.name)) do
    version = rock.version
    if versions.matches_constraints(version, constraints) then
      return true, version
    end
  end
  return false, version
end

return M
