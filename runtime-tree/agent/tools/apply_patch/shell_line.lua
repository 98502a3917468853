--- Recognizes a shell command that only passes a patch to `apply_patch`, a program that models expect to exist.
local text = require("panto").text

local M = {}

local PATH_HEADERS <const> = { "Add File", "Delete File", "Update File", "Move to" }

--- Splits a leading `cd DIRECTORY &&` from `command`, if the directory needs no expansion.
---@param command string
---@return string? directory
---@return string remainder
local function split_directory(command)
  for _, word_pattern in ipairs { "'([^'\n]+)'", '"([^"$`\\\n]+)"', "([%w_./+@-]+)" } do
    local directory, remainder = command:match("^cd +" .. word_pattern .. " *&&%s*(.*)$")
    if directory then
      return directory, remainder
    end
  end
  return nil, command
end

--- Returns the text of a here-document or a single-quoted argument, if `arguments` consists of nothing else.
---@param arguments string
---@return string?
local function read_argument(arguments)
  local _, delimiter, body = arguments:match "^ *<< *(['\"]?)([%w_]+)%1 *\n(.*)$"
  if not delimiter then
    return arguments:match "^ +'([^']*)'$"
  end
  local terminator = "\n" .. delimiter
  local offset = text.find(body .. "\n", terminator .. "\n")
  if offset and offset + #terminator - 1 == #body then
    return body:sub(1, offset)
  end
end

--- Returns the patch in `command`, with its relative paths prefixed by the directory of a leading `cd`.
---@param command string
---@return string? patch Nil if the command does anything else.
function M.extract_patch(command)
  local directory, invocation = split_directory(text.trim(command))
  local arguments = invocation:match "^apply_?patch(.*)$"
  local patch = arguments and read_argument(arguments)
  if patch and directory then
    for _, header in ipairs(PATH_HEADERS) do
      patch = patch:gsub("(\n%*%*%* " .. header .. ": *)([^/%s])", function(prefix, first_character)
        return prefix .. directory .. "/" .. first_character
      end)
    end
  end
  return patch
end

return M
