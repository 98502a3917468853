--- Searches for files and lines on a background thread, as ripgrep does. Symlinks are never followed.
local regex = require "panto.kernel.regex"
local thread_jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.search"
local walk = require "panto.kernel.walk"

---@class panto.search
local M = { is_ignored = walk.is_ignored }

---@class panto.SearchPattern
---@field pattern? string A regular expression in Rust's syntax, matched within one line.
---@field literal? boolean The pattern is plain text.
---@field ignore_case? boolean

---@class panto.FileSearch: panto.SearchPattern, panto.kernel.WalkOptions
---@field globs? string[] As in `.gitignore`, but a match selects and `!` excludes.
---@field keep? fun(path: string): boolean Filters the absolute paths.
---@field limit? integer Stop after this many paths.

---@class panto.LineSearch: panto.SearchPattern
---@field context? integer Lines before and after each match.
---@field width integer The maximum number of bytes returned of a line, around its first match.
---@field limit integer The maximum total number of lines.

---@class panto.FoundLine
---@field number integer
---@field text string
---@field matched boolean False for a line of context.
---@field cut_before boolean
---@field cut_after boolean

---@class panto.FoundLines
---@field path string
---@field lines panto.FoundLine[]
---@field stopped? string Why the file was not searched to its end, such as "binary data".

--- Returns the sorted absolute paths below `directory` that ignore files do not exclude. The path of a directory ends
--- in `/`. With `options.pattern`, only the text files that match it are returned.
---@async
---@param directory string An absolute path without symlinks, as `panto.path.resolve` returns.
---@param options panto.FileSearch
---@return string[]? paths
---@return string? err
function M.files(directory, options)
  local job <close>, err = kernel.find_files(directory, options)
  if not job then
    return nil, err
  end
  local matches = {}
  local prefix = directory:gsub("/?$", "/", 1)
  while true do
    local state, batch = thread_jobs.receive_message(job)
    if state ~= "message" then
      return matches
    end
    for _, relative in ipairs(batch) do
      local path = prefix .. relative
      if not options.keep or options.keep((path:gsub("/$", ""))) then
        matches[#matches + 1] = path
        if #matches == options.limit then
          return matches
        end
      end
    end
  end
end

--- Returns the matching lines of each file in order, until `options.limit` is reached.
---@async
---@param paths string[] Absolute paths without symlinks.
---@param options panto.LineSearch
---@return panto.FoundLines[]? matches
---@return string? err
function M.lines(paths, options)
  local job <close>, err = kernel.find_lines(paths, options)
  if not job then
    return nil, err
  end
  local matches = {}
  while true do
    local state, lines, stopped = thread_jobs.receive_message(job)
    if state ~= "message" then
      return matches
    end
    matches[#matches + 1] = { path = paths[#matches + 1], lines = lines, stopped = stopped }
  end
end

--- Compiles a regular expression in Rust's syntax, which may match across lines. It matches bytes, unless it starts
--- with `(?u)`. The returned function finds the range of the first match at or after `offset`.
---@param pattern string
---@return (fun(text: string, offset: integer?): integer?, integer?)? find_match
---@return string? err
function M.compile_regex(pattern)
  -- A pattern set requires the prefixes of its matches, and an arbitrary pattern can start with any byte.
  local prefixes = {}
  for byte = 0, 255 do
    prefixes[byte + 1] = string.char(byte)
  end
  local pattern_set = regex.create_pattern_set({ pattern }, prefixes)
  local is_valid, err = pcall(pattern_set.find, pattern_set, " ")
  if not is_valid then
    return nil, (tostring(err):gsub("\nstack traceback:.*", ""))
  end
  return function(text, offset)
    local first, last = pattern_set:find(text, offset)
    return first, last
  end
end

return M
