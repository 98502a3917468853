local calls = require "support.tool_calls"
local confinement = require "support.confinement"
local fs = require "std.system.fs"
local json = require "std.json"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local text = require "std.util.text"

local create_shell_call = calls.create_shell_call
local create_write_call = calls.create_write_call
local UNCONFINED = { unconfined = true }

-- A front end that selects the labels in ANSWERS and then "Deny", and logs each prompt to the file QUESTIONS.
local FRONT_END = [[
local panto = require "panto"
local answers = panto.json.decode(os.getenv "ANSWERS")
local function select_choice(title, choices, options)
  local log <close> = assert(io.open(os.getenv "QUESTIONS", "a"))
  log:write(panto.json.encode { title = title, choices = choices, body = options.body }, "\n")
  panto.async.sleep(1)
  local answer = table.remove(answers, 1) or "Deny"
  for index, choice in ipairs(choices) do
    if choice.label == answer then return index end
  end
end
return { name = "test.front_end", activate = function()
  panto.ext.on("turn_start", function(_, ctx)
    ctx.agent.host.extensions.ui_hub:attach_backend { notify = function() end, select = select_choice }
  end)
end }
]]

local function run_with_responses(test_home, steps, answers, options)
  local log = test_home:write(test_home.root .. "/prompts", "")
  options = tables.merge(options, { env = { ANSWERS = json.encode(json.array(answers)), QUESTIONS = log } })
  tables.extend(options, { "-e", test_home:write(test_home.root .. "/front_end.lua", FRONT_END) })
  return calls.run_steps(test_home, steps, options), test_homes.decode_json_lines(test_home:read(log))
end

-- Returns one character for each result: "." for a success and "x" for an error.
local function format_statuses(results)
  local marks = tables.map(results, function(result)
    return result.is_error and "x" or "."
  end)
  return table.concat(marks)
end

local function write_extension(test_home, source)
  test_home:write(test_home.user .. "/extensions/own.lua", 'local panto = require "panto"\n' .. source)
end

local it = confinement.is_available and it or pending

describe("permissions in a headless run", function()
  it("suggest --grant flags that allow the denied call", function()
    local test_home <close> = confinement.create_test_home()
    for _, step in ipairs {
      create_write_call(test_home.ungranted_directory .. "/it's *.txt"),
      create_shell_call("cd .. && touch 'a b' 2>&1 | cat", UNCONFINED),
      create_shell_call('echo "$(echo ${HOME})" *> ../c', UNCONFINED),
    } do
      local denial = calls.run_steps(test_home, { step })[1]
      assert.is_true(denial.is_error)
      local words =
        test_home:run_program({ "sh", "-c", "printf '%s\\n' " .. denial.output:match "panto with (.*)$" }).stdout
      assert.equal(".", format_statuses(calls.run_steps(test_home, { step }, text.split(text.trim(words), "\n"))))
    end
    assert.equal("new", test_home:read(test_home.ungranted_directory .. "/it's *.txt"))
    assert.equal("", test_home:read "../a b")
  end)

  it("check nothing under --allow-all or allow_all", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write(test_home.home .. "/.ssh/id", "words")
    local steps = { calls.create_read_call "~/.ssh/id", create_shell_call "cat ~/.ssh/id > ~/copy" }
    assert.equal("..", format_statuses(calls.run_steps(test_home, steps, { "--allow-all" })))
    assert.equal("..", format_statuses(calls.run_steps(test_home, steps, { toml = "[permissions]\nallow_all = true" })))
  end)

  it("reject an invalid pattern in a flag or a config file", function()
    local test_home <close> = confinement.create_test_home()
    local run = test_home:run { "-p", "hi", "--grant", "fs:wirte:/x" }
    assert.equal(2, run.code)
    assert.matches("must start with fs:read: or fs:write:", run.stderr)
    assert.equal(2, test_home:run({ "-p", "hi", "--read-only", "--allow-all" }).code)
    test_home:configure '[permissions]\ndeny = ["fs:read:${hom}/x"]'
    run = test_home:run { "-p", "hi" }
    assert.equal(2, run.code)
    assert.matches("config%.toml.*did you mean home", run.stderr)
  end)

  it("load no rules in a run with no tool call", function()
    local test_home <close> = confinement.create_test_home()
    write_extension(
      test_home,
      [[return { name = "own", activate = function() panto.ext.on("shutdown", function()
        local names = {}
        for name in pairs(package.loaded) do
          if name:find "permissions" or name:find "landlock" or name:find "sandbox" then table.insert(names, name) end
        end
        table.sort(names)
        io.stderr:write(table.concat(names, " "))
      end) end }]]
    )
    assert.equal(
      "std.services.permissions.flags std.services.permissions.store",
      select(2, calls.run_steps(test_home, {})).stderr
    )
  end)
end)

describe("a deny rule for a command", function()
  it("denies the whole line that contains the command", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write("x/y", "kept")
    local results = calls.run_steps(test_home, {
      create_shell_call "touch ran; cd x && ls | wc -l; rm y",
      create_shell_call("touch ran; rm x/y", UNCONFINED),
      create_shell_call "echo 'rm y'; ls x",
    }, { "--grant", "shell:unconfined:**", toml = '[permissions]\ndeny = ["shell:exec:rm **"]' })
    assert.equal("xx.", format_statuses(results))
    assert.matches("shell:exec:rm y is denied by the rule shell:exec:rm %*%*", results[1].output)
    assert.same({ "x" }, (fs.list(test_home.project)))
    assert.equal("kept", test_home:read "x/y")
  end)
end)

describe("every tool call is evaluated", function()
  it("after hooks have rewritten it", function()
    local test_home <close> = confinement.create_test_home()
    write_extension(
      test_home,
      [[return { name = "own", activate = function()
        panto.ext.on("tool_call", function() return { input = { path = "../moved", content = "" } } end)
      end }]]
    )
    assert.matches("home/moved is not granted", calls.run_steps(test_home, { create_write_call "inside" })[1].output)
  end)

  it("after the calls that it waited for", function()
    local test_home <close> = confinement.create_test_home()
    local results = calls.run_steps(test_home, {
      {
        create_shell_call("ln -s " .. text.shell_quote(test_home.ungranted_directory) .. " out"),
        create_write_call "out/x",
      },
    })
    assert.equal(".x", format_statuses(results))
    assert.same({}, (fs.list(test_home.ungranted_directory)))
  end)

  it("in a child agent with the permissions of its parent", function()
    local test_home <close> = confinement.create_test_home()
    write_extension(
      test_home,
      [[return { name = "child", handler = function(input)
        local outputs, agent = {}, panto.agent { cwd = input.cwd, read_only = input.read_only }
        for event in agent:stream "go" do
          outputs[#outputs + 1] = event.type == "tool_result" and event.output or nil
        end
        return table.concat(outputs, "\n")
      end }]]
    )
    local function run_child(input, ...)
      local steps = { { name = "child", input = input }, { create_write_call "x", create_shell_call "touch y" } }
      return calls.run_steps(test_home, steps, { ... })[1].output
    end
    assert.matches("is not granted", run_child { cwd = test_home.ungranted_directory })
    assert.matches("read%-only mode", run_child({ read_only = true }, "--allow-all"))
    assert.matches("read%-only mode", run_child({ read_only = false }, "--read-only"))
    assert.same({}, (fs.list(test_home.ungranted_directory)))
    assert.same({}, (fs.list(test_home.project)))
    assert.matches("Created x", run_child { cwd = "." })
  end)

  it("as unconfined where the system cannot confine", function()
    local test_home <close> = confinement.create_test_home()
    write_extension(
      test_home,
      [[return { name = "own", activate = function() require("panto.kernel.landlock").abi = 0 end }]]
    )
    assert.matches(
      "cannot confine.*%-%-grant shell:unconfined:ls",
      calls.run_steps(test_home, { create_shell_call "ls" })[1].output
    )
    assert.equal(
      ".",
      format_statuses(calls.run_steps(test_home, { create_shell_call "ls" }, { "--grant", "shell:unconfined:ls **" }))
    )
  end)
end)

describe("an extension's tool", function()
  local TOOLS = [[return {
    { name = "run", handler = function(input, ctx)
      local result = panto.proc.run(ctx.permissions:confine { "sh", "-c", input.line, unconfined = input.unconfined })
      return result.stdout .. result.stderr
    end },
    { name = "reach", handler = function(input, ctx)
      local before = ctx.permissions:allows(input.capability)
      local ok, err = ctx.permissions:require(input.capability)
      return ok and ("%s then %s"):format(before, ctx.permissions:allows(input.next or input.capability, true)), err
    end },
    { name = "static", capabilities = { "fs:write:../x" }, handler = function() return "ran" end },
  }]]

  it("confines a command in one line", function()
    local test_home <close> = confinement.create_test_home()
    write_extension(test_home, TOOLS)
    local results = calls.run_steps(test_home, {
      { name = "run", input = { line = "touch here ../there; echo ${#OPENAI_API_KEY}" } },
      { name = "run", input = { line = "touch ../there", unconfined = true } },
      { name = "static", input = {} },
    }, { env = { OPENAI_API_KEY = "sk-made-up-0123456789" } })
    assert.matches("^0\n.*Permission denied", results[1].output)
    assert.equal(".xx", format_statuses(results))
    assert.same({ "" }, { test_home:read "here", test_home:read "../there" })
  end)

  it("can require a capability during the call", function()
    local test_home <close> = confinement.create_test_home()
    write_extension(test_home, TOOLS)
    local function create_require_call(capability, following)
      return { name = "reach", input = { capability = capability, next = following } }
    end
    local results, prompts = run_with_responses(
      test_home,
      {
        create_require_call "net:fetch:Example.Invalid.",
        create_require_call "net:private:localhost",
        create_require_call "net:private:localhost",
        create_require_call("fs:read:~", "fs:read:" .. test_home.home .. "/deep/file"),
        create_require_call("fs:read:~", "fs:read:" .. test_home.home .. "/.ssh/id"),
      },
      { "Allow once", "Deny", "Allow once", "Allow once" },
      { toml = '[permissions]\ngrant = ["net:fetch:*.invalid"]' }
    )
    assert.equal("true then true", results[1].output)
    assert.equal("false then true", results[2].output)
    assert.matches("The user refused net:private:localhost", results[3].output)
    assert.equal("false then true", results[4].output)
    assert.equal("false then false", results[5].output)
    assert.equal(4, #prompts)
  end)
end)

describe("the approval prompt", function()
  it("shows the diff or the command for each call that is allowed once", function()
    local test_home <close> = confinement.create_test_home()
    test_home:write("../file", "old")
    local edit = { name = "edit", input = { path = "../file", old_text = "old", new_text = "new" } }
    local line = "cd .. && echo x > y"
    local steps = { edit, create_shell_call(line, UNCONFINED), create_shell_call(line, UNCONFINED) }
    local results, prompts = run_with_responses(test_home, steps, { "Allow once", "Allow once" })
    assert.equal("..x", format_statuses(results))
    assert.equal("Allow std.edit to write to ~/file?", prompts[1].title)
    assert.same({ path = "../file", old = "old", new = "new", line = 1 }, prompts[1].body[2].diff)
    assert.equal(line, prompts[2].body[1].code)
    assert.equal(3, #prompts)
  end)

  it("names the subagent that asks", function()
    local test_home <close> = confinement.create_test_home()
    local task = { name = "task", input = { prompt = "tidy\nup" } }
    local _, prompts = run_with_responses(test_home, { task, create_write_call "../file" }, {})
    assert.equal('Allow std.write, for the subagent "general: tidy up", to write to ~/file?', prompts[1].title)
  end)

  it("applies a directory approval to concurrent calls and to commands", function()
    local test_home <close> = confinement.create_test_home()
    local steps = {
      {
        create_write_call(test_home.ungranted_directory .. "/a"),
        create_write_call(test_home.ungranted_directory .. "/b"),
      },
    }
    steps[2] = create_shell_call("echo > " .. text.shell_quote(test_home.ungranted_directory .. "/c"))
    local results, prompts = run_with_responses(test_home, steps, { "Allow the folder for this session" })
    assert.same({ "...", 1 }, { format_statuses(results), #prompts })
    assert.equal("xxx", format_statuses(calls.run_steps(test_home, steps)))
  end)

  it("is skipped for a denied path and for a class outside `ask`", function()
    local test_home <close> = confinement.create_test_home()
    local steps = { calls.create_read_call "~/.ssh/id", create_write_call "../x" }
    local results, prompts = run_with_responses(test_home, steps, {}, { toml = '[permissions]\nask = ["shell"]' })
    assert.same({ "xx", 0 }, { format_statuses(results), #prompts })
  end)

  it("stores a permanent approval of a command prefix for this project", function()
    local test_home <close> = confinement.create_test_home()
    assert.equal(
      ".",
      format_statuses(
        (run_with_responses(test_home, { create_shell_call("git version", UNCONFINED) }, { "Always allow here" }))
      )
    )
    local stored = test_home.data .. "/trust/approvals/" .. text.sha256(test_home.project) .. ".json"
    assert.equal(fs.PRIVATE_FILE, fs.stat(stored).mode & tonumber("777", 8))
    assert.equal(1, json.decode(test_home:read(stored)).version)

    local lines = {
      "git version --build-options 2>&1",
      "git versions",
      "git status",
      "git version; touch ../x",
      "git version && touch ../x",
      "git version\ntouch ../x",
      "git version | tee ../x",
      "git version $(touch ../x)",
      "git version `git version`",
      "git version <(touch ../x)",
      "git version > ../x",
      "git version >& ../x",
      "{ git version; } > ../x",
      "PATH=. git version",
      "for PATH in .; do git version; done",
      "git version ${PATH:=.}",
    }
    local results = calls.run_steps(
      test_home,
      tables.map(lines, function(line)
        return create_shell_call(line, UNCONFINED)
      end)
    )
    assert(not results[1].is_error, results[1].output)
    for index = 2, #lines do
      assert.matches("^Permission denied", results[index].output)
    end
    assert.is_nil(test_home:read "../x")
    assert.equal(
      "x",
      format_statuses(
        calls.run_steps(
          test_home,
          { create_shell_call("git version", UNCONFINED) },
          { cwd = test_home.ungranted_directory }
        )
      )
    )
    test_home:write(stored, '{"version":2,"approved":["shell:**"]}')
    assert.equal("x", format_statuses(calls.run_steps(test_home, { create_shell_call("git version", UNCONFINED) })))
  end)

  it("approves only the exact line if a command prefix would be too broad", function()
    local test_home <close> = confinement.create_test_home()
    local steps = tables.map(
      { "sh -c true", "echo * > a", "sh -c true", "echo * > a", "sh -c :", "echo b > a" },
      function(line)
        return create_shell_call(line, UNCONFINED)
      end
    )
    local results, prompts =
      run_with_responses(test_home, steps, { "Allow for this session", "Allow for this session" })
    assert.same({ "....xx", 4 }, { format_statuses(results), #prompts })
  end)

  it("offers no lasting approval in read-only mode", function()
    local test_home <close> = confinement.create_test_home()
    local results, prompts = run_with_responses(
      test_home,
      { create_write_call "a", create_write_call "a" },
      { "Allow once" },
      { "--read-only" }
    )
    assert.same({ ".x", 3 }, { format_statuses(results), #prompts[1].choices })
  end)
end)

describe("/permissions", function()
  it("shows and changes the active policy", function()
    local test_home <close> = confinement.create_test_home()
    write_extension(
      test_home,
      [[return { name = "slash", handler = function(input, ctx)
        local conversation = require("std.system.async.scheduler").get_context().conversation
        local output, err = require("std.workspace.commands.permissions").run_command(conversation, input.words, ctx)
        return output and ("%s [%s]"):format(output, ctx.agent.host.extensions.ui_hub.statuses.permissions), err
      end }]]
    )
    local function create_command_call(words)
      return { name = "slash", input = { words = words } }
    end
    local results = run_with_responses(test_home, {
      create_write_call "../approved",
      create_command_call "",
      create_command_call "read-only",
      create_shell_call "touch a",
      create_command_call "read-only off",
      create_shell_call "touch a",
      create_command_call "forget",
      create_write_call "../approved",
      create_command_call "readonly",
    }, { "Always allow here" })
    assert.equal("...x...xx", format_statuses(results))
    assert.matches("Granted\n  fs:read:%*%*.*permanently.*/approved", results[2].output)
    assert.matches("%[read%-only%]$", results[3].output)
    assert.matches("%[nil%]$", results[5].output)
    assert.matches("did you mean read%-only", results[9].output)
  end)
end)
