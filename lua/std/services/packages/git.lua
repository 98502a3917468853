--- Extensions installed from git: a clone under `dist/`, and a symlink to it in the user layer.
local async = require "std.system.async"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local git = require "panto.kernel.git"
local jobs = require "std.system.async.thread_jobs"
local limits = require "std.services.packages.limits"
local paths = require "std.system.path"
local semver = require "panto.kernel.semver"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

--- The file that identifies each kind of install, and the directory of the user layer that contains its symlink. The
--- first match is used. The symlink's location keeps a plugin sandboxed, so an update that removes the marker fails.
local INSTALL_KINDS <const> = {
  { marker = "plugin.toml", directory = "plugins" },
  { marker = "init.lua", directory = "extensions" },
}

---@class panto.GitInstall
---@field name string
---@field clone_directory string
---@field symlink? string Nil if the user has removed it.
---@field marker_path? string Its `init.lua` or `plugin.toml`, relative to the clone.

--- Receives the path of a new version's `init.lua` or `plugin.toml`, and returns `nil, err` to reject the version.
---@alias panto.InstallValidator fun(marker_path: string): true?, string?

---@return string
local function get_dist_directory()
  return directories.get_data_directory() .. "/dist"
end

--- Returns the path that a clone has while it is being installed or removed.
---@return string
local function get_temporary_clone_path()
  return get_dist_directory() .. "/.draft"
end

---@param name string
---@return boolean
local function is_valid_name(name)
  return name:find "^[%w\128-\255][%w\128-\255._+-]*$" ~= nil
end

--- Returns the possible symlinks to the clone `name`, in order of preference.
---@param name string
---@return { symlink: string, target: string, marker_path: string }[]
local function list_layouts(name)
  local layouts = {}
  for _, prefix in ipairs { "", name .. "/" } do
    for _, kind in ipairs(INSTALL_KINDS) do
      table.insert(layouts, {
        symlink = ("%s/%s/%s"):format(directories.get_config_directory(), kind.directory, name),
        target = (("%s/%s/%s"):format(get_dist_directory(), name, prefix):gsub("/$", "")),
        marker_path = prefix .. kind.marker,
      })
    end
  end
  return layouts
end

--- Returns the newest `v<semver>` tag. With `commit`, only the tags of that commit are considered.
---@param state panto.kernel.GitState
---@param commit? string
---@return string?
local function find_newest_tag(state, commit)
  local newest_tag
  for _, tag in ipairs(tables.list_keys(state.tags)) do
    local is_version = tag:find "^v" and semver.parse(tag:sub(2))
    if is_version and (not commit or state.tags[tag] == commit) then
      if not newest_tag or semver.compare(tag:sub(2), newest_tag:sub(2)) > 0 then
        newest_tag = tag
      end
    end
  end
  return newest_tag
end

--- Unwinds to `run_with_lock`, which returns `message` as the error.
---@param message? string
local function abort_operation(message)
  error { abort_message = message }
end

--- Returns `value`, or aborts with `err` if it is nil.
---@generic T
---@param value T?
---@param err? string
---@return T
local function check_result(value, err)
  if value == nil then
    abort_operation(err)
  end
  return value
end

---@async
---@param job panto.kernel.Job
---@return any
local function await_job(job)
  return check_result(jobs.await_result(job))
end

--- A small download can expand to any size, because git stores a repeated file or directory only once.
---@async
---@param clone_directory string
---@param commit string
local function check_size_limits(clone_directory, commit)
  local size = await_job(git.measure_tree(clone_directory, commit, limits.entries))
  if size.entries > limits.entries then
    abort_operation(("it has more than the limit of %d files and directories"):format(limits.entries))
  elseif size.bytes > limits.bytes then
    abort_operation("its files are larger than the limit of " .. text.format_byte_size(limits.bytes))
  elseif size.depth > limits.depth then
    abort_operation(("it is deeper than the limit of %d directories"):format(limits.depth))
  end
end

--- Calls `operation(...)` while holding the lock of `dist/`.
---@async
---@param description string Completes "could not ..." in the error.
---@param operation async fun(...): string
---@return string? summary
---@return string? err
local function run_with_lock(description, operation, ...)
  local ok, result = pcall(function(...)
    directories.create_data_directory()
    local _ <close> = check_result(fs.lock(directories.get_data_directory() .. "/.dist.lock"))
    return operation(...)
  end, ...)
  if ok then
    return result
  elseif type(result) == "table" and result.abort_message then
    return nil, ("could not %s: %s"):format(description, result.abort_message)
  end
  error(result, 0)
end

---@param name string
---@return panto.GitInstall?
local function find_install(name)
  local clone_directory = get_dist_directory() .. "/" .. name
  if not (is_valid_name(name) and fs.kind(clone_directory .. "/.git")) then
    return nil
  end
  local install = { name = name, clone_directory = clone_directory }
  for _, layout in ipairs(list_layouts(name)) do
    if uv.fs_readlink(layout.symlink) == layout.target then
      install.symlink = layout.symlink
      install.marker_path = layout.marker_path
      break
    end
  end
  return install
end

---@return panto.GitInstall[]
function M.list_installs()
  return tables.map(fs.list(get_dist_directory()) or {}, find_install)
end

---@async
---@param url string
---@param name string
---@param validate panto.InstallValidator
---@return string summary
local function clone_and_link(url, name, validate)
  local existing = find_install(name)
  if existing and existing.symlink then
    abort_operation(("it is installed already; `panto extension update %s` updates it"):format(name))
  elseif existing then
    abort_operation(("it is installed already; run `panto extension remove %s` first"):format(name))
  end
  local temporary_clone = get_temporary_clone_path()
  check_result(fs.remove(temporary_clone))
  check_result(fs.mkdir(get_dist_directory()))
  local _ <close> = async.defer(function()
    fs.remove(temporary_clone)
  end)
  await_job(git.clone(url, temporary_clone, limits.download))
  local state = await_job(git.read_state(temporary_clone))
  local tag = find_newest_tag(state)
  local commit = check_result(state.tags[tag] or state.head, "the repository's default branch has no commits")
  check_size_limits(temporary_clone, commit)
  await_job(git.checkout(temporary_clone, commit, tag ~= nil or not state.branch))

  local layout = tables.filter(list_layouts(name), function(candidate)
    return fs.kind(temporary_clone .. "/" .. candidate.marker_path) == "file"
  end)[1]
  check_result(layout, ("%s has neither init.lua nor %s/init.lua"):format(tag or "the repository", name))
  check_result(validate(temporary_clone .. "/" .. layout.marker_path))
  if uv.fs_readlink(layout.symlink) == layout.target then
    uv.fs_unlink(layout.symlink)
  elseif uv.fs_lstat(layout.symlink) then
    abort_operation(layout.symlink .. " already exists; move or remove it")
  end
  -- A dangling symlink loads nothing and is replaced above, so this order is safe if the process is killed.
  check_result(fs.mkdir(paths.dirname(layout.symlink)))
  check_result(uv.fs_symlink(layout.target, layout.symlink))
  local ok, err = fs.rename(temporary_clone, get_dist_directory() .. "/" .. name)
  if not ok then
    uv.fs_unlink(layout.symlink)
    abort_operation(err)
  end
  local version = tag or ("(%s at %.7s)"):format(state.branch or "detached", state.head)
  return ("Installed %s %s"):format(name, version)
end

--- Returns the error for a local `path` that is not a git repository.
---@param path string
---@param name string
---@return string
local function format_path_error(path, name)
  local kind = fs.kind(path)
  local cause = kind and "is not a git repository" or "does not exist"
  local rock_argument = kind == "file" and path or name
  local message = ("%s %s; pass a git URL, or rock:%s for a rock"):format(path, cause, rock_argument)
  if kind == "directory" then
    return message .. "; `panto -e DIRECTORY` loads a directory without installing it"
  end
  return message
end

--- Clones `url`, checks out its newest `v<semver>` tag if it has one, and creates its symlink.
---@async
---@param url string
---@param validate panto.InstallValidator
---@return string? summary A message for the user.
---@return string? err
function M.install_repository(url, validate)
  -- As in git, a URL with no colon before its first slash is a local path.
  if not url:find "^[^/]*:" then
    url = paths.resolve(url)
  end
  local name = paths.basename((url:gsub("/%.git/?$", ""))):gsub("^.*:", ""):gsub("%.git$", "")
  if not is_valid_name(name) then
    return nil, "the URL must end in a repository's name, made of letters, digits, dots, dashes and underscores"
  elseif url:find "^/" and not (fs.kind(url .. "/.git") or fs.kind(url .. "/HEAD")) then
    return nil, format_path_error(url, name)
  end
  return run_with_lock("install " .. name, clone_and_link, url, name, validate)
end

--- Returns the commit to fast-forward the current branch to, which is HEAD if the upstream has nothing newer.
---@async
---@param clone_directory string
---@param state panto.kernel.GitState
---@return string commit
local function find_fast_forward_commit(clone_directory, state)
  local head = assert(state.head)
  local upstream = check_result(state.upstream, ("its branch %s has no upstream branch"):format(state.branch))
  if upstream == head or await_job(git.is_descendant(clone_directory, head, upstream)) then
    return head
  elseif not await_job(git.is_descendant(clone_directory, upstream, head)) then
    local template = "its branch %s cannot be fast-forwarded; merge in %s, or reinstall it"
    abort_operation(template:format(state.branch, clone_directory))
  end
  return upstream
end

---@async
---@param install panto.GitInstall
---@param validate panto.InstallValidator
---@return string summary
local function fetch_and_check_out(install, validate)
  local directory = install.clone_directory
  local state = await_job(git.read_state(directory))
  check_result(state.head, directory .. " has no commit checked out")
  local current_tag = not state.branch and find_newest_tag(state, state.head)
  if not (state.branch or current_tag) then
    return ("Skipped %s: its checkout is detached at %.7s"):format(install.name, state.head)
  end
  await_job(git.fetch(directory, limits.download))
  state = await_job(git.read_state(directory))

  local commit, old_version, new_version
  if current_tag then
    old_version = current_tag
    new_version = find_newest_tag(state) or current_tag
    commit = new_version == current_tag and state.head or state.tags[new_version]
  else
    commit = find_fast_forward_commit(directory, state)
    old_version = state.head:sub(1, 7)
    new_version = commit:sub(1, 7)
  end
  if commit == state.head then
    return ("%s is up to date at %s"):format(install.name, new_version)
  elseif install.marker_path and not await_job(git.contains_path(directory, commit, install.marker_path)) then
    local template = "%s has no %s; to use that version, remove the extension and install it again"
    abort_operation(template:format(new_version, install.marker_path))
  end
  check_size_limits(directory, commit)
  local ok, err = jobs.await_result(git.checkout(directory, commit, not state.branch))
  check_result(ok, ("%s; commit or undo your edits in %s"):format(err, directory))
  if install.marker_path then
    ok, err = validate(directory .. "/" .. install.marker_path)
    if not ok then
      await_job(git.checkout(directory, state.head, not state.branch))
      abort_operation(err)
    end
  end
  return ("Updated %s from %s to %s"):format(install.name, old_version, new_version)
end

--- Moves a tagged checkout to a newer tag, fast-forwards a branch, and skips any other checkout.
---@async
---@param install panto.GitInstall
---@param validate panto.InstallValidator
---@return string? summary
---@return string? err
function M.update_install(install, validate)
  return run_with_lock("update " .. install.name, fetch_and_check_out, install, validate)
end

---@async
---@param install panto.GitInstall
---@return string? summary
---@return string? err
function M.remove_install(install)
  return run_with_lock("remove " .. install.name, function()
    local temporary_clone = get_temporary_clone_path()
    check_result(fs.remove(temporary_clone))
    check_result(fs.rename(install.clone_directory, temporary_clone))
    if install.symlink then
      check_result(fs.remove(install.symlink))
    end
    check_result(fs.remove(temporary_clone))
    return "Removed " .. install.name
  end)
end

return M
