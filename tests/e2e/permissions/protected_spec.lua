local calls = require "support.tool_calls"
local confinement = require "support.confinement"
local fs = require "std.system.fs"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local create_shell_call = calls.create_shell_call
local create_write_call = calls.create_write_call
local GIT_IDENTITY = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"

local function run_script(test_home, script)
  local result = test_home:run_program { "sh", "-ec", script }
  assert(result.code == 0, result.stderr)
  return result.stdout
end

local function create_repository(layout)
  local test_home = confinement.create_test_home(layout)
  test_home:write(test_home.home .. "/.gitconfig", GIT_IDENTITY)
  run_script(test_home, "git init -q; echo one > file; git add file; git commit -qm one")
  return test_home
end

local function assert_succeeded(results)
  for index, result in ipairs(results) do
    assert(not result.is_error and not result.output:find "sandbox", index .. ": " .. result.output)
  end
end

local function assert_protected(results)
  for index, result in ipairs(results) do
    assert(result.output:find "protected.*%-%-grant", index .. ": " .. result.output)
  end
end

local function run_commands(test_home, commands, options)
  local steps = tables.map(commands, function(command)
    return create_shell_call(command)
  end)
  local results = calls.run_steps(test_home, steps, options)
  assert.equal(#commands, #results)
  return results
end

for _, user in ipairs(confinement.USERS) do
  describe("protected paths, for " .. user .. ",", function()
    local it = confinement.can_run_as(user) and it or pending

    it("cannot be written by a tool, whether or not they exist", function()
      local test_home <close> = create_repository "a project that is the home directory"
      run_script(test_home, "git init -q nested; git config core.hooksPath tools/hooks; mkdir -p .git/modules/a")
      run_script(test_home, "cp .git/HEAD .git/modules/a; git -C nested config core.hooksPath .githooks")
      local files = {
        ".git/hooks/pre-commit",
        ".git/config.worktree",
        ".git/commondir",
        ".git/modules/a/config",
        "nested/.git/hooks/post-checkout",
        "nested/.githooks/pre-push",
        "other/.git",
        "tools/hooks/pre-commit",
        ".panto/SYSTEM.md",
        "sub/.panto/config.toml",
        ".claude/settings.json",
        ".mcp.json",
        ".bashrc",
        ".config/fish/conf.d/a.fish",
      }
      local steps = {}
      for _, file in ipairs(files) do
        table.insert(steps, create_write_call(file))
      end
      assert_protected(calls.run_steps(test_home, steps, { wrap = confinement.create_user_wrapper(user, test_home) }))
      for _, file in ipairs(files) do
        assert.is_nil(uv.fs_lstat(test_home:get_path(file)), file)
      end
    end)

    it("cannot be changed or replaced by a command", function()
      local test_home <close> = create_repository "a project that is the home directory"
      local files =
        { "scripts/hook", ".panto/SYSTEM.md", ".claude/settings.json", ".bashrc", "nested/.husky/pre-commit" }
      for _, file in ipairs(files) do
        test_home:write(file, "old")
      end
      run_script(test_home, "ln -s ../../scripts/hook .git/hooks/post-merge; git worktree add -q tree")
      run_script(test_home, "git init -q nested; git -C nested config core.hooksPath .husky/_")
      local old_config = test_home:read ".git/config"
      local commands = tables.map(files, function(file)
        return "echo new > " .. file
      end)
      tables.extend(commands, {
        "echo new > .git/hooks/pre-commit",
        "echo new > nested/.git/hooks/pre-commit",
        "echo new > tree/.git",
        "git config core.fsmonitor ./run",
        "echo new > a; mv a .git/config",
        "ln -s ../../a .git/hooks/pre-commit",
        "mv .panto moved",
      })
      local options = { wrap = confinement.create_user_wrapper(user, test_home) }
      assert_protected(run_commands(test_home, commands, options))
      local indirect_commands = { "mv .git moved", "mv scripts moved", "mv nested moved", "ln .git/config b" }
      for _, result in ipairs(run_commands(test_home, indirect_commands, options)) do
        assert.matches("unconfined = true", result.output)
      end
      assert.equal(old_config, test_home:read ".git/config")
      for _, file in ipairs(files) do
        assert.equal("old", test_home:read(file))
      end
    end)

    it("allow ordinary git commands without a prompt", function()
      local test_home <close> = confinement.create_test_home()
      test_home:write(test_home.home .. "/.gitconfig", GIT_IDENTITY)
      local results = run_commands(test_home, {
        "git init -q && echo one > file && git add file && git commit -qm one",
        'git init -q "$TMPDIR/lib" && cd "$TMPDIR/lib" && echo {} > .mcp.json && git add . && git commit -qm lib',
        "git checkout -qb hooks/config && echo two > two && git add two && git commit -qm two",
        "git checkout -q main && echo more >> file && git stash -q && git stash pop -q && git commit -qam more",
        "git rebase -q main hooks/config && git gc -q",
        'git clone -q "$TMPDIR/lib" clone && git -C clone checkout -qb next origin/main && mv clone moved',
        "git worktree add -q tree main && git -C tree status -s && git worktree remove tree",
        "mkdir -p src/hooks node_modules/a/.claude && touch src/hooks/a src/config node_modules/a/.claude/settings.json",
        "rm -rf moved",
      }, { wrap = confinement.create_user_wrapper(user, test_home) })
      assert_succeeded(results)
      assert.same({ ".git", "file", "node_modules", "src", "two" }, (fs.list(test_home.project)))
    end)
  end)
end

describe("a protected path", function()
  local it = confinement.is_available and confinement.has_namespaces() and it or pending

  it("becomes writable only through a grant that names it", function()
    local test_home <close> = create_repository()
    for _, step in ipairs {
      create_shell_call "echo new > .git/hooks/pre-commit",
      create_shell_call "git config a.b c",
      create_write_call ".panto/a",
    } do
      local denial = calls.run_steps(test_home, { step }, { "--grant", "fs:write:**" })[1].output
      assert_succeeded(calls.run_steps(test_home, { step }, { "--grant", denial:match "%-%-grant '?([^']+)" }))
    end
    assert.equal("newnew\n", test_home:read ".panto/a" .. test_home:read ".git/hooks/pre-commit")
  end)

  it("is reported if a command creates it, and mounted for the next command", function()
    local test_home <close> = confinement.create_test_home()
    local function run_turn(steps)
      local results, run = calls.run_steps(test_home, steps)
      local warnings = tables.map(run.events, function(event)
        return event.type == "warning" and event.message or nil
      end)
      return table.concat(warnings), results
    end
    assert.equal("", (run_turn { create_shell_call "git init -q && git config user.name Test" }))
    local warning, results =
      run_turn { create_shell_call "mkdir .panto && touch .panto/SYSTEM.md", create_shell_call "touch .panto/more" }
    assert.matches("protected files changed.*%.panto/SYSTEM%.md", warning)
    assert_protected { results[2] }
  end)
end)

describe("the default policy", function()
  local it_confined = confinement.is_available and it or pending
  it_confined("denies browser profiles or publishing credentials", function()
    local test_home <close> = confinement.create_test_home()
    local steps = {}
    for _, name in ipairs { ".mozilla/firefox/a/cookies.sqlite", ".config/chromium/Local State", ".gem/credentials" } do
      local file = test_home:write(test_home.home .. "/" .. name, "private text")
      tables.extend(steps, { calls.create_read_call(file), create_shell_call("cat " .. text.shell_quote(file)) })
    end
    for _, result in ipairs(calls.run_steps(test_home, steps)) do
      assert(result.is_error and not result.output:find "private text", result.output)
    end
  end)

  it("selects consoles and input devices, unless they are granted by name", function()
    local test_home <close> = confinement.create_test_home()
    for _, name in ipairs { "null", "tty", "tty1", "ttyUSB0", "vcs1", "video0", "input/event0" } do
      test_home:write(name, "")
    end
    local devices = require("std.services.sandbox.linux.devices").list_raw_devices(
      test_home.project,
      { { path = test_home:get_path "video0" } }
    )
    assert.same({ test_home:get_path "input", test_home:get_path "tty1", test_home:get_path "vcs1" }, devices)
  end)
end)
