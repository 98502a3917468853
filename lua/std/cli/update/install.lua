--- Replaces the installed binary with that of a release. Each function exits the command on an error.
local archive = require "std.services.packages.archive"
local async = require "std.system.async"
local console = require "std.cli.console"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local process = require "std.system.process"
local releases = require "std.cli.update.release"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local VERIFY_TIMEOUT_MS <const> = 30000

--- Extracts the archive, and returns its top-level directory, which has the layout of an installation prefix.
---@async
---@param archive_data string
---@param work_directory string
---@return string
local function extract_release(archive_data, work_directory)
  local archive_path = work_directory .. "/release.tar.gz"
  local output_directory = work_directory .. "/release"
  console.check_result(fs.write(archive_path, archive_data))
  console.check_result(archive.extract_archive(archive_path, output_directory))
  local names = fs.list(output_directory) or {}
  local stat = #names == 1 and uv.fs_lstat(("%s/%s/bin/panto"):format(output_directory, names[1]))
  console.check_result(
    stat and stat.type == "file",
    "the release's archive is not one directory that contains bin/panto"
  )
  return output_directory .. "/" .. names[1]
end

--- Checks that the binary runs and reports `expected_version`.
---@async
---@param binary_path string
---@param expected_version string
local function verify_binary(binary_path, expected_version)
  local result, err =
    process.run { binary_path, "--version", env = { PANTO_DEV = false }, timeout_ms = VERIFY_TIMEOUT_MS }
  if not result or result.code ~= 0 then
    local cause = result and ("status %d %s"):format(result.code, text.summary(result.stderr, 300)) or err
    console.exit_command(console.FAILED, "the new binary does not run on this machine: " .. text.trim(cause or ""))
  elseif result.stdout ~= ("panto %s\n"):format(expected_version) then
    local template = "the manifest lists version %s, but its binary reports %q"
    console.exit_command(console.FAILED, template:format(expected_version, text.summary(result.stdout, 80)))
  end
end

--- Updates the man page, completions and licenses that were installed with the old binary. Adds no new file.
---@param source_path string
---@param target_path string
local function update_existing_files(source_path, target_path)
  local kind = fs.kind(target_path)
  if kind == "directory" then
    for _, name in ipairs(fs.list(source_path) or {}) do
      update_existing_files(source_path .. "/" .. name, target_path .. "/" .. name)
    end
    return
  end
  local content = kind == "file" and fs.read(source_path)
  if content then
    local ok, err = fs.write(target_path, content)
    if not ok then
      console.print_warning(err .. "; the file of the old release remains")
    end
  end
end

--- Creates an empty directory beside the binary, because a rename cannot cross file systems. Its name is fixed, so
--- that the files of a killed update are removed.
---@param binary_path string
---@return string
local function create_work_directory(binary_path)
  local binary_directory = paths.dirname(binary_path)
  local work_directory = ("%s/.%s-update"):format(binary_directory, paths.basename(binary_path))
  fs.remove(work_directory)
  local ok, mkdir_error = uv.fs_mkdir(work_directory, fs.PRIVATE_DIRECTORY)
  if not ok then
    local _, cause = fs.translate_error(binary_directory, mkdir_error)
    console.exit_command(console.FAILED, cause .. "; run `panto update` as a user who may write there")
  end
  return work_directory
end

--- Installs `release` at `binary_path`. The old binary is unchanged until a final rename.
---@async
---@param release panto.Release
---@param binary_path string
---@param report_progress fun(status: string?)
function M.install_release(release, binary_path, report_progress)
  local old_binary <close> = console.check_result(fs.open(binary_path))
  console.check_result(old_binary:try_lock(), "another `panto update` is updating " .. binary_path)
  local work_directory = create_work_directory(binary_path)
  local _ <close> = async.defer(function()
    fs.remove(work_directory)
  end)

  local archive_data = console.check_result(releases.download_archive(release, report_progress))
  report_progress "verifying the new binary"
  local release_prefix = extract_release(archive_data, work_directory)
  local new_binary <close> = console.check_result(fs.open(release_prefix .. "/bin/panto"))
  uv.fs_fchown(new_binary.fd, old_binary.stat.uid, old_binary.stat.gid)
  console.check_result(uv.fs_fchmod(new_binary.fd, old_binary.stat.mode))
  verify_binary(new_binary.path, release.version)
  console.check_result(uv.fs_fsync(new_binary.fd))
  console.check_result(fs.rename(new_binary.path, binary_path))
  report_progress()
  update_existing_files(release_prefix .. "/share", paths.dirname(paths.dirname(binary_path)) .. "/share")
end

return M
