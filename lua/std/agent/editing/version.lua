--- A version identifies a file's content in little space, so that the session can store it: a digest, and a short
--- hash of each line. The line hashes locate a later change.
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"
local diff = lazy_require "std.util.diff"
local sandbox = lazy_require "std.services.sandbox"

local M = {}

M.MAX_HASHED_BYTES = 4 << 20
local MAX_HASHED_LINES <const> = 20000
local HASH_LENGTH <const> = 5
local MAX_REPORT_BYTES <const> = 30 * 1024
local MAX_LINE_BYTES <const> = 2000

---@class panto.FileVersion
---@field digest string SHA-256 of the content; for a larger file than `MAX_HASHED_BYTES`, its size and mtime.
---@field unformatted_digest? string From `hash_unformatted`.
---@field line_hashes? string Absent for a file that is too long.

---@param line string
---@return string
local function hash_line(line)
  local digest = text.sha256(line:byte(-1) == 13 and line:sub(1, -2) or line)
  return text.base64(string.pack(">I4", tonumber(digest:sub(1, 8), 16))):sub(1, HASH_LENGTH)
end

--- Splits `content` into lines, without its BOM.
---@param content string
---@return string[]
function M.split_lines(content)
  local lines = text.split(content, "\n")
  lines[1] = lines[1]:gsub("^\u{FEFF}", "")
  if lines[#lines] == "" then
    lines[#lines] = nil
  end
  return lines
end

---@param lines string[]
---@return string[]
local function hash_lines(lines)
  local hashes = {}
  for index, line in ipairs(lines) do
    hashes[index] = hash_line(line)
  end
  return hashes
end

--- Returns a digest of `content` without the characters that formatters add and remove.
---@param content string
---@return string
function M.hash_unformatted(content)
  return text.sha256((content:gsub("[%s,;'\"()]+", ""))):sub(1, 16)
end

---@param content string
---@return panto.FileVersion
function M.compute_version(content)
  local version = { digest = text.sha256(content), unformatted_digest = M.hash_unformatted(content) }
  if text.count(content, "\n") <= MAX_HASHED_LINES then
    version.line_hashes = table.concat(hash_lines(M.split_lines(content)))
  end
  return version
end

--- Returns the digest of the file at `path`, and its content unless it is too large. Nil if it cannot be read.
---@param path string
---@return string? digest
---@return string? content
function M.read_digest(path)
  local file <close> = sandbox.get_backend().open_checked(path)
  if not file then
    return nil
  elseif file.stat.size > M.MAX_HASHED_BYTES then
    return ("%d %d.%09d"):format(file.stat.size, file.stat.mtime.sec, file.stat.mtime.nsec)
  end
  local content = file:read_all(M.MAX_HASHED_BYTES)
  return content and text.sha256(content), content
end

--- Returns the line ranges in which `content` differs from `version`, and the version's line hashes. Nil if either
--- is too long to compare.
---@param version panto.FileVersion
---@param content? string
---@return panto.Hunk[]? hunks
---@return string[]? old_hashes
function M.compare_content(version, content)
  if not (version.line_hashes and content) then
    return nil
  end
  local old_hashes = {}
  for hash in version.line_hashes:gmatch(("."):rep(HASH_LENGTH)) do
    table.insert(old_hashes, hash)
  end
  return diff.compare_lists(old_hashes, hash_lines(M.split_lines(content))), old_hashes
end

--- Indexes by hash the lines of `messages` and of their tool calls, which is where a removed line can still be found.
---@param messages panto.Message[]
---@return table<string, string>
local function index_lines(messages)
  local lines = {}
  local function add_lines(content)
    if type(content) ~= "string" then
      return
    end
    for _, line in ipairs(M.split_lines(content)) do
      lines[hash_line(line)] = line
      -- `std.read` puts each line after its number.
      local unnumbered_line = line:match "^%d+\t(.*)"
      if unnumbered_line then
        lines[hash_line(unnumbered_line)] = unnumbered_line
      end
    end
  end
  for _, message in ipairs(messages) do
    for _, block in ipairs(message.content) do
      add_lines(block.text)
      local input = block.arguments and json.decode(block.arguments)
      if type(input) == "table" then
        for _, value in pairs(input) do
          add_lines(value)
        end
      end
    end
  end
  return lines
end

--- Formats the change from `version` to `content` as a unified diff without context lines.
---@param version panto.FileVersion
---@param content? string
---@param messages panto.Message[]
---@param redact fun(content: string): string Must keep the line count.
---@return string
function M.format_change(version, content, messages, redact)
  local hunks, old_hashes = M.compare_content(version, content)
  if not (hunks and old_hashes and content) then
    return "[The file is too large to compare. Read it again.]"
  elseif not hunks[1] then
    return "[Only line endings or the BOM changed.]"
  end
  local known_lines = index_lines(messages)
  local new_lines = M.split_lines(redact(content))
  local output = {}
  local size = 0
  local function append_line(line)
    if size <= MAX_REPORT_BYTES then
      line = line:gsub("\r$", "")
      table.insert(output, #line > MAX_LINE_BYTES and text.head(line, MAX_LINE_BYTES) .. "[…]" or line)
      size = size + #output[#output] + 1
    end
  end
  for _, hunk in ipairs(hunks) do
    append_line(("@@ -%d,%d +%d,%d @@"):format(hunk.old.index, hunk.old.count, hunk.new.index, hunk.new.count))
    for index = hunk.old.index, hunk.old.index + hunk.old.count - 1 do
      append_line("-" .. (known_lines[old_hashes[index]] or "[a line that is not in this conversation]"))
    end
    for index = hunk.new.index, hunk.new.index + hunk.new.count - 1 do
      append_line("+" .. (new_lines[index] or ""))
    end
  end
  if size > MAX_REPORT_BYTES then
    table.insert(output, "[The diff is truncated. Read the file for the rest.]")
  end
  return table.concat(output, "\n")
end

return M
