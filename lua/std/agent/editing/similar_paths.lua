--- Finds the existing file that a model meant by a path that does not exist.
local lazy_require = require "std.util.lazy_require"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local async = lazy_require "std.system.async"
local search = lazy_require "std.system.search"
local unicode = lazy_require "panto.kernel.unicode"

local M = {}

local MAX_COMPARED_NAMES <const> = 20000
local MAX_SUGGESTIONS <const> = 3
local SEARCH_TIMEOUT_MS <const> = 1000
local ASCII_EQUIVALENTS <const> = { ["\u{A0}"] = " ", ["\u{202F}"] = " ", ["\u{2018}"] = "'", ["\u{2019}"] = "'" }
local FIRST_HANGUL_SYLLABLE <const> = 0xAC00
local LAST_HANGUL_SYLLABLE <const> = 0xD7A3

--- Returns the ASCII form of a space or an apostrophe, or the decomposition of a Hangul syllable (Unicode, 3.12).
---@param character string
---@return string?
local function normalize_character(character)
  local code_point = utf8.codepoint(character)
  if code_point < FIRST_HANGUL_SYLLABLE or code_point > LAST_HANGUL_SYLLABLE then
    return ASCII_EQUIVALENTS[character]
  end
  local index = code_point - FIRST_HANGUL_SYLLABLE
  local final_consonant = index % 28 > 0 and utf8.char(0x11A7 + index % 28) or ""
  return utf8.char(0x1100 + index // 588, 0x1161 + index % 588 // 28) .. final_consonant
end

---@param name string
---@return string[] clusters The grapheme clusters of `name`, with each character normalized.
local function split_clusters(name)
  name = text.to_valid_utf8(name):gsub(utf8.charpattern, normalize_character)
  local clusters = {}
  local offset = 0
  while offset < #name do
    local next_offset = unicode.find_next_boundary(name, offset)
    table.insert(clusters, name:sub(offset + 1, next_offset))
    offset = next_offset
  end
  return clusters
end

--- Returns whether `composed` is one non-ASCII character, and `decomposed` a character with combining marks.
---@param composed string
---@param decomposed string
---@return boolean
local function is_composition(composed, decomposed)
  local has_marks = decomposed:find "^.[\x80-\xBF]*[\xCC\xCD]" or decomposed:find "\xE3\x82[\x99\x9A]$"
  return has_marks ~= nil and #composed > 1 and utf8.len(composed) == 1
end

--- Returns whether two names differ only where one has a composed character and the other a decomposed one.
---@param left string[]
---@param right string[]
---@return boolean
local function is_same_name(left, right)
  if #left ~= #right then
    return false
  end
  for index, cluster in ipairs(left) do
    local other = right[index]
    if cluster ~= other and not is_composition(cluster, other) and not is_composition(other, cluster) then
      return false
    end
  end
  return true
end

---@param ctx panto.Context
---@param path string
---@return boolean
local function is_readable(ctx, path)
  return ctx.permissions:allows("fs:read:" .. paths.resolve(path), true)
end

--- Replaces each missing component of `path` with the readable name that `select_name` returns for it.
---@param ctx panto.Context
---@param path string An absolute path.
---@param select_name fun(name: string, candidates: string[]): string?
---@return string? existing_path
local function repair_path(ctx, path, select_name)
  local current_path = "/"
  for name in path:gmatch "[^/]+" do
    local directory = current_path
    current_path = paths.absolute("./" .. name, directory)
    if not fs.kind(current_path) then
      local candidates = is_readable(ctx, directory) and fs.list(directory) or {}
      local selected_name = #candidates <= MAX_COMPARED_NAMES and select_name(name, candidates)
      if not selected_name then
        return nil
      end
      current_path = paths.absolute("./" .. selected_name, directory)
    end
  end
  return fs.kind(current_path) and is_readable(ctx, current_path) and current_path or nil
end

---@param name string
---@param candidates string[]
---@return string?
local function select_equivalent_name(name, candidates)
  local clusters = split_clusters(name)
  local is_ascii = not name:find "[\x80-\xFF]"
  local matches = tables.filter(candidates, function(candidate)
    return (not is_ascii or candidate:find "[\x80-\xFF]") and is_same_name(clusters, split_clusters(candidate))
  end)
  return #matches == 1 and matches[1] or nil
end

--- Returns the only readable path that differs from the missing `path` in its Unicode form alone: composed or
--- decomposed characters, and the kind of space or apostrophe.
---@param ctx panto.Context
---@param path string
---@return string? existing_path
function M.find_equivalent_path(ctx, path)
  return repair_path(ctx, paths.absolute(path, ctx.cwd), select_equivalent_name)
end

--- Returns the readable files named `name` below the working directory.
---@async
---@param ctx panto.Context
---@param name string
---@return string[]
local function find_files_by_name(ctx, name)
  local is_finished, matches = async.timeout(SEARCH_TIMEOUT_MS, function()
    return search.files(paths.resolve(ctx.cwd), {
      globs = { "**/" .. text.to_valid_utf8(name):gsub("[%[%]{}*?\\]", "\\%0") },
      limit = MAX_SUGGESTIONS,
      keep = function(path)
        return is_readable(ctx, path)
      end,
    })
  end)
  return is_finished and matches or {}
end

--- Returns ` (did you mean PATH?)` for the missing `path`, or an empty string. It suggests readable paths with a
--- similar spelling, or with the same name in another directory of the project.
---@async
---@param ctx panto.Context
---@param path string
---@return string suggestion
function M.format_path_suggestion(ctx, path)
  path = paths.absolute(path, ctx.cwd)
  local suggestions = { M.find_equivalent_path(ctx, path) or repair_path(ctx, path, text.find_nearest) }
  if paths.inside(path, ctx.cwd) then
    for _, match in ipairs(find_files_by_name(ctx, paths.basename(path))) do
      if match:gsub("/$", "") ~= suggestions[1] then
        table.insert(suggestions, match)
      end
    end
  end
  local display_paths = tables.map(suggestions, function(suggestion)
    return paths.inside(suggestion, ctx.cwd) or suggestion
  end)
  return suggestions[1] and (" (did you mean %s?)"):format(table.concat(display_paths, " or ")) or ""
end

return M
