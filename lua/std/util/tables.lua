--- Small helpers for tables.
local M = {}

local EMPTY <const> = {}

--- Returns the keys of `map`, sorted.
---@generic K
---@param map table<K, any>
---@return K[]
function M.list_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

--- Returns a new table with the fields of each non-nil argument. Later arguments take precedence.
---@param ... table?
---@return table
function M.merge(...)
  local merged = {}
  for index = 1, select("#", ...) do
    for key, value in pairs(select(index, ...) or EMPTY) do
      merged[key] = value
    end
  end
  return merged
end

--- Returns a deep copy of `value` that shares its metatables.
---@generic T
---@param value T
---@return T
function M.deep_copy(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = M.deep_copy(item)
  end
  return setmetatable(copy, getmetatable(value))
end

--- Appends `items` to `list`.
---@generic T
---@param list T[]
---@param items T[]
---@return T[]
function M.extend(list, items)
  return table.move(items, 1, #items, #list + 1, list)
end

--- Returns a shallow copy of `list`.
---@generic T
---@param list T[]
---@return T[]
function M.copy_list(list)
  return table.move(list, 1, #list, 1, {})
end

--- Returns a new list with the items of each argument in order. A nil argument is skipped.
---@generic T
---@param ... T[]?
---@return T[]
function M.concat_lists(...)
  local items = {}
  for index = 1, select("#", ...) do
    M.extend(items, select(index, ...) or EMPTY)
  end
  return items
end

--- Returns the non-nil results of `transform` for the items of `list`.
---@generic T, U
---@param list T[]
---@param transform fun(item: T): U?
---@return U[]
function M.map(list, transform)
  local results = {}
  for _, item in ipairs(list) do
    results[#results + 1] = transform(item)
  end
  return results
end

---@generic T
---@param list T[]
---@param predicate fun(item: T): any
---@return T[]
function M.filter(list, predicate)
  local matches = {}
  for _, item in ipairs(list) do
    if predicate(item) then
      matches[#matches + 1] = item
    end
  end
  return matches
end

---@generic T
---@param list T[]
---@param item T
---@return integer?
function M.find_index(list, item)
  for index, candidate in ipairs(list) do
    if candidate == item then
      return index
    end
  end
end

--- Removes the first occurrence of `item` from `list`, if there is one.
---@generic T
---@param list T[]
---@param item T
function M.remove_value(list, item)
  local index = M.find_index(list, item)
  if index then
    table.remove(list, index)
  end
end

---@generic T
---@param list T[]
---@return table<T, true>
function M.to_set(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

return M
