-- A fixture for the specs of `std.undo`. Its prompts run headless, all in one session. Hold it in a `<close>` variable.
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

M.GIT_COMMIT = "git -c user.name=test -c user.email=test@example.invalid commit -q"

-- Returns `command`, followed by a script that creates the file `marker` and blocks until it is removed.
function M.append_blocking(command, marker)
  local quoted_marker = text.shell_quote(marker)
  return ("%s; touch %s; while [ -e %s ]; do sleep 0.01; done"):format(command, quoted_marker, quoted_marker)
end

local Fixture = {}
Fixture.__index = Fixture

function Fixture:__close()
  self.fixture:__close()
end

-- Runs a shell script as the user, and returns its stdout.
function Fixture:run_shell(script, cwd)
  local result = self.test_home:run_program { "sh", "-ec", script, cwd = cwd }
  assert(result.code == 0, result.stderr)
  return result.stdout
end

-- Lists every path with its type, mode, symlink target and content hash.
function Fixture:describe_tree(directory)
  return self:run_shell(
    "find . ! -name '.panto-*.tmp' -printf '%p %y %m %l\\n' | sort; "
      .. "find . ! -name '.panto-*.tmp' -type f -exec sha1sum {} + | sort",
    directory
  )
end

-- Returns the arguments that send `prompt` to the fixture's session, which is the first one saved.
function Fixture:build_command(prompt, cwd)
  local session_file = self.fixture:list_session_files()[1]
  self.session_id = self.session_id or session_file and session_file:match "(%x+)%.jsonl$"
  if self.session_id then
    return { "--resume", self.session_id, "-p", prompt, cwd = cwd }
  end
  return { "-p", prompt, cwd = cwd }
end

function Fixture:send_prompt(prompt, cwd)
  return self.test_home:run(self:build_command(prompt, cwd))
end

-- Returns stdout and stderr. Raises unless the exit status is 0.
function Fixture:expect_success(prompt, cwd)
  local result = self:send_prompt(prompt, cwd)
  assert(result.code == 0, result.stderr)
  return result.stdout, result.stderr
end

-- Returns stderr. Raises unless the exit status is 1.
function Fixture:expect_failure(prompt, cwd)
  local result = self:send_prompt(prompt, cwd)
  assert(result.code == 1, ("expected exit status 1, got %d: %s"):format(result.code, result.stdout))
  return result.stderr
end

-- Runs a turn whose only call is `call`, a shell command or a table for `agent_fixture.create_call_reply`. Returns stderr.
function Fixture:run_turn(call, prompt, cwd)
  self.server:add_replies(
    agent_fixture.create_call_reply(type(call) == "string" and { "shell", command = call } or call),
    "done"
  )
  return (select(2, self:expect_success(prompt or "work", cwd)))
end

-- Starts a turn that runs `command` and then blocks inside that call. Returns once it is blocked, with the process and
-- a function that unblocks it.
function Fixture:start_blocked_turn(command)
  local marker = ("%s/tmp/blocked-%d"):format(self.test_home.root, uv.hrtime())
  self.server:add_replies(agent_fixture.create_call_reply { "shell", command = M.append_blocking(command, marker) })
  local process = self.test_home:start(self:build_command "work")
  test_homes.wait_until(function()
    return self.test_home:read(marker)
  end, "the command to block")
  self:build_command "" -- records the session id before another process saves a session
  return process, function()
    assert(os.remove(marker))
  end
end

function Fixture:get_store_path()
  return self:run_shell('ls -d "$PWD"/????????????????/', self.test_home.data .. "/snapshots"):match "^(.-)/\n"
end

-- Returns the content of every object in the store.
function Fixture:dump_store()
  return self:run_shell("git --git-dir=. cat-file --batch-all-objects --batch", self:get_store_path())
end

function M.new(script)
  local fixture = agent_fixture.new(script)
  return setmetatable({ fixture = fixture, test_home = fixture.test_home, server = fixture.server }, Fixture)
end

return M
