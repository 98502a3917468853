--- Reports the version, and checks the data directory.
local host = require "panto.kernel.host"
local paths = require "std.system.path"
local staging = require "std.services.staging"
local uv = require "luv"

--- Returns whether `path`, or else its nearest existing ancestor, is a writable directory.
---@param path string
---@return boolean
local function is_writable_directory(path)
  while not uv.fs_lstat(path) do
    path = paths.dirname(path)
  end
  local stat = uv.fs_stat(path)
  return stat ~= nil and stat.type == "directory" and uv.fs_access(path, "w") == true
end

---@type panto.DoctorCheck
return {
  name = "installation",
  run = function(_, report_finding)
    report_finding("ok", ("panto %s, %s, libuv %s"):format(host.version, _VERSION, uv.version_string()))
    local staging_paths = staging.get_paths()
    local display_path = paths.display(staging_paths.data)
    if not is_writable_directory(staging_paths.data) then
      local template = "%s cannot be written, so no session is saved; set XDG_DATA_HOME to a writable directory"
      report_finding("warn", template:format(display_path))
    elseif staging.is_current("agent", staging_paths) and staging.is_current("root", staging_paths) then
      report_finding("ok", display_path .. " is up to date")
    else
      report_finding("ok", display_path .. " is set up when it is needed, or now by `panto bootstrap`")
    end
  end,
}
