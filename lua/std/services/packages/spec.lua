--- Parses the specs of `extensions.rocks`: `name`, `name 1.4.2-1` or `name >= 1.0, < 2`.
local text = require "std.util.text"

local M = {}

local MAX_LENGTH <const> = 256
local OPERATORS <const> = {
  [""] = "==",
  ["="] = "==",
  ["=="] = "==",
  ["!="] = "~=",
  ["~="] = "~=",
  ["<"] = "<",
  ["<="] = "<=",
  [">"] = ">",
  [">="] = ">=",
  ["~>"] = "~>",
}

---@class panto.RockConstraint
---@field op string
---@field version string

---@class panto.RockSpec
---@field text string In the syntax of a LuaRocks dependency.
---@field name string In lowercase, without a namespace.
---@field pin? string The version, when the spec allows only one. It may omit the revision.

--- Parses constraints such as `>= 1.0, < 2`. An empty string or `*` has none.
---@param requirement string
---@return panto.RockConstraint[]? constraints
---@return string? err
function M.parse_constraints(requirement)
  local constraints = {}
  local remainder = text.trim(requirement):gsub("^%*$", "")
  while remainder ~= "" do
    local op, version, after = remainder:match "^([<>=~!]*)%s*(%w[%w._-]*)[%s,]*(.*)"
    if not OPERATORS[op] or #requirement > MAX_LENGTH then
      return nil,
        ('"%s" is not a version such as 1.4.2-1 or a range such as >= 1.0, < 2'):format(text.summary(requirement, 80))
    end
    table.insert(constraints, { op = OPERATORS[op], version = version })
    remainder = after
  end
  return constraints
end

---@param spec string
---@return panto.RockSpec? spec
---@return string? err
function M.parse_spec(spec)
  local full_name, requirement = text.trim(spec):match "^([%w._/-]*)(.*)"
  full_name = full_name:lower()
  local name = full_name:match "^%w[%w._-]*/(%w[%w._-]*)$" or full_name:match "^%w[%w._-]*$"
  local constraints, err = M.parse_constraints(requirement)
  if not name or #name > MAX_LENGTH or name:find "%.rock$" or name:find "%.rockspec$" then
    constraints = nil
    err = "it must begin with the name of a rock"
  end
  if not constraints then
    return nil, ('the rock spec "%s" is not valid: %s'):format(text.summary(spec, 80), err)
  end
  local parsed = { text = full_name, name = name }
  if constraints[1] then
    parsed.text = full_name .. " " .. text.trim(requirement)
  end
  if #constraints == 1 and constraints[1].op == "==" then
    parsed.pin = constraints[1].version
  end
  return parsed
end

--- Returns one spec for each rock. Only one version can be loaded, so a later spec, from a higher layer, replaces an
--- earlier one.
---@param spec_texts string[]
---@return panto.RockSpec[] specs
---@return string[] errors
function M.parse_specs(spec_texts)
  local specs, index_by_name, errors = {}, {}, {}
  for _, spec_text in ipairs(spec_texts) do
    local spec, err = M.parse_spec(spec_text)
    if spec then
      index_by_name[spec.name] = index_by_name[spec.name] or #specs + 1
      specs[index_by_name[spec.name]] = spec
    else
      table.insert(errors, "extensions.rocks: " .. err)
    end
  end
  return specs, errors
end

return M
