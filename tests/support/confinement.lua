-- The environments that the sandbox is tested in: the project layout, the user, and the kernel features.
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local uv = require "luv"

local M = { is_available = require("panto.kernel.landlock").abi >= 4, is_root = uv.getuid() == 0 }

local ORDINARY_ID = "12345"

M.LAYOUTS = {
  ["an ordinary project"] = function() end,
  ["a project that is the home directory"] = function(test_home)
    test_home.project = test_home.home
  end,
  ["a home directory under the temporary directory"] = function(test_home)
    test_home.env.TMPDIR = test_home.root
  end,
}

M.USERS = M.is_root and { "root", "an ordinary user" } or { "this user" }

-- Returns a test home whose `ungranted_directory` no grant covers.
function M.create_test_home(layout)
  local test_home = test_homes.new()
  local other = test_homes.new()
  test_home.ungranted_directory = other.project
  M.LAYOUTS[layout or "an ordinary project"](test_home)
  return setmetatable(test_home, {
    __index = getmetatable(test_home),
    __close = function()
      test_home:close()
      other:close()
    end,
  })
end

function M.has_namespaces()
  local result = require("std.system.process").run { "unshare", "-Urm", "true" }
  return result ~= nil and result.code == 0
end

-- Returns the `wrap` option that runs panto as `user`. An ordinary user sees `test_home.shared_directory` at <root>/shared.
function M.create_user_wrapper(user, test_home)
  if user ~= "an ordinary user" then
    return nil
  end
  local script = [[
    root=$1 ungranted=$2 shared=$3 id=$4; shift 4
    chown -R $id:$id "$root" "${ungranted%/home/project}" || exit
    [ -z "$shared" ] || { mkdir -p "$root/shared" && mount --bind -o ro "$shared" "$root/shared"; } || exit
    exec setpriv --reuid $id --regid $id --clear-groups "$@"]]
  return function(command)
    local prefix = {
      "unshare",
      "-m",
      "sh",
      "-c",
      script,
      "sh",
      test_home.root,
      test_home.ungranted_directory,
      test_home.shared_directory or "",
      ORDINARY_ID,
    }
    return tables.extend(prefix, command)
  end
end

-- Returns whether `create_user_wrapper` can start panto as `user` on this system.
function M.can_run_as(user)
  local test_home <close> = M.create_test_home()
  local wrap = M.create_user_wrapper(user, test_home)
  return M.is_available
    and M.has_namespaces()
    and (not wrap or test_home:run_program(wrap { test_homes.binary, "--version" }).code == 0)
end

-- A `wrap` that runs panto in a user namespace of its own in which no mount namespace can be made.
function M.wrap_without_namespaces(command)
  local script = 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"'
  return tables.extend({ "unshare", "-Ur", "sh", "-c", script, "sh" }, command)
end

return M
