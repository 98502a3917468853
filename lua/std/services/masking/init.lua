--- Replaces secrets in text with a mask before the text reaches a model, a session or an export.
local config_files = require "std.services.masking.config_files"
local detectors = require "std.services.masking.detector"
local dirs = require "std.system.directories"
local fs = require "std.system.fs"
local known_value_sets = require "std.services.masking.known_values"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local regex = require "panto.kernel.regex"
local secrets = require "std.system.secrets"
local text = require "std.util.text"
local uv = require "luv"

local masking_stream = lazy_require "std.services.masking.stream"

local M = {}

local MAX_FILE_BYTES <const> = 1 << 20
local MAX_COMMAND_BYTES <const> = 4096
local MAX_SEARCH_DIRECTORIES <const> = 4
local MIN_KEY_LINE_BYTES <const> = 12
local MAX_PATH_BYTES <const> = 512
local MAX_LISTED_FILES <const> = 200
--- Parts of the names of secret files, which grep and git print before a file's lines.
local FILE_NAME_MARKERS <const> =
  { ".env", "rc:", "rc-", "credentials", "secrets.", ".tfvars", ".pgpass", ".pem", ".key", "id_rsa", "id_e" }

---@class panto.Masker
---@field private cwd string
---@field package project string
---@field package detector? panto.SecretDetector Nil if only remembered secrets are masked.
---@field package known_values panto.KnownValues
---@field private file_versions table<string, string> The size and change time at which each path was scanned.
---@field private marker_set? panto.kernel.LiteralSet
local Masker = {}
Masker.__index = Masker

--- Returns bytes `first` to `last` of `content`, with a mask for each span.
---@param content string
---@param spans panto.SecretSpan[] Sorted and disjoint.
---@param first integer
---@param last integer
---@return string
function Masker.replace_spans(content, spans, first, last)
  local fragments = {}
  for _, span in ipairs(spans) do
    if span.last >= first and span.first <= last then
      fragments[#fragments + 1] = content:sub(first, span.first - 1)
      first = span.last + 1
    end
  end
  local rest = (first == 1 and last == #content) and content or content:sub(first, last)
  if not fragments[1] then
    return rest
  end
  fragments[#fragments + 1] = rest
  return table.concat(fragments, secrets.MASK)
end

---@param spans panto.SecretSpan[]
---@return panto.SecretSpan[]
local function merge_spans(spans)
  table.sort(spans, function(left, right)
    return left.first < right.first
  end)
  local merged = {}
  for _, span in ipairs(spans) do
    local previous = merged[#merged]
    if previous and span.first <= previous.last then
      previous.last = math.max(previous.last, span.last)
    else
      merged[#merged + 1] = span
    end
  end
  return merged
end

--- Returns the byte ranges of the secrets in `content`.
---@param content string
---@return panto.SecretSpan[] spans The secrets in `content`, sorted and disjoint.
---@return integer? open_key_offset Where a private key starts that more input could continue.
function Masker:find_spans(content)
  local spans = {}
  self.known_values:add_spans(content, spans)
  local open_key_offset = self.detector and self.detector:add_spans(content, spans)
  return merge_spans(spans), open_key_offset
end

--- Returns the offset from which more input could turn the end of the incomplete `line` into a secret.
---@param line string
---@return integer offset Past the end of `line` if none could.
function Masker:find_incomplete_secret(line)
  local offset = self.known_values:find_incomplete_value(line)
  if self.detector and self.detector:has_prefix(line) then
    local last_word_length = #line:reverse():match "^%S*"
    return math.min(offset, #line - last_word_length + 1)
  end
  return offset
end

--- Learns the secrets of a configuration file, and the lines of any file's private keys, so that they are also
--- masked without their context.
---@param path string
function Masker:scan_file(path)
  if not self.detector or path:find("\0", 1, true) then
    return
  end
  path = paths.absolute(path, self.cwd)
  local stat = fs.kind(path) == "file" and fs.stat(path)
  if not stat or stat.size == 0 or stat.size > MAX_FILE_BYTES then
    return
  end
  local version = ("%d %d.%d"):format(stat.size, stat.ctime.sec, stat.ctime.nsec)
  if self.file_versions[path] == version then
    return
  end
  self.file_versions[path] = version
  local content = fs.read(path, MAX_FILE_BYTES) or ""
  if config_files.is_config_file(path) or config_files.is_config_file(paths.resolve(path)) then
    config_files.add_secrets(path, content, self.known_values)
  end
  if text.find(content, "PRIVATE KEY") then
    for _, span in ipairs(self:find_spans(content)) do
      local line = content:sub(span.first, span.last)
      if #line >= MIN_KEY_LINE_BYTES then
        self.known_values:add(line)
      end
    end
  end
end

--- Returns the files that the words of `command` name, in the working directory or a directory that it names.
---@param command string
---@return string[]
function Masker:list_named_files(command)
  local files = {}
  local directories = { self.cwd }
  for word in command:sub(1, MAX_COMMAND_BYTES):gsub("%${?HOME}?", "~"):gmatch "[^%s%z\"'`;|&<>()=]+" do
    for index = 1, #directories do
      local path = paths.absolute(word, directories[index])
      local kind = fs.kind(path)
      if kind == "file" then
        files[#files + 1] = path
      elseif kind == "directory" and #directories < MAX_SEARCH_DIRECTORIES then
        directories[#directories + 1] = path
      end
    end
  end
  return files
end

--- Scans the project's dotenv files, which may have changed, and the files that `command` names.
---@param command? string A command line.
function Masker:scan_project(command)
  if not self.detector then
    return
  end
  for directory in pairs { [self.cwd] = true, [self.project] = true } do
    for _, name in ipairs(config_files.PROJECT_FILES) do
      self:scan_file(directory .. "/" .. name)
    end
  end
  for _, path in ipairs(self:list_named_files(command or "")) do
    self:scan_file(path)
  end
end

--- Scans the secret files that `content` names, as a recursive grep, a diff or an attachment does.
---@private
---@param content string
function Masker:scan_listed_files(content)
  self.marker_set = self.marker_set or regex.create_literal_set(FILE_NAME_MARKERS)
  local seen = {}
  local file_count = 0
  local first = self.marker_set:find(content)
  while first and file_count < MAX_LISTED_FILES do
    local head = content:sub(math.max(first - MAX_PATH_BYTES, 1), first - 1):reverse():match("^[^\n\r%z\27]*"):reverse()
    local tail = content:sub(first, first + MAX_PATH_BYTES):match '^[^%s%z:"\27]*'
    local path = (head .. tail)
      :gsub("^%+%+%+ b/", "")
      :gsub("^==> ", "")
      :gsub('^.*="', "")
      :gsub("^.*file://", "")
      :gsub("%-%d+%-.*", "")
    if not seen[path] then
      seen[path] = true
      file_count = file_count + 1
      self:scan_file(path)
    end
    first = self.marker_set:find(content, first + math.max(#tail, 1))
  end
end

--- Returns `content` with a mask in place of each secret. The number of lines does not change.
---@param content string
---@param path? string The file that `content` is, or is a part of.
---@return string
function Masker:redact(content, path)
  if path then
    self:scan_file(path)
  elseif self.detector then
    self:scan_listed_files(content)
  end
  return self.replace_spans(content, (self:find_spans(content)), 1, #content)
end

--- Returns whether replacing `old` with `new` adds a mask to a file that contains a secret: the model has then
--- copied the mask in place of the secret.
---@param content string The file's content.
---@param old string The part of `content` that is replaced.
---@param new string
---@param path? string
---@return boolean
function Masker:writes_mask(content, old, new, path)
  return text.count(new, secrets.MASK) > text.count(old, secrets.MASK) and self:redact(content, path) ~= content
end

--- Creates a stream that masks text which arrives in chunks.
---@return panto.MaskingStream
function Masker:create_stream()
  return masking_stream.new(self)
end

--- Creates a masker that knows only the secrets passed to `secrets.remember`.
---@param cwd string
---@return panto.Masker
function M.create_minimal_masker(cwd)
  return setmetatable({ cwd = cwd, known_values = known_value_sets.new(), file_versions = {} }, Masker)
end

--- Creates a masker that also detects secrets, and knows those of the environment and of the user's and the
--- project's configuration files.
---@param cwd string
---@return panto.Masker
function M.create_masker(cwd)
  local masker = M.create_minimal_masker(cwd)
  masker.detector = detectors.new()
  masker.project = dirs.find_project_root(cwd)
  masker.known_values:add_environment(uv.os_environ())
  for _, name in ipairs(config_files.HOME_FILES) do
    masker:scan_file(dirs.get_home_directory() .. "/" .. name)
  end
  masker:scan_project()
  return masker
end

return M
