--- Prints docs/reference.md from the export tables in lua/panto and the annotations of what they export. `make docs`
--- runs it at the top of the checkout.
local annotations = dofile "scripts/reference/annotations.lua"
local panto = require "panto"
local public_types = dofile "scripts/reference/public_types.lua"

local INTRODUCTION <const> = [[
# API reference

This page lists the whole public API: a name that is not here or in another page of the manual is internal, and can change.
[The API guide](api.md) and [the library guide](library.md) explain how the parts fit together.

A function raises an error when it is misused. After an expected failure it returns `nil` and its `err` result instead.
A `?` marks a value that can be omitted or be nil. A function that *waits* lets other tasks run, and raises if its own
task is cancelled.

`make docs` generates this page from the annotations in `lua/`, so make any change there.]]

local classes, aliases = annotations.index_types()
local blocks = { INTRODUCTION }
local is_public_type = {}
for _, public_type in ipairs(public_types) do
  is_public_type[public_type[1]] = true
end

---@param name string
---@return string
local function format_link(name)
  return ("[%s](#%s)"):format(name, name:lower():gsub("%.", ""))
end

--- Returns a type as code, with its aliases expanded and a link to the first public class that it mentions.
---@param type_text string
---@return string
local function format_type(type_text)
  type_text = type_text:gsub("panto%.%u%w+", aliases)
  local code = "`" .. type_text:gsub("panto%.(%u)", "%1") .. "`"
  for name in type_text:gmatch "panto%.(%u%w+)" do
    if is_public_type[name] then
      return ("[%s](#%s)"):format(code, name:lower())
    end
  end
  return code
end

--- Appends a list with one item for each value.
---@param groups { label: string, values: reference.Value[] }[]
local function append_values(groups)
  local lines = {}
  for _, group in ipairs(groups) do
    for _, value in ipairs(group.values) do
      local line = "- " .. group.label
      if value.name then
        line = ("%s `%s%s`"):format(line, value.name, value.is_optional and "?" or "")
      end
      table.insert(lines, panto.text.trim(("%s: %s. %s"):format(line, format_type(value.type), value.description)))
    end
  end
  if lines[1] then
    table.insert(blocks, table.concat(lines, "\n"))
  end
end

---@param name string
---@param comment reference.Comment
local function append_function(name, comment)
  local parameter_names = {}
  for index, parameter in ipairs(comment.parameters) do
    parameter_names[index] = parameter.name
  end
  table.insert(blocks, ("### `%s(%s)`"):format(name, table.concat(parameter_names, ", ")))
  assert(comment.description ~= "", name .. " has no description")
  table.insert(blocks, comment.description .. (comment.is_async and " *Waits.*" or ""))
  local results, errors = {}, {}
  for _, result in ipairs(comment.results) do
    local is_error = result.name == "err" or errors[1]
    table.insert(is_error and errors or results, result)
    -- The results after an iterator are for the `for` statement.
    if result.name == "iterator" then
      break
    end
  end
  append_values {
    { label = "Parameter", values = comment.parameters },
    { label = "Result", values = results },
    { label = "On failure", values = errors },
  }
end

--- Appends the section of one export table. A constant is described by its comment in the table.
---@param name string
---@param path string
---@param exports table
local function append_module(name, path, exports)
  local lines = annotations.read_lines(path)
  table.insert(blocks, "## " .. name)
  table.insert(blocks, annotations.parse_file_comment(lines).description)
  local fields, functions = {}, {}
  for index, line in ipairs(lines) do
    local key = line:match "^  ([%w_]+) = [%w_.]+,$"
    local comment = annotations.parse_comment(lines, index)
    if line == "local M = {" and exports ~= panto then
      fields = comment.fields
    elseif key and type(exports[key]) == "function" then
      local definition_comment = annotations.find_function_comment(exports[key])
      table.insert(functions, { name = name .. "." .. key, comment = definition_comment })
    elseif key then
      table.insert(fields, { name = key, type = assert(comment.type, line), description = comment.description })
    end
  end
  append_values { { label = "Field", values = fields } }
  for _, exported_function in ipairs(functions) do
    append_function(exported_function.name, exported_function.comment)
  end
end

--- Returns the fields of a class, after those that it inherits from classes with no section of their own.
---@param class_name string
---@return reference.Value[]
local function list_fields(class_name)
  local comment = assert(classes[class_name], class_name .. " is not defined").comment
  local fields = {}
  for _, parent_name in ipairs(comment.parent_names) do
    if classes[parent_name] and not is_public_type[parent_name:match "%w+$"] then
      local inherited_fields = list_fields(parent_name)
      table.move(inherited_fields, 1, #inherited_fields, #fields + 1, fields)
    end
  end
  return table.move(comment.fields, 1, #comment.fields, #fields + 1, fields)
end

---@param public_type table
---@return reference.Value[]
local function select_public_fields(public_type)
  local fields = list_fields("panto." .. public_type[1])
  if not public_type.fields then
    return fields
  end
  local fields_by_name = {}
  for _, field in ipairs(fields) do
    fields_by_name[field.name] = field
  end
  local public_fields = {}
  for name in public_type.fields:gmatch "%S+" do
    table.insert(public_fields, (assert(fields_by_name[name], ("%s has no field %s"):format(public_type[1], name))))
  end
  return public_fields
end

---@param public_type table
local function append_class(public_type)
  local name = public_type[1]
  local fields = select_public_fields(public_type)
  local definition = classes["panto." .. name]
  table.insert(blocks, "## " .. name)
  local description = definition.comment.description
  for _, parent_name in ipairs(definition.comment.parent_names) do
    local short_name = parent_name:match "%w+$"
    if is_public_type[short_name] then
      description = ("%s It also has the fields of %s."):format(description, format_link(short_name))
    end
  end
  if description ~= "" then
    table.insert(blocks, panto.text.trim(description))
  end
  append_values { { label = "Field", values = fields } }
  for method in (public_type.methods or ""):gmatch "%S+" do
    local comment, separator = annotations.find_member(definition, method)
    append_function(name .. (separator or "") .. method, assert(comment, ("%s has no method %s"):format(name, method)))
  end
end

local modules = classes.panto.comment.fields
local module_links, type_links = {}, {}
for index, module in ipairs(modules) do
  module_links[index] = format_link("panto." .. module.name)
end
for index, public_type in ipairs(public_types) do
  type_links[index] = format_link(public_type[1])
end
table.insert(blocks, "**Modules:** " .. table.concat(module_links, ", "))
table.insert(blocks, "**Types:** " .. table.concat(type_links, ", "))

append_module("panto", "lua/panto/init.lua", panto)
for _, module in ipairs(modules) do
  append_module("panto." .. module.name, ("lua/panto/%s.lua"):format(module.name:lower()), panto[module.name])
end
for _, public_type in ipairs(public_types) do
  append_class(public_type)
end
print(table.concat(blocks, "\n\n"))
