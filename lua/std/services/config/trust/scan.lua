--- Finds the files and settings of a project that need trust, and computes their digests. Runs and applies none.
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local json = require "std.json"
local paths = require "std.system.path"
local schema = require "std.services.config.schema"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"
local validators = require "std.services.config.validators"

local M = {}

local MAX_FILES <const> = 20000
local MAX_BYTES <const> = 128 << 20
local MAX_DEPTH <const> = 64
local CODE_DIRECTORIES <const> = { extensions = true, tools = true, plugins = true }
local CODE_EXTENSIONS <const> = { lua = true, so = true, wasm = true }
local IGNORED_NAMES <const> = { [".git"] = true, [".gitignore"] = true, [".gitkeep"] = true, [".DS_Store"] = true }

---@class panto.TrustItem
---@field digest string
---@field quiet? boolean Without trust it is omitted or restricted, and the user is not asked.
---@field symlink_target? string Set if it is a symlink that resolves outside the project.
---@field setting? { path: string[], value: any } What the user reviews.

---@class panto.TrustScan
---@field directory string The real path of the directory that contains `.panto`.
---@field items table<string, panto.TrustItem> By display name: a path, or a file and a key.
---@field code_hashes table<string, true> The SHA-256 of each code file.

---@class panto.GuardedSetting
---@field name string
---@field layer panto.Layer
---@field path string[]
---@field value any
---@field quiet boolean

---@param rule panto.SettingRule
---@param value any
---@return boolean
local function needs_trust(rule, value)
  if rule.trust_if then
    return rule.trust_if(value)
  end
  return rule.trust == true
end

--- Returns the settings of a project layer that apply only with trust: those marked in the schema, and unknown tables.
---@param layer panto.Layer
---@return panto.GuardedSetting[]
function M.list_guarded_settings(layer)
  local settings = {}
  local function add_setting(path, value, is_quiet)
    local name = ("%s [%s]%s"):format(M.get_config_name(layer), path[1], path[2] and " " .. path[2] or "")
    table.insert(settings, { name = name, layer = layer, path = path, value = value, quiet = is_quiet })
  end
  for table_name, values in pairs(layer.values) do
    local table_rule = schema.CONFIG.keys[table_name]
    if not table_rule then
      add_setting({ table_name }, values, true)
    elseif table_rule.trust then
      add_setting({ table_name }, values, json.is_object(values) and not next(values))
    elseif json.is_object(values) then
      for key, value in pairs(values) do
        local rule = table_rule.keys[key]
        if rule and needs_trust(rule, value) then
          local adds_nothing = rule.accumulates == true and json.is_array(value) and not value[1]
          add_setting({ table_name, key }, value, adds_nothing)
        elseif not rule and table_name == "extensions" then
          add_setting({ table_name, key }, value, true)
        end
      end
    end
  end
  return settings
end

---@param layer panto.Layer
---@return string
function M.get_config_name(layer)
  return layer.name == "local" and ".panto/local/config.toml" or ".panto/config.toml"
end

--- Returns the name of the item that represents a layer's allow and deny rules.
---@param layer panto.Layer
---@return string
function M.get_rules_name(layer)
  return M.get_config_name(layer) .. " allow and deny rules"
end

--- Equal values have equal digests. JSON is unsuitable as the encoding, because TOML has `nan` and `inf`.
---@param value any
---@return string
function M.compute_digest(value)
  if type(value) ~= "table" then
    return bytes.compute_sha256(("%q"):format(value))
  end
  local parts = { json.is_array(value) and "array" or "table" }
  for _, key in ipairs(tables.list_keys(value)) do
    table.insert(parts, M.compute_digest(key) .. M.compute_digest(value[key]))
  end
  return bytes.compute_sha256(table.concat(parts))
end

---@class panto.TrustScanner
---@field cwd string
---@field root string
---@field items table<string, panto.TrustItem>
---@field code_hashes table<string, true>
---@field visited table<string, true> The directories by real path, so that symlinks cannot cause a loop.
---@field file_count integer
---@field byte_count integer
---@field err? string
local Scanner = {}
Scanner.__index = Scanner

---@param name string
---@param item panto.TrustItem
function Scanner:add_item(name, item)
  -- Records are JSON, in which two names that are not valid UTF-8 can collide.
  local display_name = text.to_valid_utf8(name)
  local existing = self.items[display_name]
  if existing then
    item = tables.merge(existing, item, { digest = bytes.compute_sha256(existing.digest .. item.digest) })
    item.quiet = nil
  end
  self.items[display_name] = item
end

---@param path string
---@param item panto.TrustItem
function Scanner:add_path_item(path, item)
  self:add_item(paths.inside(path, self.cwd) or path, item)
end

---@param path string
---@return boolean
function Scanner:is_layer_directory(path)
  return path == self.cwd .. "/.panto" or path == self.cwd .. "/.panto/local"
end

---@param path string
---@param real_path string
---@param is_code boolean
---@param depth integer
function Scanner:scan_directory(path, real_path, is_code, depth)
  local is_layer = self:is_layer_directory(path)
  -- A directory is scanned once for each role in which the project reaches it.
  local role = "text"
  if is_code then
    role = "code"
  elseif is_layer then
    role = path
  end
  if self.visited[role .. real_path] then
    return
  end
  self.visited[role .. real_path] = true
  local names, kinds = fs.list(real_path)
  if not names then
    -- This is an error, because the files of a directory that cannot be listed can still be opened.
    self.err = kinds --[[@as string]]
    return
  end
  for _, name in ipairs(names) do
    if kinds[name] == "link" or not IGNORED_NAMES[name] then
      local is_code_directory = is_layer and CODE_DIRECTORIES[name] == true
      self:scan_entry(
        path .. "/" .. name,
        real_path .. "/" .. name,
        kinds[name],
        is_code or is_code_directory,
        depth + 1
      )
    end
  end
end

---@param path string
---@param real_path string
function Scanner:scan_code_file(path, real_path)
  local content, err, code = fs.read(real_path, MAX_BYTES - self.byte_count)
  if code == "EFBIG" then
    self.err = ("%s: exceeds the limit of %s in total"):format(path, text.format_byte_size(MAX_BYTES))
  elseif not content then
    self.err = err
  else
    local hash = bytes.compute_sha256(content)
    self.byte_count = self.byte_count + #content
    self.code_hashes[hash] = true
    self:add_path_item(path, { digest = hash })
  end
end

---@param path string The path through which the project reaches the entry.
---@param real_path string The same, with the symlinks of its parent directories resolved.
---@param kind? string
---@param is_code boolean Every file at or below `path` counts as code, whatever its name.
---@param depth integer
function Scanner:scan_entry(path, real_path, kind, is_code, depth)
  if self.err then
    return
  end
  self.file_count = self.file_count + 1
  if self.file_count > MAX_FILES or depth > MAX_DEPTH then
    self.err = ("%s: exceeds the limit of %d files or %d directory levels"):format(path, MAX_FILES, MAX_DEPTH)
    return
  end
  if kind == "link" then
    real_path = paths.resolve(real_path)
    kind = fs.kind(real_path)
    if not paths.inside(real_path, self.root) then
      self:add_path_item(path, { digest = M.compute_digest(real_path), symlink_target = real_path })
      -- The project cannot write to an outside directory of text, which may be of any size.
      if kind == "directory" and not (is_code or self:is_layer_directory(path)) then
        return
      end
    elseif is_code then
      self:add_path_item(path, { digest = M.compute_digest(real_path) })
    end
  end
  if kind == "directory" then
    self:scan_directory(path, real_path, is_code, depth)
  elseif kind == "file" and (is_code or CODE_EXTENSIONS[path:match "%.(%w+)$"]) then
    self:scan_code_file(path, real_path)
  end
end

---@param path string
---@param is_code boolean
function Scanner:scan_tree(path, is_code)
  local real_path = paths.resolve(path)
  local kind = real_path ~= path and "link" or (uv.fs_lstat(path) or {}).type
  self:scan_entry(path, real_path, kind, is_code, 0)
end

---@param layer panto.Layer
function Scanner:scan_settings(layer)
  for _, setting in ipairs(M.list_guarded_settings(layer)) do
    self:add_item(setting.name, { digest = M.compute_digest(setting.value), quiet = setting.quiet, setting = setting })
  end
  local extensions = layer.values.extensions
  if not json.is_object(extensions) then
    return
  end
  if extensions.allow or extensions.deny then
    local digest = M.compute_digest { allow = extensions.allow, deny = extensions.deny }
    self:add_item(M.get_rules_name(layer), { digest = digest, quiet = true })
  end
  if json.is_array(extensions.paths) then
    for _, path in ipairs(extensions.paths) do
      if validators.TEXT.accepts(path) then
        self:scan_tree(paths.absolute(path, self.cwd), true)
      end
    end
  end
end

---@param cwd string A real path.
---@param root string The directory that symlinks must resolve within.
---@param layers panto.Layer[] The project's layers, with all their values.
---@return panto.TrustScan? scan
---@return string? err
function M.scan_layers(cwd, root, layers)
  local scanner = setmetatable(
    { cwd = cwd, root = root, items = {}, code_hashes = {}, visited = {}, file_count = 0, byte_count = 0 },
    Scanner
  )
  scanner:scan_tree(cwd .. "/.panto", false)
  for _, layer in ipairs(layers) do
    scanner:scan_settings(layer)
  end
  if scanner.err then
    return nil, scanner.err
  end
  return { directory = cwd, items = scanner.items, code_hashes = scanner.code_hashes }
end

return M
