--- Formats numbers for display.
local M = {}

local TIME_UNITS <const> = {
  { seconds = 86400, suffix = "d" },
  { seconds = 3600, suffix = "h" },
  { seconds = 60, suffix = "m" },
}

---@param value number
---@param suffix string
---@return string
local function format_scaled(value, suffix)
  local template = value < 10 and "%.1f" or "%.0f"
  return template:format(value):gsub("%.0$", "") .. suffix
end

--- Returns, for example, `950`, `1.2k`, `48k` or `1M`.
---@param count number
---@return string
function M.format_tokens(count)
  if count < 1000 then
    return ("%.0f"):format(count)
  elseif count < 999500 then
    return format_scaled(count / 1e3, "k")
  end
  return format_scaled(count / 1e6, "M")
end

---@param dollars number
---@return string
function M.format_cost(dollars)
  if dollars > 0 and dollars < 0.01 then
    return ("$%.4f"):format(dollars)
  end
  return ("$%.2f"):format(dollars)
end

--- Returns, for example, `8s`, `2m 05s` or `1h 10m`.
---@param milliseconds number
---@return string
function M.format_duration(milliseconds)
  local seconds = math.floor(milliseconds / 1000)
  if seconds >= 3600 then
    return ("%dh %02dm"):format(seconds // 3600, seconds // 60 % 60)
  elseif seconds >= 60 then
    return ("%dm %02ds"):format(seconds // 60, seconds % 60)
  end
  return seconds .. "s"
end

---@param timestamp number Unix time in seconds.
---@return string
function M.format_time_ago(timestamp)
  local seconds = math.floor(os.time() - timestamp)
  for _, unit in ipairs(TIME_UNITS) do
    if seconds >= unit.seconds then
      return ("%d%s ago"):format(seconds // unit.seconds, unit.suffix)
    end
  end
  return "just now"
end

return M
