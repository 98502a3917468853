--- `std.grep`: finds all matching files, and then reads their matching lines up to the output limit.
local prefix = (...):match "^(.*)%."
local files = require(prefix .. ".files")
local multiline = require(prefix .. ".multiline")
local panto = require "panto"

local M = {}

local MAX_LINES <const> = 300
local MAX_CONTEXT_LINES <const> = 20
local MAX_LINE_BYTES <const> = 400
local MAX_MASKED_LINE_BYTES <const> = 16 * 1024
local ELLIPSIS <const> = "[…]"

---@class panto.GrepInput
---@field pattern string
---@field path? string
---@field glob? string
---@field ignore_case? boolean
---@field literal? boolean
---@field context? integer
---@field files_only? boolean
---@field multiline? boolean Search across lines, and let `.` match a line break.

---@param line panto.FoundLine
---@return string
local function format_line(line)
  local text = panto.text.to_valid_utf8(line.text)
  if line.cut_before then
    text = ELLIPSIS .. text
  end
  if line.cut_after then
    text = text .. ELLIPSIS
  end
  return ("%d%s%s"):format(line.number, line.matched and ":" or "-", text)
end

--- Describes the matches that are omitted if the output ends before `line_index` of the file at `file_index`.
---@param paths string[] All matching files.
---@param file_index integer
---@param line_index integer
---@param location string The path and number of that line.
---@return string
local function describe_omitted(paths, file_index, line_index, location)
  if line_index == 1 then
    return files.format_remaining_count(paths, file_index - 1, "more matching file")
  elseif file_index == #paths then
    return location
  end
  return location .. ", and " .. files.format_remaining_count(paths, file_index, "more matching file")
end

--- Lists each file's path with its lines below it.
---@param file_matches panto.FoundLines[]
---@param paths string[] All matching files.
---@param cwd string
---@return panto.ToolResult
local function format_matches(file_matches, paths, cwd)
  local output_lines = {}
  local byte_count, line_count, match_count = 0, 0, 0
  local function append_line(line)
    table.insert(output_lines, line)
    byte_count = byte_count + #line + 1
  end
  local function build_result(omitted)
    local file_count = files.format_remaining_count(paths, 0, "file")
    local summary = ("%s in %s"):format(panto.text.format_count(match_count, "line"), file_count)
    if omitted then
      summary = "first " .. summary
      append_line(("[Not shown: %s. Narrow the pattern, path or glob, or use files_only.]"):format(omitted))
    end
    local output = output_lines[1] and table.concat(output_lines, "\n") or "No matches."
    return { output = output, details = { summary = summary } }
  end

  for file_index, file in ipairs(file_matches) do
    local display_path = files.format_path(file.path, cwd)
    for line_index, line in ipairs(file.lines) do
      if line_count == MAX_LINES or byte_count > files.MAX_OUTPUT_BYTES then
        local location = ("%s from line %d"):format(display_path, line.number)
        return build_result(describe_omitted(paths, file_index, line_index, location))
      elseif line_index == 1 then
        append_line(output_lines[1] and "\n" .. display_path or display_path)
      end
      append_line(format_line(line))
      line_count = line_count + 1
      if line.matched then
        match_count = match_count + 1
      end
    end
    if file.stopped then
      append_line(("[The search of %s stopped early: %s.]"):format(display_path, file.stopped))
    end
  end
  return build_result()
end

--- Masks the secrets in the lines of `file`. A truncated line is read again with more of its surroundings, because a
--- part of a secret cannot be recognized.
---@async
---@param file panto.FoundLines
---@param options panto.LineSearch
---@param masker panto.Masker
local function redact_lines(file, options, masker)
  masker:scan_file(file.path)
  local wide_lines
  for index, line in ipairs(file.lines) do
    local source = line.text
    if line.cut_before or line.cut_after then
      wide_lines = wide_lines or assert(panto.search.lines({ file.path }, options))[1].lines
      source = wide_lines[index] and wide_lines[index].text or source
    end
    local start = panto.text.find(source, line.text)
    if not start then
      source = line.text
      start = 1
    end
    line.text = masker.replace_spans(source, (masker:find_spans(source)), start, start + #line.text - 1)
  end
end

---@async
---@param input panto.GrepInput
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return any err
function M.search_contents(input, ctx)
  local root, err = files.resolve_root(input, ctx)
  if not root then
    return nil, err
  end
  local multiline_search
  local query = input --[[@as std.search.Query]]
  if multiline.is_multiline(input) then
    query = { glob = input.glob }
    multiline_search, err = multiline.create_search(input, ctx)
    if not multiline_search then
      return nil, err
    end
  end
  local paths = { root.path }
  if root.is_directory then
    local matching_paths, search_error, note = files.select_paths(root.path, query, ctx, function(path)
      return not multiline_search or multiline_search:has_match(path)
    end)
    if not matching_paths then
      return nil, search_error
    elseif note then
      return { output = note }
    elseif input.files_only then
      return files.format_path_list(matching_paths, ctx)
    end
    paths = matching_paths
  end
  local options = {
    pattern = input.pattern,
    literal = input.literal,
    ignore_case = input.ignore_case,
    context = math.min(input.context or 0, MAX_CONTEXT_LINES),
    width = MAX_LINE_BYTES,
    -- The extra line shows whether the output is truncated.
    limit = MAX_LINES + 1,
  }
  local file_matches, search_error
  if multiline_search then
    file_matches = multiline_search:find_lines(paths, options)
  else
    file_matches, search_error = panto.search.lines(paths, options)
  end
  if not file_matches then
    return nil, search_error
  elseif input.files_only and file_matches[1].lines[1] then
    return files.format_path_list(paths, ctx)
  elseif input.files_only and not file_matches[1].stopped then
    return files.format_path_list({}, ctx)
  end
  if not multiline_search then
    options.width = MAX_MASKED_LINE_BYTES
    for _, file in ipairs(file_matches) do
      redact_lines(file, options, panto.secrets.get_masker(ctx))
    end
  end
  return format_matches(file_matches, paths, panto.path.resolve(ctx.cwd))
end

return M
