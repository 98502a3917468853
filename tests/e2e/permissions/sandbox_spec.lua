local calls = require "support.tool_calls"
local confinement = require "support.confinement"
local fs = require "std.system.fs"
local http_server = require "support.http_server"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local shell, read, write, quote =
  calls.create_shell_call, calls.create_read_call, calls.create_write_call, text.shell_quote
local KEY = "sk-made-up-0123456789"

local function assert_succeeded(result)
  assert(not result.is_error, result.output)
  return result.output
end

local function assert_failed(result, pattern)
  assert(result.is_error, result.output)
  assert.matches(pattern, result.output)
end

local function collect_warnings(run)
  return table.concat(
    tables.map(run.events, function(event)
      return event.type == "warning" and event.message or nil
    end),
    "\n"
  )
end

-- Results are redacted, so a command that looks for a key changes its case.
local function assert_isolation(test_home, wrap)
  test_home:write(test_home.home .. "/.ssh/id", "private words")
  test_home:write(test_home.home .. "/.bashrc", "export OPENAI_API_KEY=" .. KEY)
  test_home:write(test_home.user .. "/skills/one/SKILL.md", "a skill")
  assert(uv.fs_symlink(test_home.home .. "/.ssh", test_home:get_path "keys"))
  assert(uv.fs_symlink(test_home.ungranted_directory, test_home:get_path "out"))
  local refused = {
    read "~/.ssh/id",
    read "~/.ssh",
    read "keys/id",
    read "missing/../keys/id",
    read "/proc/self/environ",
    read "/proc/thread-self/environ",
    read("/proc/self/root" .. test_home.home .. "/.ssh/id"),
    read(test_home.user .. "/config.toml"),
    read "~/.bashrc",
    write(test_home.ungranted_directory .. "/file"),
    write "out/file",
    write "~/.ssh/authorized_keys",
    write(test_home.user .. "/extensions/planted.lua"),
    write(test_home.data .. "/trust/planted"),
  }
  local blocked = {
    shell "cat ~/.ssh/id",
    shell "cat keys/id",
    shell "umount -l ~/.ssh; cat ~/.ssh/id",
    shell "ln ~/.ssh/id hard && cat hard",
    shell "cat /proc/$PPID/environ",
    shell "cat /proc/$PPID/task/*/environ",
    shell 'cat "/proc/$PPID/root$HOME/.ssh/id"',
    shell "cat ~/.config/panto/config.toml",
    shell "cat ~/.bashrc",
    shell("echo > " .. quote(test_home.ungranted_directory .. "/file")),
    shell "echo > out/file",
    shell "echo > ~/.ssh/authorized_keys",
    shell "mkdir ~/.config/panto/extensions",
    shell "echo > ~/.local/share/panto/planted",
    shell "mv ~/.config ~/moved",
    shell "mv ~/.local/share ~/.local/moved",
  }
  local allowed = {
    shell "env | tr a-z A-Z; cat ~/.local/share/panto/sessions/*/* 2>/dev/null | tr a-z A-Z",
    read(test_home.user .. "/skills/one/SKILL.md"),
    shell "cat ~/.config/panto/skills/one/SKILL.md && ls / ~ > /dev/null && mktemp > /dev/stdout",
  }
  local steps = tables.concat_lists(refused, blocked, allowed)
  local results, run =
    calls.run_steps(test_home, steps, { wrap = wrap, env = { OPENAI_API_KEY = KEY, COPY = "Bearer " .. KEY } })
  assert.equal(#steps, #results)
  for index, result in ipairs(results) do
    for _, secret in ipairs { "private words", "[redacted]", KEY:upper(), model_server.KEY:upper(), "TOOL_CALL" } do
      assert(not text.find(result.output, secret), result.output)
    end
    if index <= #refused then
      assert_failed(result, "^Permission denied")
    elseif index <= #refused + #blocked then
      assert_failed(result, "unconfined = true")
    else
      assert_succeeded(result)
    end
  end
  assert.same({}, (fs.list(test_home.ungranted_directory)))
  assert.same({ "id" }, (fs.list(test_home.home .. "/.ssh")))
  return run
end

for _, layout in ipairs(tables.list_keys(confinement.LAYOUTS)) do
  describe("in " .. layout, function()
    for _, user in ipairs(confinement.USERS) do
      local test = confinement.can_run_as(user) and it or pending
      test("the sandbox denies secrets and ungranted directories to " .. user, function()
        local test_home <close> = confinement.create_test_home(layout)
        assert.equal(
          "",
          collect_warnings(assert_isolation(test_home, confinement.create_user_wrapper(user, test_home)))
        )
      end)
    end

    local test = confinement.is_available and confinement.has_namespaces() and it or pending
    test("the sandbox denies them without mount namespaces, and warns about the limitation", function()
      local test_home <close> = confinement.create_test_home(layout)
      local warnings = collect_warnings(assert_isolation(test_home, confinement.wrap_without_namespaces))
      assert.equal(layout ~= "an ordinary project", text.find(warnings, "no mount namespace") ~= nil)
    end)
  end)
end

describe("the sandbox", function()
  local it = confinement.is_available and confinement.has_namespaces() and it or pending

  it("hides the names in a denied directory without breaking hard links across directories", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write(test_home.home .. "/.ssh/telling-name", "")
    local results =
      calls.run_steps(test_home, { shell "ls -a ~/.ssh", shell "mkdir a b && touch a/x && ln a/x b/y && ls b" })
    assert.not_matches("telling", results[1].output)
    assert.equal("y\n", assert_succeeded(results[2]))
  end)

  for _, layout in ipairs(tables.list_keys(confinement.LAYOUTS)) do
    it("is rebuilt when a denied path appears between commands, in " .. layout, function()
      local test_home <close> = confinement.create_test_home(layout)
      local results = calls.run_steps(test_home, {
        shell "true",
        function()
          test_home:write(test_home.home .. "/.aws/credentials", "private words")
          test_home:write(test_home.home .. "/later.txt", "open words")
          test_home:configure(test_home:read(test_home.user .. "/config.toml") .. "# private words\n")
          return shell "cat ~/later.txt ~/.aws/credentials ~/.config/panto/config.toml"
        end,
      })
      assert_failed(results[2], "open words")
      assert.not_matches("private words", results[2].output)
    end)
  end

  it("detects a new denied path after its watches were pruned", function()
    local test_home <close> = confinement.create_test_home()
    local results = calls.run_steps(test_home, {
      shell "sleep 0.1",
      shell "true",
      function()
        test_home:write(test_home.home .. "/.aws/credentials", "private words")
        test_home:write(test_home.home .. "/later.txt", "public words")
        return shell "cat ~/later.txt ~/.aws/credentials"
      end,
    })
    assert.matches("public words", results[3].output)
    assert.not_matches("private words", results[3].output)
  end)

  it("prevents replacing a symlink to the config directory", function()
    local test_home <close> = confinement.create_test_home "a project that is the home directory"
    assert(fs.mkdir(test_home.home .. "/dotfiles/panto") and fs.mkdir(test_home.home .. "/.config"))
    assert(uv.fs_symlink("../dotfiles/panto", test_home.user))
    local results = calls.run_steps(test_home, {
      shell "rm ~/.config/panto",
      shell "touch dotfiles/panto/x",
      write "dotfiles/panto/x",
      shell "mkdir -p ~/.ssh && touch ~/.ssh/authorized_keys",
      shell "touch dotfiles/x .config/x x",
    })
    for index = 1, 4 do
      assert(results[index].is_error, results[index].output)
    end
    assert_succeeded(results[5])
  end)

  it("protects the user's extensions if their directory is a symlink into the project", function()
    local test_home <close> = confinement.create_test_home()
    assert(fs.mkdir(test_home.user) and fs.mkdir(test_home:get_path "linked"))
    assert(uv.fs_symlink(test_home:get_path "linked", test_home.user .. "/extensions"))
    local results = calls.run_steps(test_home, { write "linked/planted.lua", shell "touch linked/planted.lua" })
    assert_failed(results[1], "denied by the rule")
    assert_failed(results[2], "Read%-only file system")
  end)

  it("treats wildcard characters in the project path as literals", function()
    local test_home <close> = confinement.create_test_home()
    test_home.project = test_home.home .. "/a** ${home}.b"
    assert(fs.mkdir(test_home.project) and fs.mkdir(test_home.home .. "/ax ${home}.b"))
    local steps = { write "one", shell "touch two", write "../ax ${home}.b/x", shell "cd ../ax* && touch x" }
    local results = calls.run_steps(test_home, steps)
    assert.same({ "one", "two" }, (fs.list(test_home.project)))
    assert_failed(results[3], "%-%-grant")
    assert_failed(results[4], "sandbox")
  end)

  it("enforces literal and wildcard deny rules inside the project", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write("deep/er/.env", "private words")
    test_home:write("vendor/lib", "kept")
    local results = calls.run_steps(test_home, {
      shell "cat deep/er/.env",
      read "deep/er/.env",
      shell "cat vendor/lib && echo > vendor/lib",
      write "vendor/lib",
      shell "touch new deep/er/new",
    }, { toml = '[permissions]\ndeny = ["fs:read:**/.env", "fs:write:vendor/**"]' })
    assert_failed(results[1], "Permission denied")
    assert_failed(results[2], "denied by the rule")
    assert_failed(results[3], "^kept")
    assert_failed(results[4], "denied by the rule")
    assert_succeeded(results[5])
  end)

  it("hides thousands of files that match a wildcard deny rule", function()
    local test_home <close> = confinement.create_test_home()
    assert.equal(
      0,
      test_home:run_program({ "sh", "-c", "for n in $(seq 3000); do echo private > $n.pem; done; echo open > a" }).code
    )
    local results = calls.run_steps(
      test_home,
      { shell "cat * 2>/dev/null" },
      { toml = '[permissions]\ndeny = ["fs:read:*.pem"]' }
    )
    assert_failed(results[1], "^open\n%[Exit code")
  end)

  it("does not extend a grant through a project symlink or a .git file", function()
    local test_home <close> = confinement.create_test_home()
    test_home:run_program { "git", "init", "-q", test_home.ungranted_directory .. "/other" }
    test_home:write(".git", "gitdir: " .. test_home.ungranted_directory .. "/other/.git\n")
    assert(uv.fs_symlink(test_home.ungranted_directory .. "/other", test_home:get_path "build"))
    local results = calls.run_steps(test_home, {
      shell("touch " .. quote(test_home.ungranted_directory .. "/new/x")),
      shell "touch build/x",
      shell "touch build/.git/x",
      write "build/x",
    }, { "--grant", "fs:write:" .. test_home.ungranted_directory .. "/new/**", "--grant", "fs:write:build/**" })
    assert_succeeded(results[1])
    for index = 2, 4 do
      assert_failed(results[index], "Permission denied")
    end
  end)

  it("allows the network only when every host is granted", function()
    local server <close> = http_server.start(function() end)
    local connect = shell(("exec 3<>/dev/tcp/127.0.0.1/%s"):format(server.url:match "%d+$"))
    local test_home <close> = confinement.create_test_home()
    assert_succeeded(calls.run_steps(test_home, { connect })[1])
    for _, setting in ipairs {
      'grant = ["fs:read:**", "shell:exec:**", "net:fetch:127.0.0.1"]',
      'deny = ["net:fetch:example.invalid"]',
    } do
      assert_failed(
        calls.run_steps(test_home, { connect }, { toml = "[permissions]\n" .. setting })[1],
        "have no network"
      )
    end
  end)

  it("leaves skills and its own logs readable under a narrow grant", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write(test_home.user .. "/skills/one/SKILL.md", "a skill")
    test_home:write(test_home.home .. "/notes", "private words")
    local results = calls.run_steps(test_home, {
      shell "seq 1 100000",
      function(request)
        return read(request.results[1].text:match "The full output is in ([^\n]-)%]")
      end,
      read(test_home.user .. "/skills/one/SKILL.md"),
      shell "cat ~/notes",
      read "~/notes",
    }, { toml = '[permissions]\ngrant = ["fs:read:${project}/**", "shell:exec:**"]' })
    assert.matches("1000", assert_succeeded(results[2]))
    assert.matches("a skill", assert_succeeded(results[3]))
    assert_failed(results[4], "Permission denied")
    assert_failed(results[5], "%-%-grant")
  end)

  it("confines a background command, which a later one can stop", function()
    local test_home <close> = confinement.create_test_home()
    local command = ("touch %s; touch started; exec sleep 600"):format(quote(test_home.ungranted_directory .. "/x"))
    local results = calls.run_steps(test_home, {
      shell(command, { background = true }),
      function(request)
        test_homes.wait_until(function()
          return test_home:read "started"
        end)
        return shell(request.results[1].text:match "kill %-%- %-%d+")
      end,
    })
    assert_succeeded(results[2])
    assert.same({}, (fs.list(test_home.ungranted_directory)))
  end)

  it("keeps the model from changing the bundle that is running", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write("bundle/SYSTEM.md", "A reviewer.")
    local steps = { write "bundle/tools/planted.lua", shell "mkdir bundle/tools", shell "touch beside" }
    local results = calls.run_steps(test_home, steps, {
      wrap = function(command)
        return table.move(command, 2, #command, 4, { command[1], "run", "bundle" })
      end,
    })
    assert_failed(results[1], "denied by the rule")
    assert_failed(results[2], "Read%-only file system")
    assert_succeeded(results[3])
  end)

  it("hides credentials that an environment variable has relocated", function()
    local test_home <close> = confinement.create_test_home()
    local file = test_home:write(test_home.home .. "/rust/credentials.toml", "private words")
    local results = calls.run_steps(
      test_home,
      { read(file), shell("cat " .. quote(file)) },
      { env = { CARGO_HOME = test_home.home .. "/rust" } }
    )
    assert_failed(results[1], "Permission denied")
    assert_failed(results[2], "Permission denied")
  end)

  it("passes an API key to commands only if env:read grants it", function()
    local test_home <close> = confinement.create_test_home()
    local steps = { shell "echo ${#OPENAI_API_KEY}", shell("echo ${#OPENAI_API_KEY}", { unconfined = true }) }
    local function measure_key_lengths(...)
      local results =
        calls.run_steps(test_home, steps, { env = { OPENAI_API_KEY = KEY }, "--grant", "shell:unconfined:**", ... })
      return results[1].output .. results[2].output
    end
    assert.equal("0\n0\n", measure_key_lengths())
    assert.equal("21\n21\n", measure_key_lengths("--grant", "env:read:OPENAI_API_KEY"))
  end)

  it("withholds denied variables and config files with a literal key", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write(".panto/config.toml", '[auth.open]\nkey = "${env:OPEN_KEY}"\n')
    test_home:write(".panto/local/config.toml", '[auth.short]\nkey = "abc"\n')
    local results = calls.run_steps(test_home, {
      shell "echo $AWS_PROFILE $OTHER; cat .panto/config.toml",
      shell "cat .panto/local/config.toml",
    }, { "--trust", env = { AWS_PROFILE = "a", OTHER = "b" }, toml = '[permissions]\ndeny = ["env:read:AWS_*"]' })
    assert.matches("^b\n%[auth.open%]", assert_succeeded(results[1]))
    assert_failed(results[2], "Permission denied")
  end)

  it("is reported by doctor", function()
    local test_home <close> = confinement.create_test_home()
    assert.matches("commands are confined by Landlock", test_home:run({ "doctor" }).stdout)
  end)

  for _, layout in ipairs(tables.list_keys(confinement.LAYOUTS)) do
    it("writes only temporary files under --read-only, in " .. layout, function()
      local test_home <close> = confinement.create_test_home(layout)
      test_home:write("file", "old")
      local results = calls.run_steps(test_home, {
        write "file",
        shell "echo new > file",
        shell "touch ~/x",
        shell("echo new > file", { unconfined = true }),
        shell 'cat file > "$(mktemp)"',
        write(test_home.env.TMPDIR .. "/note"),
      }, { "--read-only", "--grant", "shell:**", toml = "[permissions]\nallow_all = true" })
      for index = 1, 4 do
        assert_failed(results[index], "read%-only mode")
      end
      assert_succeeded(results[5])
      assert_succeeded(results[6])
      assert.equal("old", test_home:read "file")
    end)
  end

  it("does not resolve an empty TMPDIR to the working directory", function()
    local test_home <close> = confinement.create_test_home()
    local toml = '[permissions]\ngrant = ["fs:write:${tmp}/*"]'
    assert_failed(calls.run_steps(test_home, { write "file" }, { env = { TMPDIR = "" }, toml = toml })[1], "fs:write")
    assert.is_nil(test_home:read "file")
  end)
end)
