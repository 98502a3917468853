--- Synchronizes one directory with a list of files. The caller holds the lock.
---
--- The manifest lists the hashes of the files that panto wrote, which distinguishes a user's edit from an older
--- version. While files are being replaced, it lists both versions under a header that matches no binary, so a run that
--- is killed is repeated at the next start.
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local layout = require "std.services.staging.layout"
local uv = require "luv"

local M = {}

local INCOMPLETE_HEADER <const> = "panto-staged 1 unfinished\n"
local EXECUTABLE_MODE <const> = tonumber("755", 8)
local DEFAULT_MODE <const> = tonumber("644", 8)

---@class panto.TreeChange
---@field action "created"|"updated"|"replaced"|"removed"|"kept"
---@field path string
---@field saved? string The path of the user's version of a replaced file.
---@field shipped? string The path of panto's newer version of a kept file.

---@class panto.DirectoryPlan
---@field root string
---@field header string
---@field files panto.StagedFile[]
---@field keep_edits boolean Whether an edited file stays active; otherwise it is renamed as a backup.

---@alias panto.FileContent { content: string, executable?: boolean, private?: boolean }

--- Returns `value`, or raises `err` for `catch_failure` to return.
---@generic T
---@param value T?
---@param err? string
---@return T
local function check_result(value, err)
  return value or error { failure = err }
end

---@param operation function
---@param ... any
---@return any result
---@return string? err
local function catch_failure(operation, ...)
  local ok, result = pcall(operation, ...)
  if ok then
    return result or true
  end
  if type(result) == "table" and result.failure then
    return nil, result.failure
  end
  error(result, 0)
end

---@param path string
---@param file panto.FileContent
local function create_file(path, file)
  local mode = DEFAULT_MODE
  if file.private then
    mode = fs.PRIVATE_FILE
  elseif file.executable then
    mode = EXECUTABLE_MODE
  end
  local handle, err, code = fs.open(path, "overwrite", mode)
  if code == "ENOENT" then
    check_result(fs.mkdir(paths.dirname(path)))
    handle, err = fs.open(path, "overwrite", mode)
  end
  local opened <close> = check_result(handle, err)
  check_result(opened:write(file.content))
end

---@param root string
---@param name string
---@param file panto.FileContent
local function replace_file(root, name, file)
  local path = root .. "/" .. name
  local temporary_path = root .. "/.staging"
  check_result(fs.remove(temporary_path))
  create_file(temporary_path, file)
  check_result(fs.mkdir(paths.dirname(path)))
  check_result(fs.rename(temporary_path, path))
end

---@param path string
---@return string saved
local function back_up_path(path)
  local saved = path .. ".edited"
  local count = 1
  while uv.fs_lstat(saved) do
    count = count + 1
    saved = ("%s.edited-%d"):format(path, count)
  end
  check_result(fs.rename(path, saved))
  return saved
end

---@param hash string
---@param name string
---@return string
local function format_entry(hash, name)
  return hash .. " " .. name .. "\n"
end

---@param root string
---@return table<string, true> entries
---@return table<string, true> names
local function read_manifest(root)
  local entries = {}
  local names = {}
  for line in (fs.read(root .. "/" .. layout.MANIFEST) or ""):gmatch "[^\n]+" do
    local hash, name = line:match "^(%x+) (.+)$"
    if name and not ("/" .. name):find "/%.%./" then
      entries[format_entry(hash, name)] = true
      names[name] = true
    end
  end
  return entries, names
end

--- Returns the current state of the file `name`, and whether the user edited it.
---@param root string
---@param name string
---@param written_entries table<string, true>
---@return boolean exists
---@return string? content
---@return boolean edited
local function inspect_file(root, name, written_entries)
  local path = root .. "/" .. name
  local stat = uv.fs_lstat(path)
  if not stat then
    return false, nil, false
  end
  local content = fs.read(path)
  if not content or stat.type ~= "file" then
    return true, content, true
  end
  -- A power failure leaves empty files. Only a prompt can be intentionally empty.
  local is_truncated = content == "" and not name:find "%.md$"
  return true, content, not (is_truncated or written_entries[format_entry(bytes.compute_sha256(content), name)])
end

--- Backs up a non-directory that occupies the path of a parent directory of `name`.
---@param root string
---@param name string
---@return string? saved
local function back_up_blocking_parent(root, name)
  local directory = paths.dirname(root .. "/" .. name)
  while not uv.fs_lstat(directory) do
    directory = paths.dirname(directory)
  end
  if fs.kind(directory) == "directory" then
    return nil
  end
  return back_up_path(directory)
end

---@param plan panto.DirectoryPlan
---@param file panto.StagedFile
---@param written_entries table<string, true>
---@return panto.TreeChange?
local function refresh_file(plan, file, written_entries)
  local path = plan.root .. "/" .. file.name
  local exists, content, edited = inspect_file(plan.root, file.name, written_entries)
  if content == file.content and not (file.executable and not uv.fs_access(path, "x")) then
    return nil
  elseif edited and plan.keep_edits then
    if not written_entries[format_entry(bytes.compute_sha256(file.content), file.name)] then
      replace_file(plan.root, file.name .. ".new", file)
    end
    return { action = "kept", path = path, shipped = fs.kind(path .. ".new") and path .. ".new" }
  end
  local saved
  if not exists then
    saved = back_up_blocking_parent(plan.root, file.name)
  elseif edited and not (file.generated and content) then
    saved = back_up_path(path)
  end
  replace_file(plan.root, file.name, file)
  local action = "created"
  if edited then
    action = "replaced"
  elseif exists then
    action = "updated"
  end
  return { action = action, path = path, saved = saved }
end

---@param root string
---@param name string
---@param written_entries table<string, true>
---@return panto.TreeChange?
local function remove_obsolete_file(root, name, written_entries)
  local path = root .. "/" .. name
  local exists, _, edited = inspect_file(root, name, written_entries)
  if not exists then
    return nil
  elseif edited then
    return { action = "kept", path = path }
  end
  check_result(fs.remove(path))
  local directory = paths.dirname(path)
  while directory ~= root and uv.fs_rmdir(directory) do
    directory = paths.dirname(directory)
  end
  return { action = "removed", path = path }
end

--- Creates the directory atomically.
---@param plan panto.DirectoryPlan
---@param manifest string
---@return panto.TreeChange[]
local function create_directory(plan, manifest)
  local temporary_root = plan.root .. ".staging"
  check_result(fs.remove(temporary_root))
  for _, file in ipairs(plan.files) do
    create_file(temporary_root .. "/" .. file.name, file)
  end
  create_file(temporary_root .. "/" .. layout.MANIFEST, { content = plan.header .. manifest })
  check_result(fs.rename(temporary_root, plan.root))
  return { { action = "created", path = plan.root } }
end

---@param plan panto.DirectoryPlan
---@param manifest string
---@return panto.TreeChange[]
local function update_directory(plan, manifest)
  local written_entries, obsolete_names = read_manifest(plan.root)
  replace_file(
    plan.root,
    layout.MANIFEST,
    { content = INCOMPLETE_HEADER .. table.concat(tables.list_keys(written_entries)) .. manifest }
  )
  local changes = {}
  for _, file in ipairs(plan.files) do
    obsolete_names[file.name] = nil
  end
  for _, name in ipairs(tables.list_keys(obsolete_names)) do
    changes[#changes + 1] = remove_obsolete_file(plan.root, name, written_entries)
  end
  for _, file in ipairs(plan.files) do
    changes[#changes + 1] = refresh_file(plan, file, written_entries)
  end
  replace_file(plan.root, layout.MANIFEST, { content = plan.header .. manifest })
  return changes
end

---@param plan panto.DirectoryPlan
---@return panto.TreeChange[]? changes
---@return string? err
function M.sync_directory(plan)
  local manifest = table.concat(tables.map(plan.files, function(file)
    return format_entry(bytes.compute_sha256(file.content), file.name)
  end))
  local apply_plan = uv.fs_lstat(plan.root) and update_directory or create_directory
  return catch_failure(apply_plan, plan, manifest)
end

--- Writes one file that no manifest lists. Unlike `fs.write`, it uses a fixed temporary name, so the next call removes
--- the temporary file of a killed run.
---@param path string
---@param file panto.FileContent
---@return true? ok
---@return string? err
function M.write_file(path, file)
  return catch_failure(replace_file, paths.dirname(path), paths.basename(path), file)
end

return M
