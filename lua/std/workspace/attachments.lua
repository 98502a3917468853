--- Attaches the files that a prompt mentions.
local bytes = require "panto.kernel.bytes"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local mentions = require "std.workspace.mentions"
local paths = require "std.system.path"
local secrets = require "std.system.secrets"
local symlinks = require "std.system.symlinks"
local text = require "std.util.text"
local versions = require "std.agent.editing.version"

local M = {}

local MAX_TEXT_BYTES <const> = 256 << 10
-- Providers accept 5 MiB of base64.
local MAX_IMAGE_BYTES <const> = (5 << 20) * 3 // 4
local MAX_ATTACHMENTS <const> = 20
local MAX_EXCERPTED_FILE_BYTES <const> = 16 << 20
local MAX_LISTED_NAMES <const> = 500

---@param mention string
---@param names string[]
---@param kinds table<string, string>
---@return panto.Block
local function create_directory_block(mention, names, kinds)
  local lines = {}
  for index = 1, math.min(#names, MAX_LISTED_NAMES) do
    local suffix = kinds[names[index]] == "directory" and "/" or ""
    lines[index] = text.to_valid_utf8(names[index]) .. suffix
  end
  if #names > MAX_LISTED_NAMES then
    table.insert(lines, ("[and %d more]"):format(#names - MAX_LISTED_NAMES))
  end
  return {
    type = "text",
    text = ('<folder path="%s">\n%s\n</folder>'):format(mention, table.concat(lines, "\n")),
    attached = ("%s (%s)"):format(mention, text.format_count(#names, "item")),
  }
end

--- Returns the lines of `content` that `mention` selects, and their range, which ends at the last line at most.
---@param content string
---@param mention panto.Mention
---@return string? excerpt
---@return string range_or_err
local function extract_lines(content, mention)
  local lines = text.split(content, "\n")
  local first_line = assert(mention.first_line)
  local last_line = math.min(assert(mention.last_line), #lines)
  if first_line < 1 or first_line > last_line then
    local template = "%s: has no lines %s-%s; use an ascending range within 1-%d"
    return nil, template:format(mention.name, first_line, mention.last_line, #lines)
  end
  local excerpt = table.concat(lines, "\n", math.floor(first_line), math.floor(last_line))
  return excerpt, ("%d-%d"):format(first_line, last_line)
end

---@param mention panto.Mention
---@return panto.Block? block
---@return string? err
local function create_file_block(mention)
  local name = mention.name
  local data, err = fs.read(mention.path, mention.first_line and MAX_EXCERPTED_FILE_BYTES or MAX_IMAGE_BYTES)
  if not data then
    return nil, err
  end
  local label = ("%s (%s)"):format(name, text.format_byte_size(#data))
  local media_type = text.detect_image_type(data)
  if media_type and mention.first_line then
    return nil, name .. ": is an image, which has no lines; remove the range"
  elseif media_type then
    return { type = "image", media_type = media_type, data = text.base64(data), attached = label }
  end
  local content = bytes.decode_text(data):gsub("\r\n", "\n"):gsub("\n$", "")
  if content:find("\0", 1, true) then
    return nil, name .. ": is not text, or a PNG, JPEG, GIF or WebP image"
  end
  local attributes = ('path="%s"'):format(name)
  if mention.first_line then
    local excerpt, range_or_err = extract_lines(content, mention)
    if not excerpt then
      return nil, range_or_err
    end
    content = excerpt
    attributes = ('%s lines="%s"'):format(attributes, range_or_err)
    label = ("%s:%s (%s)"):format(name, range_or_err, text.format_byte_size(#content))
  end
  if #content > MAX_TEXT_BYTES then
    local template = "%s: is over the limit of %s for text; mention a range of lines, such as :1-200"
    return nil, template:format(name, text.format_byte_size(MAX_TEXT_BYTES))
  end
  return {
    type = "text",
    text = ("<file %s>\n%s\n</file>"):format(attributes, secrets.redact(content)),
    attached = label,
    file = { path = paths.resolve(mention.path), version = versions.compute_version(data) },
  }
end

--- Returns the block for `mention`. Its `attached` field is the label that the transcript displays.
---@param mention panto.Mention
---@param cwd string
---@param check_path? fun(path: string): boolean?, string?
---@return panto.Block? block
---@return string? err
local function create_block(mention, cwd, check_path)
  if check_path then
    local is_allowed, err = check_path(mention.path)
    if not is_allowed then
      return nil, err
    end
  end
  -- A symlink in a cloned repository could otherwise expose one of the user's secrets as a project file.
  local is_explicitly_outside = mention.name:find "^[/~]" or mention.name:find "^%.%./"
  local outside_target = symlinks.find_outside_target(mention.path, directories.find_project_root(paths.resolve(cwd)))
  if outside_target and not is_explicitly_outside then
    local template = "%s: resolves outside the project; mention %s if you mean that"
    return nil, template:format(mention.name, paths.display(outside_target))
  end
  local names, kinds = fs.list(mention.path)
  if names then
    return create_directory_block(mention.name, names, kinds --[[@as table<string, string>]])
  end
  return create_file_block(mention)
end

--- Returns a block for each mentioned path that exists. Any other mention is plain text.
---@param written_text string Only what the user typed: pasted or generated text must not attach files.
---@param cwd string
---@param check_path? fun(path: string): boolean?, string? Returns an error for a path that is denied.
---@return panto.Block[] blocks
---@return string[] warnings
function M.attach_mentions(written_text, cwd, check_path)
  local blocks = {}
  local warnings = {}
  local seen_keys = {}
  for mention in mentions.iterate_mentions(written_text, cwd) do
    local key = ("%s:%s-%s"):format(mention.path, mention.first_line, mention.last_line)
    if not seen_keys[key] then
      if #blocks == MAX_ATTACHMENTS then
        table.insert(warnings, ("a prompt attaches at most %d files"):format(MAX_ATTACHMENTS))
        break
      end
      seen_keys[key] = true
      local block, err = create_block(mention, cwd, check_path)
      if block then
        table.insert(blocks, block)
      else
        table.insert(warnings, "not attached: " .. err)
      end
    end
  end
  return blocks, warnings
end

return M
