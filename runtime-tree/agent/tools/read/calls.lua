--- Normalizes the arguments of a `std.read` call, and builds its view.
local panto = require "panto"

local M = {}

local ALIASES <const> = {
  path = { "file_path", "filePath", "absolute_path", "target_file", "file", "filename" },
  offset = { "start_line", "startLine" },
  end_line = { "endLine" },
}

---@param arguments table
---@return table
function M.normalize_input(arguments)
  local input = panto.schema.rename_fields(arguments, ALIASES)
  if type(input.view_range) == "table" then
    input.offset = input.offset or input.view_range[1]
    input.end_line = input.view_range[2]
  end
  local first_line = tonumber(input.offset) or 1
  local last_line = tonumber(input.end_line)
  if last_line and last_line >= first_line and not input.limit then
    input.limit = last_line - math.max(first_line, 1) + 1
  end
  return input
end

---@param call table
---@return table
function M.build_view(call)
  local input = M.normalize_input(call.input)
  local title = "Read " .. tostring(input.path or "")
  if input.offset then
    title = title .. ":" .. tostring(input.offset)
  end
  if call.is_error or not call.output then
    return { title = title, body = { call.output and { text = call.output } } }
  end
  local code = ("\n" .. call.output):gsub("\n%d+\t", "\n"):sub(2)
  local line_count = panto.text.count(code, "\n")
  local summary = line_count > 0 and panto.text.format_count(line_count, "line") or nil
  return { title = title, summary = summary, body = { { code = code, path = input.path } } }
end

return M
