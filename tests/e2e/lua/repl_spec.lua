local async = require "std.system.async"
local test_homes = require "support.test_home"

describe("the REPL", function()
  local test_home

  before_each(function()
    test_home = test_homes.new()
  end)
  after_each(function()
    test_home:close()
  end)

  it("evaluates piped expressions, multi-line statements and errors", function()
    local input = "1 + 1, nil\nfor i = 1, 2 do\nprint(i)\nend\nerror('x', 0)\n)\n_PROMPT = '$ '\n=start\nif x then"
    local result = test_home:run { "lua", "-e", "start = 'set'", "-i", input = input }
    assert.equal("> 2\tnil\n> >> >> 1\n2\n> > > $ set\n$ >> \n$ \n", result.stdout:match "\n(.*)")
    assert.matches(
      "^x\nstack traceback:.*\nstdin:1: unexpected symbol near '%)'\nstdin:1: 'end' expected",
      result.stderr
    )
    assert.equal(0, result.code)
  end)

  it("supports line editing, history, typeahead and Ctrl+C in a terminal", function()
    local function run_tmux(...)
      return test_home:run_program({ "tmux", "-f", "/dev/null", "-S", test_home.root .. "/tmux", ... }).stdout
    end
    local function wait_for_screen(pattern)
      test_homes.wait_until(function()
        return run_tmux("capture-pane", "-p"):gsub("%s+$", ""):find(pattern)
      end, pattern)
    end
    local script = 'trap : INT; "$0" lua; echo "status $?"; read -r _'
    run_tmux("new-session", "-d", "-y", "60", "sh", "-c", script, test_homes.binary)
    local _ <close> = async.defer(function()
      run_tmux "kill-server"
    end)
    wait_for_screen "^Lua 5%.4.*\n>$"
    run_tmux("send-keys", "6 * 7", "Home", "1", "Enter")
    wait_for_screen "\n112\n>$"
    run_tmux("send-keys", "Up", "0", "Enter")
    wait_for_screen "\n1120\n>$"
    run_tmux("send-keys", "a = 2", "Enter", "a * 21", "Enter")
    wait_for_screen "\n42\n>$"
    run_tmux("send-keys", "do", "Enter")
    wait_for_screen "\n>>$"
    run_tmux("send-keys", "C-c")
    wait_for_screen "\n>$"
    for _, blocking_code in ipairs { "while true do end", "require('panto').async.sleep(1e9)" } do
      run_tmux("send-keys", "print 'busy' " .. blocking_code, "Enter")
      wait_for_screen "\nbusy$"
      run_tmux("send-keys", "C-c")
      wait_for_screen "interrupted!\nstack traceback:.*\n>$"
    end
    run_tmux("send-keys", "C-d")
    wait_for_screen "status 0$"
  end)
end)
