--- Adds and removes tables in the user's config.toml, and preserves its other text, including comments.
local bytes = require "panto.kernel.bytes"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local json = require "std.json"
local text = require "std.util.text"
local toml = require "std.util.toml"
local validators = require "std.services.config.validators"

local M = {}

---@return string
function M.get_path()
  return directories.get_config_directory() .. "/config.toml"
end

--- A missing file is empty.
---@param path string
---@return string? content
---@return string? err
local function read_content(path)
  local content, err, code = fs.read(path)
  if code == "ENOENT" then
    return ""
  end
  return content, err
end

---@param content string
---@return table?
local function decode_settings(content)
  return (toml.decode((bytes.decode_text(content))))
end

--- Appends `blocks`, provided that the result parses and defines `[<table_name>.<name>]`.
---@param table_name string
---@param name string
---@param blocks string Starts with a newline.
---@param path? string Another TOML file to append to.
---@return true? ok
---@return string? err
function M.append_blocks(table_name, name, blocks, path)
  path = path or M.get_path()
  local old_content, read_error = read_content(path)
  if not old_content then
    return nil, read_error
  end
  local new_content
  if old_content == "" then
    new_content = blocks:sub(2)
  elseif old_content:find("\r\n", 1, true) then
    new_content = old_content .. blocks:gsub("\n", "\r\n")
  else
    new_content = old_content .. blocks
  end
  local settings = decode_settings(new_content)
  if not (settings and validators.get_value(settings, { table_name, name })) then
    return nil,
      ("%s was left as it is, because appending would make it invalid. Add this by hand:%s"):format(path, blocks)
  end
  -- A block may contain a token, so a new file is private.
  local mode = old_content == "" and fs.PRIVATE_FILE or nil
  local ok, err = fs.write(path, new_content, { durable = true, mode = mode })
  return ok, err
end

--- Returns `content` without the tables under `key_path`. Comments that follow a table's last key are preserved.
---@param content string
---@param key_path string[]
---@return string
local function remove_sections(content, key_path)
  local lines = {}
  local pending_comments = {}
  local is_removing = false
  for line in content:gmatch "[^\n]*\n?" do
    local header = line:find "^[\xEF\xBB\xBF%s]*%[" and decode_settings(line)
    if header then
      is_removing = validators.get_value(header, key_path) ~= nil
    end
    if not is_removing then
      table.insert(lines, table.concat(pending_comments) .. line)
      pending_comments = {}
    elseif line:find "^%s*#" or (pending_comments[1] and text.is_blank(line)) then
      table.insert(pending_comments, line)
    elseif not text.is_blank(line) then
      pending_comments = {}
    end
  end
  return table.concat(lines) .. table.concat(pending_comments)
end

--- Removes `[<table_name>.<name>]` and its subtables, provided that no other setting changes.
---@param table_name string
---@param name string
---@return true? ok
---@return string? err
function M.remove_block(table_name, name)
  local path = M.get_path()
  local old_content, read_error = read_content(path)
  if not old_content then
    return nil, read_error
  end
  local expected_settings = decode_settings(old_content) or {}
  if not validators.get_value(expected_settings, { table_name, name }) then
    return nil, ("%s has no [%s.%s]; edit the file that defines it"):format(path, table_name, name)
  end
  expected_settings[table_name][name] = nil
  local new_content = remove_sections(old_content, { table_name, name })
  local new_settings = decode_settings(new_content)
  if new_settings then
    new_settings[table_name] = new_settings[table_name] or {}
  end
  if not new_settings or json.encode(new_settings) ~= json.encode(expected_settings) then
    return nil,
      ("%s was left as it is, because %s.%s is not a block of its own; edit it"):format(path, table_name, name)
  end
  local ok, err = fs.write(path, new_content, { durable = true })
  return ok, err
end

return M
