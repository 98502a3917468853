--- Reads part of a text file, in memory that does not grow with the file, or a complete image.
local prefix = (...):match "^(.*)%.run$"
local panto = require "panto"
local directory = panto.lazy_require(prefix .. ".directory")
local pdf = panto.lazy_require(prefix .. ".pdf")

local M = {}

---@alias std.read.Input { path: string, offset: integer?, limit: integer? }

--- A file, or text that is read like one.
---@alias std.read.Source panto.File|{ read: fun(self: any, size: integer, offset: integer): string }

local MAX_LINES <const> = 2000
local MAX_BYTES <const> = 50 * 1024
-- Reading past the limit lets the masker recognize a secret that spans the truncation point.
local LOOKAHEAD_BYTES <const> = 4096
local HEADER_BYTES <const> = 8192
local CHUNK_BYTES <const> = 64 * 1024
local CHUNKS_PER_CHECKPOINT <const> = 256
-- Providers accept 5 MiB of base64.
local MAX_IMAGE_BYTES <const> = 5 * 1024 * 1024 * 3 // 4
local UTF8_BOM <const> = "\xEF\xBB\xBF"
local NOT_UTF8_NOTE <const> =
  "[The file is not UTF-8: \u{FFFD} replaces invalid bytes. Edit only the text around them.]"

--- Returns the byte offset at which `line_number` starts, or nil and the file's line count if it has fewer lines.
---@async
---@param file std.read.Source
---@param line_number integer
---@return integer? offset
---@return integer? line_count
local function seek_line(file, line_number)
  local offset, newline_count, chunk_count = 0, 0, 0
  local has_partial_line = false
  while newline_count < line_number - 1 do
    local chunk = assert(file:read(CHUNK_BYTES, offset))
    if chunk == "" then
      return nil, newline_count + (has_partial_line and 1 or 0)
    end
    local chunk_newline_count = panto.text.count(chunk, "\n")
    if newline_count + chunk_newline_count >= line_number - 1 then
      local newline_index = 0
      for _ = 1, line_number - 1 - newline_count do
        newline_index = chunk:find("\n", newline_index + 1, true) --[[@as integer]]
      end
      return offset + newline_index
    end
    offset = offset + #chunk
    newline_count = newline_count + chunk_newline_count
    has_partial_line = chunk:sub(-1) ~= "\n"
    chunk_count = chunk_count + 1
    if chunk_count % CHUNKS_PER_CHECKPOINT == 0 then
      panto.async.checkpoint()
    end
  end
  return 0
end

--- Reads the output limit and the lookahead from `offset`. A file under /proc returns one page for each read.
---@param file std.read.Source
---@param offset integer
---@return string
local function read_window(file, offset)
  local data = ""
  while #data < MAX_BYTES + LOOKAHEAD_BYTES do
    local chunk = assert(file:read(MAX_BYTES + LOOKAHEAD_BYTES - #data, offset + #data))
    if chunk == "" then
      break
    end
    data = data .. chunk
  end
  return data
end

--- Masks `excerpt`, and prefixes each of its lines with its number and a tab.
---@param excerpt string
---@param first_line integer
---@param path string
---@param masker panto.Masker
---@return string
local function number_lines(excerpt, first_line, path, masker)
  local lines = panto.text.split(masker:redact(excerpt, path), "\n")
  for index, line in ipairs(lines) do
    if line ~= "" or index < #lines then
      lines[index] = (first_line + index - 1) .. "\t" .. line
    end
  end
  return table.concat(lines, "\n")
end

--- Returns the start of a line that exceeds `MAX_BYTES`, with a command that prints more. No secret is split.
---@param data string
---@param line_number integer
---@param path string
---@param masker panto.Masker
---@return string
local function truncate_line(data, line_number, path, masker)
  local head = panto.text.head(data, MAX_BYTES)
  masker:scan_file(path)
  for _, secret in ipairs((masker:find_spans(data))) do
    if secret.first <= #head and #head < secret.last then
      head = data:sub(1, secret.last)
    end
  end
  local quoted_path = panto.text.shell_quote(path)
  local command = ("sed -n %dp %s | tail -c +%d | head -c %d"):format(
    line_number,
    quoted_path,
    #head + 1,
    MAX_BYTES // 2
  )
  local note = "[Line %d is truncated at %d bytes. For more of it run: %s . Later lines start at offset=%d.]"
  return number_lines(head, line_number, path, masker)
    .. "\n"
    .. note:format(line_number, #head, command, line_number + 1)
end

--- Returns up to `max_lines` complete lines from the start of `data`, with a note if more follow.
---@param data string
---@param first_line integer
---@param max_lines integer
---@param path string
---@param masker panto.Masker
---@return string output
---@return number last_line `math.huge` if the output reaches the end of the file.
local function format_excerpt(data, first_line, max_lines, path, masker)
  local end_offset, line_count = 0, 0
  while line_count < max_lines and end_offset < #data do
    local line_end = data:find("\n", end_offset + 1, true) or #data
    if line_end > MAX_BYTES then
      break
    end
    end_offset = line_end
    line_count = line_count + 1
  end
  if end_offset == #data then
    return number_lines(data, first_line, path, masker), math.huge
  elseif line_count == 0 then
    return truncate_line(data, first_line, path, masker), first_line
  end
  local last_line = first_line + line_count - 1
  local note = ("[Lines %d-%d; more follow. Continue with offset=%d.]"):format(first_line, last_line, last_line + 1)
  return number_lines(data:sub(1, end_offset), first_line, path, masker) .. note, last_line
end

---@param file panto.File
---@param media_type string
---@return panto.ToolResult? result
---@return string? err
local function read_image(file, media_type)
  local data, err = file:read_all(MAX_IMAGE_BYTES)
  if not data then
    return nil, err .. "; make a smaller copy and read that"
  end
  return {
    output = ("An image (%s, %s)."):format(media_type, panto.text.format_byte_size(file.stat.size)),
    images = { { media_type = media_type, data = panto.text.base64(data) } },
  }
end

--- Returns the numbered lines of `source` that `input` selects.
---@async
---@param source std.read.Source
---@param path string
---@param input std.read.Input
---@param ctx panto.ToolContext
---@param tracked_file? panto.TrackedFile Records which lines the model has seen.
---@return string? output
---@return string? err
local function read_lines(source, path, input, ctx, tracked_file)
  local first_line = math.max(input.offset or 1, 1)
  local offset, line_count = seek_line(source, first_line)
  if offset == 0 and source:read(#UTF8_BOM, 0) == UTF8_BOM then
    offset = #UTF8_BOM
  end
  local data = offset and read_window(source, offset) or ""
  if data == "" and first_line > 1 then
    local length = panto.text.format_count(line_count or first_line - 1, "line")
    return nil, ("offset %d is past the end: %s has %s"):format(first_line, path, length)
  end
  local max_lines = math.min(input.limit or MAX_LINES, MAX_LINES)
  local output, last_line = format_excerpt(data, first_line, max_lines, path, panto.secrets.get_masker(ctx))
  if tracked_file then
    tracked_file:mark_read(first_line, last_line)
  end
  if utf8.len(output) then
    return output
  end
  local separator = output:sub(-1) == "\n" and "" or "\n"
  return output .. separator .. NOT_UTF8_NOTE
end

---@async
---@param file panto.File
---@param input std.read.Input
---@param ctx panto.ToolContext
---@return string? output
---@return string? err
local function read_pdf(file, input, ctx)
  local text, err = pdf.extract_text(file, ctx)
  if not text then
    return nil, err
  end
  local source = {
    read = function(_, size, offset)
      return text:sub(offset + 1, offset + size)
    end,
  }
  return read_lines(source, file.path, input, ctx)
end

---@async
---@param path string
---@param input std.read.Input
---@param ctx panto.ToolContext
---@return string|panto.ToolResult|nil result
---@return string? err
---@return string? code
local function read_exact_path(path, input, ctx)
  if path == "/dev/stdin" or path:find "^/dev/fd/" then
    return nil, path .. ": is one of panto's own streams, not a regular file"
  elseif panto.fs.kind(path) == "directory" then
    return directory.list_directory(path, input, ctx)
  end
  -- Inspected first, so that a change during the read counts as unseen.
  local tracked_file = panto.editing.inspect_file(ctx, path)
  local file <close>, err, code = ctx.permissions:open(path)
  if not file then
    if code == "ENOENT" and tracked_file.is_stale then
      tracked_file:mark_read(1, math.huge)
    end
    return nil, err, code
  end
  local header, read_error = file:read(HEADER_BYTES, 0)
  if not header then
    return nil, read_error
  end
  local media_type = panto.text.detect_image_type(header)
  if media_type then
    return read_image(file, media_type)
  elseif header:find "^%%PDF%-%d" then
    return read_pdf(file, input, ctx)
  elseif header:find "^\xFF\xFE" or header:find "^\xFE\xFF" then
    return nil, path .. ": is UTF-16 text; read it with `iconv -f UTF-16 -t UTF-8`"
  elseif header:find("\0", 1, true) then
    local size = panto.text.format_byte_size(file.stat.size)
    return nil, ("%s: is a binary file of %s, not text, a PDF or a PNG, JPEG, GIF or WebP image"):format(path, size)
  elseif header == "" then
    tracked_file:mark_read(1, math.huge)
    return "[The file is empty.]"
  end
  return read_lines(file, path, input, ctx, tracked_file)
end

--- Reads `input.path`, or else the path that differs from it only in its Unicode form.
---@async
---@param input std.read.Input
---@param ctx panto.ToolContext
---@return string|panto.ToolResult|nil result
---@return string? err
function M.read_path(input, ctx)
  local path = panto.path.absolute(input.path, ctx.cwd)
  local result, err, code = read_exact_path(path, input, ctx)
  if code ~= "ENOENT" then
    return result, err
  end
  local equivalent_path = panto.editing.find_equivalent_path(ctx, path)
  if not equivalent_path then
    return nil, err .. panto.editing.format_path_suggestion(ctx, path)
  end
  result, err = read_exact_path(equivalent_path, input, ctx)
  if type(result) == "string" then
    result = { output = result }
  end
  if result then
    local note = "[The name on disk has different Unicode characters: %s]\n"
    result.output = note:format(equivalent_path) .. result.output
  end
  return result, err
end

return M
