local calls = require "support.tool_calls"
local confinement = require "support.confinement"
local fs = require "std.system.fs"
local model_server = require "support.model_server"
local process = require "std.system.process"
local test_homes = require "support.test_home"
local text = require "std.util.text"

local create_shell_call = calls.create_shell_call
local abi = require("panto.kernel.landlock").abi

-- Has `tmux` use a socket in the test_home's temporary directory, where a real server's would be too.
local function format_tmux_command(test_home, arguments)
  return ("tmux -f /dev/null -S %s %s"):format(text.shell_quote(test_home.env.TMPDIR .. "/s"), arguments)
end

local function defer_server_stop(test_home)
  return require("std.system.async").defer(function()
    test_home:run_program { "sh", "-c", format_tmux_command(test_home, "kill-server") }
  end)
end

describe("a confined command", function()
  local it_with_signals = abi >= 6 and it or pending
  local it_with_sockets = abi >= 9 and process.which "tmux" and it or pending

  it_with_signals("cannot signal panto or a program that no command started", function()
    local test_home <close> = confinement.create_test_home()
    local unrelated_process <close> = assert(process.spawn { "sleep", "600" })
    local results = calls.run_steps(
      test_home,
      { create_shell_call("kill " .. unrelated_process.pid), create_shell_call "kill -0 $PPID" }
    )
    for index = 1, 2 do
      assert.matches("Operation not permitted.*cannot signal.*unconfined = true", results[index].output)
    end
    assert.is_nil(unrelated_process.code)
  end)

  it_with_signals("cannot kill or stop panto through its threads or the launcher", function()
    local test_home <close> = confinement.create_test_home()
    -- Only what descends from the panto under test, which is the command's parent.
    local function create_signal_call(name)
      return create_shell_call(([[
        for id in $(ls /proc/$PPID/task) $(grep -ls "^PPid:.$PPID$" /proc/[0-9]*/status | cut -d/ -f3); do
          [ $id = $$ ] || { label=$(cat /proc/$id/comm); kill -%s $id 2>/dev/null && echo $label; }
        done; true]]):format(name))
    end
    local results = calls.run_steps(test_home, {
      create_signal_call "STOP",
      create_signal_call "KILL",
      create_signal_call "KILL",
      create_shell_call "kill -0 $PPID",
    })
    for index = 1, 3 do
      assert.equal("launcher\n", results[index].output)
    end
    assert.matches("Operation not permitted", results[4].output)
  end)

  it_with_signals("leaves no launcher process or zombie after exit", function()
    local test_home <close> = confinement.create_test_home()
    local results =
      calls.run_steps(test_home, { create_shell_call 'grep -ls "^[0-9]* (launcher) . $PPID " /proc/[0-9]*/stat; true' })
    assert.is_nil(fs.kind(assert(results[1].output:match "^/proc/%d+")))
  end)

  it_with_signals("can change its own resource limits, and only read those of panto", function()
    local test_home <close> = confinement.create_test_home()
    local results = calls.run_steps(test_home, {
      create_shell_call "prlimit --pid $PPID --nofile=200",
      create_shell_call "prlimit --pid $PPID --nofile && ulimit -n 200 && prlimit --nofile=100 sh -c 'ulimit -n'",
    })
    assert.matches("Operation not permitted", results[1].output)
    assert.matches("NOFILE.*\n100\n$", results[2].output)
  end)

  for _, user in ipairs(confinement.USERS) do
    local it_as_user = confinement.can_run_as(user) and abi >= 6 and it or pending
    it_as_user(("of %s cannot inspect panto or the launcher through /proc"):format(user), function()
      local test_home <close> = confinement.create_test_home()
      local inspection_call = create_shell_call [[
        launcher=$(grep -ls "^[0-9]* (launcher) . $PPID " /proc/[0-9]*/stat)
        for directory in /proc/$PPID /proc/$PPID/task/* ${launcher:?}; do
          directory=${directory%/stat}
          for name in environ mem maps auxv; do (: < $directory/$name) 2>/dev/null && echo opened $directory/$name; done
          readlink $directory/fd/1 $directory/root $directory/cwd
        done; echo end]]
      assert.equal(
        "end\n",
        calls.run_steps(test_home, { inspection_call }, { wrap = confinement.create_user_wrapper(user, test_home) })[1].output
      )
    end)

    local it_with_core_dumps = fs.read "/proc/sys/kernel/core_pattern" == "core\n" and it_as_user or pending
    it_with_core_dumps(("of %s can dump core while panto cannot"):format(user), function()
      local test_home <close> = confinement.create_test_home()
      local own = create_shell_call "mkdir own; cd own; ulimit -c $(ulimit -Hc); sh -c 'kill -ABRT $$'; ls"
      local server <close> = model_server.start {
        { calls = { own } },
        { calls = { create_shell_call "touch ready; while [ -e ready ]; do sleep 0.05; done" } },
      }
      test_home:configure(server:format_config())
      local command = { "sh", "-c", 'ulimit -c $(ulimit -Hc); exec "$0" -p go', test_homes.binary }
      local wrap = confinement.create_user_wrapper(user, test_home)
      local panto <close> = assert(process.spawn(test_home:build_spawn_options(wrap and wrap(command) or command)))
      test_homes.wait_until(function()
        return test_home:read "ready"
      end)
      panto:kill "sigabrt"
      assert.equal(134, panto:wait())
      assert.same({ "own", "ready" }, (fs.list(test_home.project)))
      assert.matches("^core", fs.list(test_home:get_path "own")[1])
    end)

    local it_with_terminals = confinement.can_run_as(user) and process.which "script" and it or pending
    it_with_terminals(("of %s can open only the pseudo-terminals that it created"):format(user), function()
      local test_home <close> = confinement.create_test_home()
      local wrap = confinement.create_user_wrapper(user, test_home)
      local terminal_owner <close> = assert(process.spawn {
        "script",
        "-qc",
        "chmod 666 $(tty); tty; exec sleep 600",
        "/dev/null",
        stdin = "pipe",
        stdout = "pipe",
      })
      local other = text.trim(assert(terminal_owner.stdout:read_line()))
      local results = calls.run_steps(test_home, {
        create_shell_call(": > " .. other),
        create_shell_call(": < " .. other),
        create_shell_call "script -qec 'echo own > $(tty)' /dev/null",
      }, { wrap = wrap })
      assert(results[1].is_error and results[2].is_error, "the other terminal was opened")
      assert.equal("own\n", results[3].output)
    end)
  end

  it_with_signals("can stop a background command after the sandbox is rebuilt", function()
    local test_home <close> = confinement.create_test_home()
    local results = calls.run_steps(test_home, {
      create_shell_call("exec sleep 600", { background = true }),
      function(request)
        test_home:write(test_home.home .. "/.aws/credentials", "")
        return create_shell_call(request.results[1].text:match "kill %-%- %-%d+")
      end,
    })
    assert(not results[2].is_error, results[2].output)
    test_homes.wait_until(function()
      return require("support.agent_fixture").has_ended(tonumber(results[1].output:match "%d+"))
    end)
  end)

  it_with_sockets("reaches another program's socket in the temporary directory only by a grant of it", function()
    local test_home <close> = confinement.create_test_home()
    local _ <close> = defer_server_stop(test_home)
    assert.equal(
      0,
      test_home:run_program({ "sh", "-c", format_tmux_command(test_home, "new -d -s outside 'sleep 600'") }).code
    )
    local steps = { create_shell_call(format_tmux_command(test_home, "ls")) }
    assert.matches("Permission denied.*unconfined = true", calls.run_steps(test_home, steps)[1].output)
    assert.matches("^outside", calls.run_steps(test_home, steps, { "--grant", "fs:write:${tmp}/s" })[1].output)
  end)

  local it_with_mounts = confinement.is_available and confinement.has_namespaces() and it or pending
  it_with_mounts("cannot see well-known sockets if Landlock is too old to deny them", function()
    local test_home <close> = confinement.create_test_home()
    local socket, listener = test_home.env.TMPDIR .. "/agent", assert(require("luv").new_pipe())
    assert(listener:bind(socket))
    local old_kernel = test_home:write("old.lua", 'require("panto.kernel.landlock").abi = 4 return {}')
    local function is_socket_visible(...)
      local options = { env = { SSH_AUTH_SOCK = socket }, "-e", old_kernel, ... }
      return not calls.run_steps(test_home, { create_shell_call 'test -S "$SSH_AUTH_SOCK"' }, options)[1].is_error
    end
    local seen = { is_socket_visible(), is_socket_visible("--grant", "fs:write:${tmp}/agent") }
    listener:close()
    assert.same({ false, true }, seen)
  end)

  it_with_sockets("reaches the socket of an earlier command, unless it has fewer rights", function()
    local test_home <close> = confinement.create_test_home()
    local _ <close> = defer_server_stop(test_home)
    local list = create_shell_call(format_tmux_command(test_home, "ls"))
    local seen_when_read_only
    local results = calls.run_steps(test_home, {
      create_shell_call(format_tmux_command(test_home, "new -d -s inside 'sleep 600'")),
      list,
      { name = "task", input = { prompt = "look", profile = "explore" } },
      list,
      function(request)
        seen_when_read_only = request.results[1].text
        return create_shell_call "true"
      end,
    })
    assert.matches("^inside", results[2].output)
    assert.matches("Permission denied", seen_when_read_only)
  end)
end)
