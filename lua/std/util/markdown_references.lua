--- Finds the `@path` references and the !`command` substitutions of a Markdown text.
local command_template = require "std.util.command_template"

local M = {}

--- Returns `body` with each line outside a code fence replaced by the result of `transform`.
---@param body string
---@param transform fun(line: string): string?
---@return string
local function map_prose_lines(body, transform)
  local fence
  return (
    body:gsub("[^\n]+", function(line)
      local previous_fence = fence
      fence = command_template.update_fence(line, fence)
      if not (fence or previous_fence) then
        return transform(line)
      end
    end)
  )
end

--- Returns `body` with each substitution replaced by the result of `replace`. The `!` must start a word outside code.
---@param body string
---@param replace fun(command: string): string
---@return string
function M.replace_commands(body, replace)
  return map_prose_lines(body, function(line)
    return (
      line:gsub("()(!?)(`+)([^`]+)%3", function(offset, marker, delimiter, code)
        if marker == "!" and delimiter == "`" and line:sub(offset - 1, offset - 1):find "^[%s(]?$" then
          return replace(code)
        end
      end)
    )
  end)
end

---@param body string
---@return string[] commands
function M.list_commands(body)
  local commands = {}
  M.replace_commands(body, function(command)
    table.insert(commands, command)
    return ""
  end)
  return commands
end

--- Returns the paths that `body` references outside code, without trailing punctuation. `\ ` is a space in a path.
---@param body string
---@return string[] references
function M.list_references(body)
  local references = {}
  map_prose_lines(body, function(line)
    local prose = (" " .. line):gsub("`[^`]*`", " "):gsub("\\ ", "\1")
    for token in prose:gmatch "[%s(*]@([^%s\0]+)" do
      local reference = token:match "^[^#]*[^#.,;:!?)*'\"]"
      if reference then
        table.insert(references, (reference:gsub("\1", " ")))
      end
    end
  end)
  return references
end

return M
