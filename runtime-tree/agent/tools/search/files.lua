--- Selects the files that a search may return, and implements `std.find`.
local panto = require "panto"
local uv = require "luv"

local M = { MAX_OUTPUT_BYTES = 32 * 1024 }

local MAX_LISTED_PATHS <const> = 500
-- Each path needs a permission check, so the count of unlisted paths is bounded.
local MAX_COUNTED_PATHS <const> = 2000
local MAX_IGNORED_LISTED <const> = 5
local IGNORED_SEARCH_TIMEOUT_MS <const> = 1000
-- A name that only a rule for all the contents of a directory matches.
local PROBE_NAME <const> = "panto-probe"
local VCS_DIRECTORIES <const> = { ".git", ".hg", ".jj", ".svn" }

--- Returns the real path to search, and whether it is a directory.
---@async
---@param input { path: string? }
---@param ctx panto.ToolContext
---@return { path: string, is_directory: boolean }? root
---@return string? err
function M.resolve_root(input, ctx)
  local root = panto.path.resolve(input.path or ".", ctx.cwd)
  local stat, err, code = panto.fs.stat(root)
  if code == "ENOENT" then
    return nil, err .. panto.editing.format_path_suggestion(ctx, input.path or ".")
  elseif not stat then
    return nil, err
  elseif stat.type ~= "directory" and stat.type ~= "file" then
    return nil, root .. ": is neither a directory nor a regular file"
  elseif not ctx.permissions:allows("fs:read:" .. root, true) then
    return nil, root .. ": changed after its permission was checked"
  elseif not uv.fs_access(root, "r") then
    return nil, root .. ": permission denied"
  end
  return { path = root, is_directory = stat.type == "directory" }
end

--- Anchors a glob that starts with `./` or with the absolute path of `root`, both of which models write.
---@param glob string
---@param root string
---@return string
local function normalize_glob(glob, root)
  local negation, pattern = glob:match "^(!?)(.*)$"
  local relative_pattern = root ~= "/" and panto.path.inside(pattern, root) or pattern:match "^%./(.+)"
  if relative_pattern then
    return negation .. "/" .. relative_pattern
  end
  return negation .. pattern:gsub("^#", "\\#")
end

---@alias std.search.Query { pattern: string?, literal: boolean?, ignore_case: boolean?, glob: string? }

--- Returns whether ignore files exclude `directory` itself, any name in it, or all that it contains.
---@async
---@param directory string
---@param cwd string A real path.
---@return boolean
local function is_ignored_directory(directory, cwd)
  local relative_path = panto.path.inside(directory, cwd)
  if not relative_path and panto.search.is_ignored(directory, PROBE_NAME) then
    return true
  elseif relative_path and relative_path ~= "" and panto.search.is_ignored(cwd, relative_path .. "/" .. PROBE_NAME) then
    return true
  end
  local entries = panto.search.files(directory, { hidden = true, skip = VCS_DIRECTORIES, depth = 1, limit = 1 })
  return entries ~= nil and not entries[1]
end

--- Returns whether the caller named an ignored path: as `root`, or as the part of `glob` before its first wildcard.
---@async
---@param root string
---@param glob? string From `normalize_glob`.
---@param cwd string A real path.
---@return boolean
local function is_ignored_path_named(root, glob, cwd)
  if glob and not glob:find "^!" then
    local literal_prefix = glob:match "^/?([^*?[{\\]*)"
    local is_literal = not glob:find "[*?[{\\]"
    local directory = literal_prefix:match "^(.+)/"
    if is_literal and panto.fs.kind(root .. "/" .. literal_prefix) == "file" then
      return panto.search.is_ignored(root, literal_prefix) or is_ignored_directory(root, cwd)
    elseif directory and panto.fs.kind(root .. "/" .. directory) == "directory" then
      return is_ignored_directory(panto.path.resolve(directory, root), cwd) or is_ignored_directory(root, cwd)
    end
  end
  return is_ignored_directory(root, cwd)
end

--- Returns the readable paths that match, sorted. Ignore files do not apply to a path that the caller named. If only
--- ignored files match in a named directory, `note` lists some of them.
---@async
---@param root string
---@param query std.search.Query
---@param ctx panto.ToolContext
---@param is_selected? async fun(path: string): boolean Filters the readable paths.
---@return string[]? paths
---@return string? err
---@return string? note
function M.select_paths(root, query, ctx, is_selected)
  local cwd = panto.path.resolve(ctx.cwd)
  local glob = query.glob and normalize_glob(query.glob, root)
  ---@type string[]?
  local skipped_names = VCS_DIRECTORIES
  for _, name in ipairs(VCS_DIRECTORIES) do
    if glob and panto.text.find("/" .. glob, "/" .. name .. "/") then
      skipped_names = nil
    end
  end
  local options = {
    pattern = query.pattern,
    literal = query.literal,
    ignore_case = query.ignore_case,
    globs = { glob },
    hidden = true,
    ignored = is_ignored_path_named(root, glob, cwd),
    skip = skipped_names,
    limit = MAX_COUNTED_PATHS,
    keep = function(path)
      return ctx.permissions:allows("fs:read:" .. path, true) and (not is_selected or is_selected(path))
    end,
  }
  local paths, err = panto.search.files(root, options)
  local is_directory_named = root ~= cwd or (glob or ""):find "^[^*!]+/"
  if not paths or paths[1] or options.ignored or not is_directory_named then
    return paths, err
  end

  options.ignored = true
  options.limit = MAX_IGNORED_LISTED
  local is_finished, ignored_paths = panto.async.timeout(IGNORED_SEARCH_TIMEOUT_MS, function()
    return panto.search.files(root, options)
  end)
  if not is_finished then
    return paths, nil, "No matches. Ignored files were skipped; to search them, pass their directory as path."
  elseif not ignored_paths[1] then
    return paths
  end
  for index, path in ipairs(ignored_paths) do
    ignored_paths[index] = M.format_path(path, cwd)
  end
  local note = "Only ignored files match, such as %s. To search one, pass it or its ignored directory as path."
  return paths, nil, note:format(table.concat(ignored_paths, ", "))
end

--- Returns `path` on one line, relative to `cwd` if it is inside it.
---@param path string
---@param cwd string A real path.
---@return string
function M.format_path(path, cwd)
  local relative_path = panto.path.inside(path, cwd)
  if relative_path and relative_path ~= "" then
    path = relative_path
  end
  return (panto.text.to_valid_utf8(path):gsub("\n", "\\n"))
end

--- Returns a count such as `3 more files`, or `at least 3 more files` if the search stopped at its limit.
---@param paths string[]
---@param listed_count integer
---@param noun string
---@return string
function M.format_remaining_count(paths, listed_count, noun)
  local qualifier = #paths == MAX_COUNTED_PATHS and "at least " or ""
  return qualifier .. panto.text.format_count(#paths - listed_count, noun)
end

---@param paths string[]
---@param ctx panto.ToolContext
---@return panto.ToolResult
function M.format_path_list(paths, ctx)
  local cwd = panto.path.resolve(ctx.cwd)
  local lines = {}
  local byte_count = 0
  for index, path in ipairs(paths) do
    if index > MAX_LISTED_PATHS or byte_count >= M.MAX_OUTPUT_BYTES then
      local remaining_count = M.format_remaining_count(paths, #lines, "more path")
      table.insert(lines, ("[Not shown: %s. Narrow the pattern or the path.]"):format(remaining_count))
      break
    end
    lines[index] = M.format_path(path, cwd)
    byte_count = byte_count + #lines[index] + 1
  end
  return {
    output = paths[1] and table.concat(lines, "\n") or "No matches.",
    details = { summary = M.format_remaining_count(paths, 0, "path") },
  }
end

---@async
---@param input { pattern: string, path: string? }
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return string? err
function M.find_paths(input, ctx)
  local root, err = M.resolve_root(input, ctx)
  if not root then
    return nil, err
  elseif not root.is_directory then
    return nil, root.path .. ": is a file; `path` must be the directory to search"
  end
  local paths, search_error, note = M.select_paths(root.path, { glob = input.pattern }, ctx)
  if not paths then
    return nil, search_error
  elseif note then
    return { output = note }
  end
  return M.format_path_list(paths, ctx)
end

return M
