--- Reads the LuaCATS annotations of the sources under lua/. Paths are relative to the top of the checkout.
local panto = require "panto"

local M = {}

--- A parameter, a result or a field.
---@class reference.Value
---@field name? string
---@field type string
---@field is_optional? boolean
---@field description string

--- The comment block above a definition.
---@class reference.Comment
---@field description string
---@field parameters reference.Value[]
---@field results reference.Value[]
---@field fields reference.Value[]
---@field is_async? boolean
---@field type? string
---@field class_name? string
---@field parent_names? string[]

---@class reference.Definition
---@field lines string[] The lines of the file.
---@field index integer The first line after the comment.
---@field comment reference.Comment

local BRACKET_DEPTHS <const> = { ["("] = 1, ["{"] = 1, ["<"] = 1, [")"] = -1, ["}"] = -1, [">"] = -1 }

--- Splits `text` after the type at its start. A type has spaces in brackets, after `async` and among its results.
---@param text string
---@return string type
---@return string remainder
local function split_type(text)
  local depth = 0
  for index, character in text:gmatch "()(.)" do
    depth = depth + (BRACKET_DEPTHS[character] or 0)
    local type_text = text:sub(1, index - 1)
    if character == " " and depth == 0 and not type_text:find "[:,]$" and not type_text:find "%f[%w]async$" then
      return type_text, text:sub(index + 1)
    end
  end
  return text, ""
end

--- Parses the text after `@param` or `@field`.
---@param text string
---@return reference.Value
local function parse_named_value(text)
  local name, marker, remainder = text:match "^([^%s?]+)(%??) (.*)"
  local type_text, description = split_type(remainder)
  return { name = name, type = type_text, is_optional = marker == "?", description = description }
end

--- Parses the text after `@return`.
---@param text string
---@return reference.Value
local function parse_result(text)
  local type_text, remainder = split_type(text)
  local name, description = remainder:match "^([%l.][%w_.]*) ?(.*)"
  return { name = name, type = type_text, description = description or remainder }
end

--- Returns the index of the first line after the comment block that contains `lines[index]`.
---@param lines string[]
---@param index integer
---@return integer
local function skip_comment(lines, index)
  while (lines[index] or ""):find "^%s*%-%-%-" do
    index = index + 1
  end
  return index
end

--- Parses the comment block that ends just above `lines[index]`.
---@param lines string[]
---@param index integer
---@return reference.Comment
function M.parse_comment(lines, index)
  local first_index = index
  while first_index > 1 and lines[first_index - 1]:find "^%s*%-%-%-" do
    first_index = first_index - 1
  end
  local comment = { description = "", parameters = {}, results = {}, fields = {} }
  -- A line with no tag continues the description of the preceding item.
  local item = comment
  for line_index = first_index, index - 1 do
    local text = lines[line_index]:match "^%s*%-%-%-(.*)"
    local tag, argument = text:match "^@(%a+) ?(.*)"
    if not tag then
      item.description = panto.text.trim(item.description .. text)
    elseif tag == "param" then
      item = parse_named_value(argument)
      table.insert(comment.parameters, item)
    elseif tag == "return" then
      item = parse_result(argument)
      table.insert(comment.results, item)
    elseif tag == "field" and (argument:find "^private " or argument:find "^package ") then
      item = { description = "" }
    elseif tag == "field" then
      item = parse_named_value(argument)
      table.insert(comment.fields, item)
    elseif tag == "class" then
      comment.class_name = argument:match "^[%w_.]+"
      comment.parent_names = panto.text.split(argument:match ": (.*)" or "", ", ")
    elseif tag == "type" then
      comment.type = split_type(argument)
    elseif tag == "async" then
      comment.is_async = true
    end
  end
  return comment
end

--- Parses the comment block at the start of a file.
---@param lines string[]
---@return reference.Comment
function M.parse_file_comment(lines)
  return M.parse_comment(lines, skip_comment(lines, 1))
end

---@param path string
---@return string[]
function M.read_lines(path)
  local lines = {}
  for line in io.lines(path) do
    table.insert(lines, line)
  end
  return lines
end

--- Returns the comment of the function named `name` in the file of `definition`, or nil if it is not defined there.
---@param definition reference.Definition Of a class, which is followed by its variable.
---@param name string
---@return reference.Comment? comment
---@return string? separator ":" for a method, or ".".
function M.find_member(definition, name)
  local variable = (definition.lines[definition.index] or ""):match "^%s*local ([%w_]+) ="
  for index, line in ipairs(definition.lines) do
    local separator = variable and line:match(("^%%s*function %s([.:])%s%%("):format(variable, name))
    if separator then
      return M.parse_comment(definition.lines, index), separator
    end
  end
end

--- Returns the definition of every class and the type of every one-line alias, by name.
---@return table<string, reference.Definition> classes
---@return table<string, string> aliases
function M.index_types()
  local classes, aliases = {}, {}
  for _, path in ipairs(assert(panto.search.files(panto.path.resolve "lua", { pattern = "---@(class|alias)" }))) do
    local lines = M.read_lines(path)
    for index, line in ipairs(lines) do
      local name = line:match "^%s*%-%-%-@class ([%w_.]+)"
      local alias_name, alias_type = line:match "^%-%-%-@alias (%S+) (.+)"
      if alias_name then
        aliases[alias_name] = split_type(alias_type)
      elseif name then
        local next_index = skip_comment(lines, index)
        classes[name] = { lines = lines, index = next_index, comment = M.parse_comment(lines, next_index) }
      end
    end
  end
  return classes, aliases
end

--- Returns the comment of a kernel function, which is in the type stub of its module.
---@param kernel_function function
---@return reference.Comment?
local function find_stub_comment(kernel_function)
  for _, file_name in ipairs(assert(panto.fs.list "lua/panto/kernel")) do
    local module = package.loaded["panto.kernel." .. file_name:gsub("%.lua$", "")]
    local lines = M.read_lines("lua/panto/kernel/" .. file_name)
    for index, line in ipairs(lines) do
      local name = line:match "^function M%.([%w_]+)"
      if module and name and module[name] == kernel_function then
        return M.parse_comment(lines, index)
      end
    end
  end
end

--- Returns the comment above the definition of an exported function.
---@param exported_function function
---@return reference.Comment
function M.find_function_comment(exported_function)
  local info = debug.getinfo(exported_function, "S")
  if info.what == "C" then
    return assert(find_stub_comment(exported_function), "an exported kernel function has no type stub")
  end
  return M.parse_comment(M.read_lines(info.source:match ".*%f[%w](lua/.*)"), info.linedefined)
end

return M
