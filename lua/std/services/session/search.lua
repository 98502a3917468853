--- Searches the content of session files, without parsing them.
local json = require "std.json"
local paths = require "std.system.path"
local search = require "std.system.search"

local M = {}

-- Matches from the key of a searchable JSON string to any character inside it. Keys and the system prompt never match.
local STRING_PREFIX <const> = [["(?-i:text|arguments|title)":"(?-u:[^"\\]|\\.)*]]

--- Returns the set of ids of the sessions below `directory` whose title or messages contain `query`, in any case.
---@async
---@param directory string
---@param query string Plain text.
---@return table<string, true>? ids
---@return string? err
function M.find_session_ids(directory, query)
  local literal = json.encode(query):sub(2, -2):gsub("[\\.+*?()|%[%]{}^$]", "\\%0")
  local options = { pattern = STRING_PREFIX .. literal, ignore_case = true, ignored = true }
  local matching_paths, err = search.files(paths.resolve(directory), options)
  if not matching_paths then
    return nil, "cannot search the sessions: " .. tostring(err)
  end
  local ids = {}
  for _, path in ipairs(matching_paths) do
    ids[paths.basename(path):match "^[^.]*"] = true
  end
  return ids
end

return M
