--- Substitutes a command's arguments into its template, and leaves every other `$` as it is.
local M = {}

--- Splits `arguments` at whitespace. A quoted argument may contain spaces.
---@param arguments string
---@return string[] values
---@return integer[] offsets The offset in `arguments` at which each value starts.
function M.split_arguments(arguments)
  local values, offsets = {}, {}
  local offset = arguments:find "%S"
  while offset do
    local _, value, next_offset = arguments:match("^([\"'])(.-)%1()", offset)
    if not value then
      value, next_offset = arguments:match("^(%S+)()", offset)
    end
    table.insert(values, value)
    table.insert(offsets, offset)
    offset = arguments:find("%S", next_offset)
  end
  return values, offsets
end

--- Returns the marker of the code fence that is open after `line`, given the one that was open before it.
---@param line string
---@param open_fence? string
---@return string?
function M.update_fence(line, open_fence)
  local content = line:match "^[%s>]*(.*)"
  if open_fence then
    if content:find("^" .. open_fence .. open_fence:sub(1, 1) .. "*%s*$") then
      return nil
    end
    return open_fence
  end
  content = content:gsub("^[-*+%d.)]+ +", "")
  return content:match "^(```+)[^`]*$" or content:match "^~~~+"
end

--- Returns the offsets of each `$` in `line` that is part of a quoted program, as in `awk '{print $1}'`.
---@param line string
---@return table<integer, true>
local function find_program_variables(line)
  local offsets = {}
  for start, program in line:gmatch "%f[%w']'()([^']*)'" do
    if program:find "{.*}" and not program:find '^{%s*"' then
      for offset in program:gmatch "()%$" do
        offsets[start + offset - 1] = true
      end
    end
  end
  return offsets
end

---@class std.commands.Placeholder
---@field start integer
---@field stop integer
---@field index? integer Nil for `$ARGUMENTS` and `$@`.

--- Finds the placeholders of `template`. In a code fence only `$ARGUMENTS` is one, since `$1` and `$@` belong to the
--- code there. Amounts such as `$1,500`, `$2.50` and `$5k`, and the escaped `\$1`, are text.
---@param template string
---@return std.commands.Placeholder[]
local function find_placeholders(template)
  local placeholders = {}
  local fence
  for line_start, line in template:gmatch "()([^\n]+)" do
    fence = M.update_fence(line, fence)
    local program_variables = find_program_variables(line)
    for offset, name, next_offset in line:gmatch "()%$(@?[%u%d_]*)()" do
      local is_code = fence or program_variables[offset] or line:sub(offset - 1, offset - 1) == "\\"
      local is_amount = line:find("^[.,]%d", next_offset) or line:find("^[km]%f[%W]", next_offset)
      local index
      if not is_amount and name:find "^[1-9]$" then
        index = tonumber(name)
      end
      if name == "ARGUMENTS" or (not is_code and (name == "@" or index)) then
        local start = line_start + offset - 1
        table.insert(placeholders, { start = start, stop = start + #name, index = index })
      end
    end
  end
  return placeholders
end

--- Replaces `$ARGUMENTS` and `$@` with `arguments`, and `$1` to `$9` with single arguments, in one pass so that an
--- argument is never expanded. Arguments after the last one that `template` uses are appended.
---@param template string
---@param arguments string
---@return string
function M.expand_template(template, arguments)
  local values, offsets = M.split_arguments(arguments)
  local placeholders = find_placeholders(template)
  local used_indexes = {}
  local uses_all = false
  for _, placeholder in ipairs(placeholders) do
    if placeholder.index then
      used_indexes[placeholder.index] = true
    else
      uses_all = true
    end
  end

  --- Returns nil for a number that is more likely a price: it does not continue a sequence, and it has no argument,
  --- `$ARGUMENTS` covers it, or it skips several arguments. An omitted optional argument is empty.
  ---@param index? integer
  ---@return string?
  local function get_value(index)
    if not index then
      return arguments
    elseif used_indexes[index - 1] or index == 1 and used_indexes[2] then
      return values[index] or ""
    elseif index == 1 or not uses_all and (index == 2 or used_indexes[index - 2]) then
      return values[index]
    end
  end

  local chunks = {}
  local offset = 1
  local last_index = 0
  for _, placeholder in ipairs(placeholders) do
    local value = get_value(placeholder.index)
    if value then
      table.insert(chunks, template:sub(offset, placeholder.start - 1) .. value)
      offset = placeholder.stop + 1
      last_index = math.max(last_index, placeholder.index or #values)
    end
  end
  table.insert(chunks, template:sub(offset))
  if offsets[last_index + 1] then
    table.insert(chunks, "\n\n" .. arguments:sub(offsets[last_index + 1]))
  end
  return table.concat(chunks)
end

return M
