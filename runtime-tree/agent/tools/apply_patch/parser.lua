--- Parses a patch into one section for each file.
local text = require("panto").text

local M = {}

local BEGIN_MARKER <const> = "*** Begin Patch"
local END_MARKER <const> = "*** End Patch"
local SECTION_KINDS <const> = { ["Add File"] = "add", ["Delete File"] = "delete", ["Update File"] = "update" }
local EXPECTED_HEADER <const> = "expected `*** Add File: PATH`, `*** Delete File: PATH` or `*** Update File: PATH`"

---@class std.apply_patch.Hunk
---@field anchors string[] Lines that precede the hunk in the file, outermost first.
---@field rows string[] Each starts with a space, `-` or `+`.
---@field is_at_end? boolean The hunk ends at the end of the file.

---@class std.apply_patch.Section
---@field kind "add"|"delete"|"update"
---@field path string
---@field destination? string The path that an update moves the file to.
---@field hunks std.apply_patch.Hunk[] An added file has at most one, with only `+` rows.

--- Returns the hunk that the next row or anchor of `section` belongs to.
---@param section std.apply_patch.Section
---@param is_anchor? boolean
---@return std.apply_patch.Hunk
local function ensure_hunk(section, is_anchor)
  local hunk = section.hunks[#section.hunks]
  if not hunk or hunk.is_at_end or (is_anchor and hunk.rows[1]) then
    hunk = { anchors = {}, rows = {} }
    table.insert(section.hunks, hunk)
  end
  return hunk
end

--- Reads a line that starts with `***`.
---@param sections std.apply_patch.Section[]
---@param line string
---@return string? err
local function read_header(sections, line)
  local section = sections[#sections]
  local last_hunk = section and section.hunks[#section.hunks]
  if line == "*** End of File" and last_hunk then
    last_hunk.is_at_end = true
    return nil
  end
  local keyword, argument = line:match "^%*%*%* ([%a ]+):(.*)$"
  local is_move = keyword == "Move to" and section and section.kind == "update" and not section.destination
  if not (is_move or SECTION_KINDS[keyword]) then
    return EXPECTED_HEADER
  end
  local path = text.trim(argument)
  if path == "" or path:find "%c" then
    return "expected a path without control characters"
  elseif is_move then
    section.destination = path
  else
    table.insert(sections, { kind = SECTION_KINDS[keyword], path = path, hunks = {} })
  end
end

--- Reads a line of a section's body.
---@param section std.apply_patch.Section
---@param line string
---@param blank_count integer How many empty lines precede it. Between two rows, each is a row without its prefix.
---@return string? err
local function read_row(section, line, blank_count)
  if section.kind == "delete" then
    return EXPECTED_HEADER
  elseif section.kind == "add" and not line:find "^%+" then
    return "each line of an added file must start with `+`"
  elseif line:find "^@@" then
    -- The line numbers of a unified diff are ignored.
    local anchor = text.trim(line:match "^@@ %-[%d,]+ %+[%d,]+ @@(.*)" or line:sub(3))
    local anchors = ensure_hunk(section, true).anchors
    if anchor ~= "" and anchor ~= "@@" then
      table.insert(anchors, anchor)
    end
  elseif line:find "^[ +-]" then
    local rows = ensure_hunk(section).rows
    for _ = 1, blank_count do
      table.insert(rows, section.kind == "add" and "+" or " ")
    end
    table.insert(rows, line)
  else
    return "each line of a hunk must start with a space, `-` or `+`"
  end
end

---@param sections std.apply_patch.Section[]
---@return string? err
local function check_sections(sections)
  if not sections[1] then
    return "it has no file section"
  end
  for _, section in ipairs(sections) do
    if section.kind == "update" and not (section.hunks[1] or section.destination) then
      return ("the update of %s has no hunk"):format(section.path)
    end
    for index, hunk in ipairs(section.hunks) do
      if not hunk.rows[1] then
        return ("hunk %d of %s has no lines"):format(index, section.path)
      end
    end
  end
end

---@param patch string
---@return std.apply_patch.Section[]? sections
---@return string? err
function M.parse_patch(patch)
  patch = text.trim(patch)
  local lines = text.split(patch:find "^[^\n]*\r\n" and patch:gsub("\r\n", "\n") or patch, "\n")
  if text.trim(lines[1]) ~= BEGIN_MARKER then
    return nil, ("its first line must be `%s`"):format(BEGIN_MARKER)
  elseif text.trim(lines[#lines]) ~= END_MARKER then
    return nil, ("its last line must be `%s`"):format(END_MARKER)
  end
  local sections = {}
  local blank_count = 0
  for index = 2, #lines - 1 do
    local line = lines[index]
    local section = sections[#sections]
    local err
    -- In an update, an indented header is a context line.
    if line:find(section and section.kind == "update" and "^%*%*%*" or "^%s*%*%*%*") then
      err = read_header(sections, text.trim(line))
    elseif line ~= "" and not section then
      err = EXPECTED_HEADER
    elseif line ~= "" then
      err = read_row(section, line, blank_count)
    end
    if err then
      return nil, ("%s, but line %d is `%s`"):format(err, index, text.summary(line, 200))
    end
    blank_count = line == "" and blank_count + 1 or 0
  end
  local err = check_sections(sections)
  if err then
    return nil, err
  end
  return sections
end

--- Returns every path that `sections` name, as written.
---@param sections std.apply_patch.Section[]
---@return string[]
function M.list_paths(sections)
  local paths = {}
  for _, section in ipairs(sections) do
    table.insert(paths, section.path)
    if section.destination then
      table.insert(paths, section.destination)
    end
  end
  return paths
end

return M
