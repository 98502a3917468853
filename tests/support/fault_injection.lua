-- Injects faults: a kill at a random time, a full disk, and a login whose token must be refreshed.
local json = require "std.json"
local oauth_server = require "support.oauth_server"
local proc = require "std.system.process"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

local SEED <const> = math.tointeger(tonumber(os.getenv "PANTO_FUZZ_SEED" or "1"))
local SCALE <const> = tonumber(os.getenv "PANTO_FUZZ_SCALE" or "1")
local KILLED <const> = 128 + 9

-- Calls `round(run)` until `count` runs have been killed. `run(test_home, command)` starts panto and sends it SIGKILL after
-- a random fraction of the duration of the last complete run; the first run is not killed. Each kill falls in a
-- different interval of that duration.
function M.kill_at_random(count, round)
  count = math.ceil(count * SCALE)
  local kill_count = 0
  local attempt = 0
  local duration_ms
  local function run_until_killed(test_home, command)
    attempt = attempt + 1
    math.randomseed(SEED, attempt)
    local started = uv.hrtime()
    local process <close> = test_home:start(command)
    local delay_ms = duration_ms and math.floor(duration_ms * (kill_count + math.random()) / count)
    if not process:wait(delay_ms) then
      uv.kill(process.pid, "sigkill")
    end
    local code = process:wait()
    if code == KILLED and delay_ms then
      kill_count = kill_count + 1
    else
      assert(code == 0, code ~= 0 and process.stderr:read())
      duration_ms = (uv.hrtime() - started) / 1e6
    end
  end
  while kill_count < count do
    assert(attempt < count * 20, "too few runs lasted until their kill")
    round(run_until_killed)
  end
end

-- Runs panto, and raises unless it succeeds with nothing on stderr.
function M.run_quietly(test_home, command)
  local run = test_home:run(command)
  assert(run.code == 0 and run.stderr == "", ("exit status %d: %s%s"):format(run.code, run.stdout, run.stderr))
  return run.stdout
end

-- Runs a line of sh in the project, and raises unless it succeeds.
function M.run_shell(test_home, line)
  local run = test_home:run_program { "sh", "-ec", line }
  assert(run.code == 0, run.stderr)
  return run.stdout
end

-- Makes the fixture's provider use a login whose token has expired. Each refresh token works until its successor is used.
function M.configure_expired_login(fixture)
  local newest_used = 0
  local login = { file = fixture.test_home.data .. "/auth/login.json" }
  login.server = oauth_server.start {
    ["/token"] = {
      function(request)
        local serial = tonumber(request.fields.refresh_token:match "%d+$")
        if serial < newest_used then
          return { 400, { error = "invalid_grant" } }
        end
        newest_used = serial
        return {
          access_token = "access-token-" .. serial + 1,
          refresh_token = "refresh-token-" .. serial + 1,
          expires_in = 3600,
        }
      end,
    },
  }
  function login.read_tokens()
    return assert(json.decode(fixture.test_home:read(login.file)))
  end
  function login.expire_tokens(tokens, seconds_left)
    fixture.test_home:write(
      login.file,
      json.encode(tables.merge(tokens, { expires_at = os.time() + (seconds_left or -1) }))
    )
  end
  login.expire_tokens { version = 1, access_token = "access-token-1", refresh_token = "refresh-token-1" }
  fixture.test_home:configure(
    login.server.format_profile() .. fixture.server:format_config("openai_chat"):gsub('auth = "mock"', 'auth = "login"')
  )
  return setmetatable(login, { __close = login.server.close })
end

local MOUNT <const> =
  'cp -a "$0" "$0.copy" && mount -t tmpfs -o size=12m tmpfs "$0" && cp -a "$0.copy/." "$0" && echo && exec cat'

-- Returns whether `mount_small_disk` works on this machine.
function M.can_mount()
  local test_home <close> = test_homes.new()
  local result =
    proc.run { "unshare", "-Urm", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && command -v nsenter', test_home.home }
  return result ~= nil and result.code == 0
end

-- Moves the test home onto a tiny tmpfs that only its commands see, from now on; `test_home:read` and `test_home:write` do not.
function M.mount_small_disk(test_home)
  local namespace_process =
    assert(proc.spawn { "unshare", "-Urm", "sh", "-c", MOUNT, test_home.home, stdin = "pipe", stdout = "pipe" })
  assert(namespace_process.stdout:read_line(), "the tmpfs was not mounted")
  local build_spawn_options = test_home.build_spawn_options
  function test_home.build_spawn_options(_, command)
    local enter =
      { "nsenter", "-t", tostring(namespace_process.pid), "-U", "-m", "--preserve-credentials", "env", "-C" }
    table.insert(enter, command.cwd or test_home.project)
    return build_spawn_options(test_home, tables.merge(command, tables.extend(enter, command)))
  end
  local disk = {}
  -- Leaves `spare_kib` free, or nothing.
  function disk.fill_space(spare_kib)
    M.run_shell(
      test_home,
      ('cat /dev/zero >> "$HOME/filler" || truncate -s -%dK "$HOME/filler"'):format(spare_kib or 0)
    )
  end
  function disk.free_space()
    M.run_shell(test_home, 'rm "$HOME/filler"')
  end
  return setmetatable(disk, {
    __close = function()
      namespace_process.stdin:close()
      namespace_process:wait()
    end,
  })
end

return M
