local paths = require "std.system.path"
local subcommands = require "std.cli.subcommands"
local test_homes = require "support.test_home"
local tmux = require "support.tmux"

local assert_contains = require("support.agent_fixture").assert_contains

-- The text that is typed before Tab, and the expected arguments.
local CASES = {
  { "sess", "<sessions>" },
  { "--max-r", "<--max-requests>" },
  { "-p hi --reasoning x", "<-p><hi><--reasoning><xhigh>" },
  { "--reasoning=x", "<--reasoning=xhigh>" },
  { "-e my", "<-e><my notes.lua>" },
  { "sessions ex", "<sessions><export>" },
  { "sessions export --format h", "<sessions><export><--format><html>" },
  { "sessions export -o my", "<sessions><export><-o><my notes.lua>" },
  { "plugin rev", "<plugin><revoke>" },
  { "extension inst", "<extension><install>" },
  { "completions z", "<completions><zsh>" },
  { "update --allow-d", "<update><--allow-downgrade>" },
  { "update --max-r", "<update><--max-r>" },
  { "lua my", "<lua><my notes.lua>" },
  { "doctor my", "<doctor><my>" },
}

-- The name of each shell, the command that starts it, and the command that loads the completions in it.
local SHELLS = {
  { "bash", "bash --norc", "source <(cat script)" },
  { "zsh", "zsh -f", "autoload compinit; compinit -uD; source <(cat script)" },
  { "zsh", "zsh -f", "cp script _panto; fpath+=$PWD; autoload compinit; compinit -uD" },
  { "fish", "fish --no-config", "source script" },
}

describe("panto completions", function()
  for _, shell in ipairs(SHELLS) do
    local name, start_command, load_command = table.unpack(shell)
    it(("completes arguments in %s after `%s`"):format(name, load_command), function()
      local test_home <close> = test_homes.new()
      test_home:write("script", test_home:run({ "completions", name }).stdout)
      test_home:write("my notes.lua", "")
      local fake_panto = test_home:write(
        test_home.root .. "/bin/panto",
        '#!/bin/sh\nprintf "<%s>" "$@" >>typed\necho >>typed',
        { mode = 493 }
      )
      local before = ("PATH='%s':$PATH %s; "):format(paths.dirname(fake_panto), start_command)
      local terminal <close> = tmux.start(test_home, { "--version", before = before, ready = false })
      terminal:send_line(load_command .. "; panto loaded")
      local expected = "<loaded>\n"
      for index = 0, #CASES do
        if index > 0 then
          terminal:send_line("panto " .. CASES[index][1] .. "\t")
          expected = expected .. CASES[index][2] .. "\n"
        end
        terminal:wait_until(function()
          return select(2, (test_home:read "typed" or ""):gsub("\n", "")) > index
        end, "the command to run")
      end
      assert.equal(expected, test_home:read "typed")
    end)
  end

  it("lists the shells if the argument is missing or unknown", function()
    local test_home <close> = test_homes.new()
    for _, command in ipairs { { "completions" }, { "completions", "tcsh" } } do
      local result = test_home:run(command)
      assert.equal(2, result.code)
      assert_contains(result.stderr, "zsh")
    end
  end)
end)

describe("the man page", function()
  it("renders every subcommand and flag without warnings", function()
    local test_home <close> = test_homes.new()
    local install_result = test_home:run_program {
      test_homes.checkout .. "/packaging/install-prefix",
      test_homes.binary,
      test_home:get_path "a prefix",
    }
    assert.equal(0, install_result.code, install_result.stderr)
    local page = test_home:run_program {
      "man",
      "--warnings",
      "-l",
      test_home:get_path "a prefix/share/man/man1/panto.1",
      env = { MANWIDTH = "200" },
    }
    assert.equal("", page.stderr)
    assert_contains(page.stdout, "-m, --model MODEL")
    for _, command in pairs(subcommands) do
      assert_contains(page.stdout, command.summary)
      for _, flag in ipairs(command.flags or {}) do
        assert_contains(page.stdout, "--" .. flag.name)
      end
    end
  end)
end)
