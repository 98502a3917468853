-- A seeded model test. The agent changes `agent/` and the first lines of `shared`; the user and a second panto change
-- `user/`, `second/` and the last lines of `shared`. Their changes are also made in a reference directory, which the
-- project must equal after /undo.
local async = require "std.system.async"
local fs = require "std.system.fs"
local test_homes = require "support.test_home"
local agent_fixture = require "support.agent_fixture"
local text = require "std.util.text"
local undo = require "support.undo"
local uv = require "luv"

local SEED <const> = math.tointeger(tonumber(os.getenv "PANTO_FUZZ_SEED" or "1"))
local ROUND_COUNT <const> = math.ceil(12 * tonumber(os.getenv "PANTO_FUZZ_SCALE" or "1"))
local STEP_COUNT <const> = 5
local MAX_KILL_DELAY_MS <const> = 25

local function pick_item(list)
  return list[math.random(#list)]
end

-- Returns a script that replaces a random path below `directory` with a file, a directory, a symlink or nothing.
local function generate_mutation(directory)
  local parent = directory .. pick_item { "", "", "/a", "/a.b" }
  local path = parent .. "/" .. pick_item { "a", "a.b", "a-" }
  local operation = pick_item {
    "echo " .. math.random(3) .. " > PATH",
    "echo x > PATH; chmod 700 PATH",
    "mkdir PATH; echo y > PATH/a",
    "ln -s missing PATH",
    "true",
  }
  local script = "[ -d PARENT ] || { rm -f PARENT; mkdir PARENT; }; rm -rf PATH; " .. operation
  return (script:gsub("%u+", { PARENT = parent, PATH = path }))
end

-- All random choices are made here, so that timing cannot change them.
local function generate_round()
  local round = { steps = {}, final_user_script = generate_mutation "user" }
  for index = 1, STEP_COUNT do
    round.steps[index] = {
      kind = pick_item { "write", "edit", "shell", "shell", "concurrent" },
      agent_script = generate_mutation "agent",
      user_script = ("%s; sed -i 's/^line %d$/user/' shared"):format(generate_mutation "user", 20 + index),
      second_script = generate_mutation "second",
    }
  end
  if math.random(3) > 1 then
    round.kill_step = math.random(STEP_COUNT)
    round.kill_delay_ms = math.random(0, MAX_KILL_DELAY_MS)
  end
  return round
end

local Simulation = {}
Simulation.__index = Simulation

function Simulation:run_as_user(script)
  self.fixture:run_shell(script)
  self.fixture:run_shell(script, self.reference)
end

-- Runs a second panto while the command of `step` is blocked on `marker`.
function Simulation:run_second_panto(step, marker)
  local test_home = self.fixture.test_home
  test_homes.wait_until(function()
    return test_home:read(marker) or self.has_exited
  end, "the command to block")
  local result = test_home:run { "-p", "--no-session", "second: " .. step.second_script }
  assert(result.code == 0, result.stderr)
  self.fixture:run_shell(step.second_script, self.reference)
  os.remove(marker)
end

function Simulation:create_call(step, index)
  if step.kind == "write" then
    return { "write", path = ("agent/new%d/file"):format(index), content = "agent" }
  elseif step.kind == "edit" then
    return { "edit", path = "shared", old_text = ("line 1%d\n"):format(index), new_text = "agent\n" }
  end
  -- The lock and the stop file let the test wait for a command that outlives a killed panto.
  local quoted_directory = text.shell_quote(self.signal_directory)
  local guarded_script = ("[ -e %s/stop ] || { %s; }"):format(quoted_directory, step.agent_script)
  local command = ("flock %s/lock sh -c %s"):format(quoted_directory, text.shell_quote(guarded_script))
  if step.kind == "concurrent" then
    local marker = ("%s/blocked%d"):format(self.signal_directory, index)
    command = undo.append_blocking(command, marker)
    table.insert(self.tasks, async.spawn(self.run_second_panto, self, step, marker))
  end
  return { "shell", command = command }
end

function Simulation:create_reply(request)
  local second_script = request.prompt:match "^second: (.*)"
  if second_script then
    return request.results[1] and "done" or agent_fixture.create_call_reply { "shell", command = second_script }
  end
  local index = #request.results + 1
  local step = self.round.steps[index]
  local _ <close> = self.user_mutex:lock()
  if not step or self.has_exited then
    return "done"
  end
  self:run_as_user(step.user_script)
  if index == self.round.kill_step then
    async.after(self.round.kill_delay_ms, function()
      if not self.has_exited then
        uv.kill(self.process.pid, "sigkill")
      end
    end)
  end
  return agent_fixture.create_call_reply(self:create_call(step, index))
end

function Simulation:run_turn()
  local process <close> = self.fixture.test_home:start { "-p", "work" }
  self.process = process
  process:wait()
  self.has_exited = true
  local _ <close> = self.user_mutex:lock()
  self.fixture:run_shell("touch stop; flock lock true", self.signal_directory)
  for _, task in ipairs(self.tasks) do
    task:await()
  end
end

-- Returns `/undo`, selecting the agent's paths among those of unknown origin.
local function build_undo_command(preview)
  local numbers = {}
  for number, path in preview:gmatch "(%d+)  %a+ +(%S+)  %(unknown origin%)" do
    if path:find "^agent/" or path == "shared" then
      table.insert(numbers, number)
    end
  end
  return numbers[1] and ("/undo with %s yes"):format(table.concat(numbers, " ")) or "/undo yes"
end

describe("/undo, with other writers and kills at random points,", function()
  for round_number = 1, ROUND_COUNT do
    it(("leaves exactly the others' changes (seed %d, round %d)"):format(SEED, round_number), function()
      math.randomseed(SEED, round_number)
      local simulation = setmetatable({ round = generate_round(), tasks = {}, user_mutex = async.mutex() }, Simulation)
      local fixture <close> = undo.new {
        otherwise = function(request)
          return simulation:create_reply(request)
        end,
      }
      simulation.fixture = fixture
      simulation.reference = fixture.test_home.root .. "/reference"
      simulation.signal_directory = fixture.test_home.root .. "/tmp"
      assert(fs.mkdir(simulation.reference))
      simulation:run_as_user "chmod 755 .; mkdir agent user second; seq -f 'line %g' 10 30 > shared"
      for _ = 1, 4 do
        simulation:run_as_user(generate_mutation "agent")
      end

      simulation:run_turn()
      for _, request in ipairs(fixture.server.requests) do
        for _, call_result in ipairs(request.results) do
          assert(not call_result.is_error, call_result.text)
        end
      end
      simulation:run_as_user(simulation.round.final_user_script)
      local tree_before_undo = fixture:describe_tree()
      local result = fixture:send_prompt(build_undo_command(fixture:expect_failure "/undo"))
      assert.equal(fixture:describe_tree(simulation.reference), fixture:describe_tree(), result.stdout .. result.stderr)
      assert(result.code == 0 or simulation.round.kill_step, result.stderr)
      fixture:expect_success "/redo yes"
      assert.equal(tree_before_undo, fixture:describe_tree())
    end)
  end
end)
