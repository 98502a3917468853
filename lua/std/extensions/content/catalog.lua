--- Scans directories for skills, commands, subagent profiles and rule files, and resolves names that occur twice.
local fs = require "std.system.fs"
local glob = require "std.util.glob"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local path_glob = lazy_require "std.util.path_glob"
local profiles = lazy_require "std.extensions.content.profiles"

local M = {}

local MAX_DEPTH <const> = 8
local MAX_DIRECTORIES <const> = 5000

---@class panto.ContentLocation
---@field path string
---@field is_foreign? boolean It belongs to another agent.

---@class panto.ContentReader
---@field read_document fun(path: string): panto.Document?, string?, string?
---@field check_access fun(path: string): string?

---@class panto.ContentScanner
---@field kind panto.ContentKind|"rules"
---@field reader panto.ContentReader
---@field documents table<string, panto.Document>
---@field findings panto.ContentFinding[]
---@field directory_count integer In the current location.
local Scanner = {}
Scanner.__index = Scanner

---@param message? string
---@param is_warning? boolean
function Scanner:add_finding(message, is_warning)
  table.insert(self.findings, { message = message, is_warning = is_warning })
end

--- Returns the name of a skill or a profile, or nil if its front matter is incomplete.
---@param document panto.Document
---@param default_name string
---@return string?
function Scanner:resolve_name(document, default_name)
  local fields = document.fields
  if type(fields.description) ~= "string" or text.is_blank(fields.description) then
    -- Claude Code describes such a skill by its first paragraph.
    if not (document.is_foreign and self.kind == "skills") or document.body == "" then
      local message = document.path .. ": needs a `description` in its front matter, which says when to use it"
      self:add_finding(message, paths.basename(document.path) ~= "README.md")
      return nil
    end
    fields.description = document.body:match "^(.-)\n\n" or document.body
  end
  if type(fields.name) == "table" then
    self:add_finding(document.path .. ": its `name` must be a string", true)
    return nil
  elseif fields.name == nil or fields.name == json.null or text.is_blank(tostring(fields.name)) then
    return default_name
  end
  return text.trim(tostring(fields.name))
end

---@param document panto.Document
function Scanner:convert_profile(document)
  document.is_foreign = document.is_foreign or profiles.has_claude_names(document.fields)
  local unknown_names = document.is_foreign and profiles.convert_fields(document.fields) or {}
  if unknown_names[1] then
    local template = "%s: runs without these tools, unless an extension has them: %s"
    self:add_finding(template:format(document.path, table.concat(unknown_names, ", ")))
  end
end

---@param document panto.Document
---@param default_name string
function Scanner:add_document(document, default_name)
  local name = default_name ---@type string?
  if self.kind == "skills" or self.kind == "agents" then
    name = self:resolve_name(document, default_name)
  end
  if not name then
    return
  elseif self.kind == "agents" then
    self:convert_profile(document)
  else
    name = name:gsub("[%s/]+", "-")
  end
  local shadowed = self.documents[name]
  if shadowed and shadowed.body ~= document.body then
    local template = "%s: is not used, because %s has the same name; rename one to use both"
    self:add_finding(template:format(shadowed.path, document.path), self.kind == "skills")
  end
  self.documents[name] = document
end

--- Returns whether the file exists.
---@param path string
---@param default_name string
---@param location panto.ContentLocation
---@return boolean
function Scanner:scan_file(path, default_name, location)
  local document, err, code = self.reader.read_document(path)
  if document then
    document.is_foreign = location.is_foreign
    self:add_document(document, default_name)
  elseif code ~= "ENOENT" then
    self:add_finding(err, true)
  end
  return code ~= "ENOENT"
end

--- Returns why the symlink at `path` is not followed, or nil if it is.
---@param path string
---@param ancestors string[] The directories that the scan has descended through.
---@return string?
function Scanner:check_symlink(path, ancestors)
  if not fs.kind(path) then
    return path .. ": is a broken or cyclic symlink; remove it"
  end
  local target = paths.resolve(path)
  for _, ancestor in ipairs(ancestors) do
    if paths.inside(paths.resolve(ancestor), target) then
      return path .. ": is a cyclic symlink; remove it"
    end
  end
  return self.reader.check_access(path)
end

---@param ancestors string[] From the location down to the directory to scan.
---@param name_prefix string
---@param location panto.ContentLocation
function Scanner:scan_directory(ancestors, name_prefix, location)
  local directory = ancestors[#ancestors]
  self.directory_count = self.directory_count + 1
  if #ancestors > MAX_DEPTH or self.directory_count > MAX_DIRECTORIES then
    local template = "%s: is not searched, because the limit is %d levels and %d directories"
    if self.directory_count <= MAX_DIRECTORIES + 1 then
      self:add_finding(template:format(directory, MAX_DEPTH, MAX_DIRECTORIES), true)
    end
    return
  end
  local names, kinds = fs.list(directory)
  for _, name in ipairs(names or {}) do
    local path = directory .. "/" .. name
    local kind = kinds[name] ---@type string?
    local err
    if name:find "^%." or name == "node_modules" then
      kind = nil
    elseif kind == "link" then
      err = self:check_symlink(path, ancestors)
      kind = fs.kind(path)
    end
    if err then
      self:add_finding(err, true)
    elseif kind == "directory" then
      if not (self.kind == "skills" and self:scan_file(path .. "/SKILL.md", name, location)) then
        self:scan_directory(tables.concat_lists(ancestors, { path }), name_prefix .. name .. ":", location)
      end
    elseif kind and self.kind == "skills" and name:lower() == "skill.md" then
      self:scan_file(path, paths.basename(directory), location)
    elseif kind and self.kind ~= "skills" and name:lower():find "%.md$" then
      self:scan_file(path, name_prefix .. name:sub(1, -4), location)
    elseif kind and location.is_foreign and (self.kind ~= "skills" or #ancestors == 1) then
      self:add_finding(("%s: is not %s"):format(path, self.kind == "skills" and "a SKILL.md" or "a Markdown file"))
    end
  end
end

--- Returns the documents of `locations` by name. A later location overrides an earlier one.
---@param kind panto.ContentKind|"rules"
---@param locations panto.ContentLocation[]
---@param reader panto.ContentReader
---@return table<string, panto.Document> documents
---@return panto.ContentFinding[] findings
function M.scan_locations(kind, locations, reader)
  local scanner = setmetatable({ kind = kind, reader = reader, documents = {}, findings = {} }, Scanner)
  for _, location in ipairs(locations) do
    local err = reader.check_access(location.path)
    if err then
      scanner:add_finding(err, true)
    else
      scanner.directory_count = 0
      scanner:scan_directory({ location.path }, "", location)
    end
  end
  return scanner.documents, scanner.findings
end

--- Returns the globs of a `paths` field, which is a list or a comma-separated string.
---@param value any
---@return string[]
local function split_globs(value)
  if type(value) == "table" then
    return tables.map(value, tostring)
  elseif type(value) ~= "string" then
    return {}
  end
  local protected = value:gsub("%b{}", function(group)
    return (group:gsub(",", "\0"))
  end)
  return tables.map(text.split(protected, ","), function(item)
    return not text.is_blank(item) and text.trim((item:gsub("\0", ","))) or nil
  end)
end

--- Returns the files of a `rules` directory, sorted by name, with the `path_patterns` of those that have `paths`.
---@param directory string
---@param base_directory string What the globs are relative to.
---@param reader panto.ContentReader
---@return panto.Document[] documents
---@return panto.ContentFinding[] findings
function M.scan_rules(directory, base_directory, reader)
  local documents_by_name, findings = M.scan_locations("rules", { { path = directory, is_foreign = true } }, reader)
  local prefix = "fs:read:" .. glob.escape_literal(paths.resolve(base_directory)) .. "/"
  local documents = {}
  for _, name in ipairs(tables.list_keys(documents_by_name)) do
    local document = documents_by_name[name]
    for _, path in ipairs(split_globs(document.fields.paths)) do
      local suffixes, err = path_glob.convert_glob((path:gsub("^%.?/", "")))
      document.path_patterns = document.path_patterns or {}
      for _, suffix in ipairs(suffixes or {}) do
        table.insert(document.path_patterns, prefix .. suffix)
      end
      if err then
        table.insert(findings, { message = ("%s: in `paths`, %s"):format(document.path, err), is_warning = true })
      end
    end
    table.insert(documents, document)
  end
  return documents, findings
end

return M
