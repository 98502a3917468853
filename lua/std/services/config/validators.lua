--- The rules that describe valid settings, and the functions that validate and merge settings with them.
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local MAX_NUMBER <const> = 0xFFFFFFFF

---@class panto.SettingRule
---@field expected string The description of a valid value in error messages.
---@field accepts fun(value: any): any
---@field keys? table<string, panto.SettingRule> The rules of a table's known keys.
---@field each? panto.SettingRule The rule of every other key of a table, or of every item of a list.
---@field lenient? boolean An invalid value at or below this key is ignored. By default it invalidates the file.
---@field accumulates? boolean The lists of all layers are concatenated.
---@field secret? boolean Values at or below this key are never displayed.
---@field trust? boolean A project needs trust to set a value at or below this key.
---@field trust_if? fun(value: any): any A project needs trust to set a value for which this returns true.

---@class panto.SettingViolation
---@field path (string|integer)[]
---@field expected string
---@field lenient boolean

---@param expected string
---@param accepts fun(value: any): any
---@return panto.SettingRule
function M.create_rule(expected, accepts)
  return { expected = expected, accepts = accepts }
end

--- Returns a copy of `rule` with `attributes` added.
---@param rule panto.SettingRule
---@param attributes? table
---@return panto.SettingRule
function M.extend_rule(rule, attributes)
  return tables.merge(rule, attributes)
end

---@param expected string
---@param pattern string
---@return panto.SettingRule
function M.create_pattern_rule(expected, pattern)
  return M.create_rule(expected, function(value)
    return type(value) == "string" and value:find(pattern)
  end)
end

---@param choices string[]
---@return panto.SettingRule
function M.create_enum_rule(choices)
  return M.create_rule(('one of "%s"'):format(table.concat(choices, '", "')), function(value)
    return tables.find_index(choices, value)
  end)
end

---@param min integer
---@return panto.SettingRule
function M.create_integer_rule(min)
  return M.create_rule(("an integer from %d to %d"):format(min, MAX_NUMBER), function(value)
    return math.type(value) == "integer" and value >= min and value <= MAX_NUMBER
  end)
end

--- Returns a rule for a number that is not negative.
---@param expected string
---@return panto.SettingRule
function M.create_number_rule(expected)
  return M.create_rule(expected, function(value)
    return type(value) == "number" and value >= 0 and value <= MAX_NUMBER
  end)
end

---@param keys? table<string, panto.SettingRule>
---@param attributes? table
---@return panto.SettingRule
function M.create_table_rule(keys, attributes)
  local rule = { expected = "a table", accepts = json.is_object, keys = keys }
  return attributes and M.extend_rule(rule, attributes) or rule
end

--- Returns a rule for a table whose keys are names that the user chooses.
---@param value_rule panto.SettingRule
---@param attributes? table
---@return panto.SettingRule
function M.create_map_rule(value_rule, attributes)
  return M.create_table_rule(nil, tables.merge({ each = value_rule }, attributes))
end

---@param expected string
---@param item_rule panto.SettingRule
---@return panto.SettingRule
function M.create_list_rule(expected, item_rule)
  return { expected = expected, accepts = json.is_array, each = item_rule }
end

M.STRING = M.create_pattern_rule("a string", "")
M.TEXT = M.create_pattern_rule("a string that is not empty", "^[^\0]+$")
M.TEXTS = M.create_list_rule('a list of strings, such as ["a", "b"]', M.TEXT)
M.BOOLEAN = M.create_rule("true or false", function(value)
  return type(value) == "boolean"
end)
M.POSITIVE = M.create_rule("an integer above 0", function(value)
  return math.type(value) == "integer" and value > 0
end)
M.URL = M.create_rule("a URL that starts with http:// or https://", function(value)
  return type(value) == "string" and value:lower():find "^https?://[^/%s]" and not value:find "[\0- ]"
end)

--- Returns the rule of one key of a table, or nil if the key is unknown.
---@param rule? panto.SettingRule
---@param key string|integer
---@return panto.SettingRule?
function M.get_child_rule(rule, key)
  if not rule then
    return nil
  end
  return rule.keys and rule.keys[key] or rule.each
end

--- Returns the description of a valid value, with a hint if `value` is a valid number or boolean in quotes.
---@param rule panto.SettingRule
---@param value any
---@return string
local function describe_expected_value(rule, value)
  if type(value) == "string" then
    local unquoted = tonumber(value) or value == "true" or value == "false"
    if unquoted and rule.accepts(unquoted) then
      return rule.expected .. ", with no quotes"
    end
  end
  return rule.expected
end

--- Closes the gaps that removed items left in `list`.
---@param list any[]
---@param original_length integer
local function compact_list(list, original_length)
  local length = 0
  for index = 1, original_length do
    local item = list[index]
    if item ~= nil then
      length = length + 1
      list[index] = nil
      list[length] = item
    end
  end
end

---@param values table
---@param rule panto.SettingRule
---@param path (string|integer)[]
---@param is_lenient boolean
---@param violations panto.SettingViolation[]
local function validate_table(values, rule, path, is_lenient, violations)
  local depth = #path + 1
  local original_length = #values
  local previous_violation_count = #violations
  for key, value in pairs(values) do
    local child_rule = M.get_child_rule(rule, key)
    if child_rule then
      path[depth] = key
      local is_child_lenient = child_rule.lenient
      if is_child_lenient == nil then
        is_child_lenient = is_lenient
      end
      if not child_rule.accepts(value) then
        local expected = describe_expected_value(child_rule, value)
        table.insert(violations, { path = tables.copy_list(path), expected = expected, lenient = is_child_lenient })
        values[key] = nil
      elseif child_rule.keys or child_rule.each then
        validate_table(value, child_rule, path, is_child_lenient, violations)
      end
      path[depth] = nil
    end
  end
  if #violations > previous_violation_count then
    compact_list(values, original_length)
  end
end

--- Removes from `values` each value that violates its rule, and returns the violations.
---@param values table
---@param rule panto.SettingRule
---@return panto.SettingViolation[]
function M.remove_invalid_values(values, rule)
  local violations = {}
  validate_table(values, rule, {}, false, violations)
  return violations
end

--- Merges `overrides` into `merged`. The two share no table afterward.
---@param merged table
---@param overrides table
---@param rule? panto.SettingRule
---@return table merged
function M.merge_settings(merged, overrides, rule)
  for key, value in pairs(overrides) do
    local child_rule = M.get_child_rule(rule, key)
    local existing = merged[key]
    if type(value) ~= "table" then
      merged[key] = value
    elseif existing and child_rule and child_rule.accumulates then
      tables.extend(existing, value)
    elseif json.is_object(existing) and json.is_object(value) then
      M.merge_settings(existing, value, child_rule)
    else
      merged[key] = tables.deep_copy(value)
    end
  end
  return merged
end

--- Returns the value at a key path, or nil if there is none.
---@param values any
---@param path (string|integer)[]
---@return any
function M.get_value(values, path)
  for _, key in ipairs(path) do
    if type(values) ~= "table" then
      return nil
    end
    values = values[key]
  end
  return values
end

return M
