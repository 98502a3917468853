--- Output and error handling that the subcommands share.
local exit_status = require "std.system.exit_status"
local json = require "std.json"
local text = require "std.util.text"

local M = {}

M.FAILED = exit_status.FAILED
M.BAD_USAGE = exit_status.BAD_USAGE

---@type panto.Flag
M.JSON_FLAG = { name = "json", help = "Print JSON" }

---@type panto.Flag[]
M.TRUST_FLAGS = {
  { name = "trust", help = "Trust this project's .panto directory for this run" },
  { name = "no-trust", help = "Skip the parts of this project's .panto directory that need trust" },
}

--- Returns true for `--trust`, false for `--no-trust`, and nil for neither.
---@param options table<string, any>
---@return boolean?
function M.get_trust_option(options)
  if options.trust and options.no_trust then
    M.exit_command(M.BAD_USAGE, "give --trust or --no-trust, not both")
  end
  if options.no_trust then
    return false
  end
  return options.trust
end

--- Raises an error that makes `std.cli` print `message` and exit with `status`.
---@param status integer
---@param message any
function M.exit_command(status, message)
  error { exit_status = status, message = tostring(message) }
end

--- Returns `value` if it is truthy, and otherwise exits with `err` and the status `FAILED`.
---@generic T
---@param value T?
---@param err? any
---@return T
function M.check_result(value, err)
  if not value then
    M.exit_command(M.FAILED, err)
  end
  return value
end

--- Returns `value` if it is truthy, and otherwise exits with `err` and the status `BAD_USAGE`.
---@generic T
---@param value T?
---@param err? any
---@return T
function M.check_usage(value, err)
  if not value then
    M.exit_command(M.BAD_USAGE, err)
  end
  return value
end

--- Prints `line` on stdout, with its control characters sanitized.
---@param line string
function M.print_line(line)
  io.stdout:write(text.inert(line), "\n")
end

--- Prints `panto: message` on stderr.
---@param message string
function M.print_warning(message)
  io.stderr:write("panto: " .. text.inert(message) .. "\n")
end

---@param value any
function M.print_json(value)
  io.stdout:write(json.encode(value), "\n")
end

--- Prints `rows` in aligned columns.
---@param rows string[][]
function M.print_table(rows)
  local sanitized_rows = {}
  local column_widths = {}
  for row_index, row in ipairs(rows) do
    sanitized_rows[row_index] = {}
    for column, cell in ipairs(row) do
      local sanitized_cell = text.inert(cell):gsub("[\t\n]", " ")
      sanitized_rows[row_index][column] = sanitized_cell
      column_widths[column] = math.max(column_widths[column] or 0, utf8.len(sanitized_cell))
    end
  end
  for _, row in ipairs(sanitized_rows) do
    for column = 1, #row - 1 do
      row[column] = row[column] .. (" "):rep(column_widths[column] - utf8.len(row[column]))
    end
    io.stdout:write((table.concat(row, "  "):gsub(" +$", "")), "\n")
  end
end

return M
