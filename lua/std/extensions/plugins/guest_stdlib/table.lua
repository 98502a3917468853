--- A plugin's table functions. Lua's own functions loop in C, uncounted, over a range that the caller or `__len` chooses.
local original, charge_instructions = ...

local M = {}

--- Returns a proxy through which each metamethod call runs Lua instructions, which the hook counts.
---@param list any
---@return any
local function create_metered_proxy(list)
  if type(list) ~= "table" or getmetatable(list) == nil then
    return list
  end
  return setmetatable({}, {
    __index = function(_, index)
      return list[index]
    end,
    __newindex = function(_, index, value)
      list[index] = value
    end,
    __len = function()
      return #list
    end,
  })
end

--- A table with a few chosen keys can have any length, so the range is charged before the loop runs.
---@param first any
---@param last any
local function charge_range(first, last)
  first = tonumber(first)
  last = tonumber(last)
  if first and last and last > first then
    charge_instructions(last + 0.0 - first)
  end
end

function M.insert(list, ...)
  if select("#", ...) > 1 then
    charge_range(..., #list)
    list = create_metered_proxy(list)
  end
  return original.insert(list, ...)
end

function M.remove(list, position)
  if position then
    charge_range(position, #list)
    list = create_metered_proxy(list)
  end
  return original.remove(list, position)
end

function M.move(source, first, last, to, target)
  charge_range(first, last)
  local from = create_metered_proxy(source)
  local is_same_table = target == nil or rawequal(source, target)
  original.move(from, first, last, to, is_same_table and from or create_metered_proxy(target))
  return target or source
end

function M.concat(list, ...)
  return original.concat(create_metered_proxy(list), ...)
end

function M.unpack(list, ...)
  return original.unpack(create_metered_proxy(list), ...)
end

local function is_less_than(a, b)
  return a < b
end

--- The hook runs on each call of the comparison.
function M.sort(list, comparator)
  return original.sort(list, comparator or is_less_than)
end

return M
