local agent_fixture = require "support.agent_fixture"
local fs = require "std.system.fs"
local json = require "std.json"
local tables = require "std.util.tables"
local uv = require "luv"

local assert_contains = agent_fixture.assert_contains

local function wrap_patch(body)
  return "*** Begin Patch\n" .. body .. "\n*** End Patch\n"
end

local function create_fixture(files, style)
  local fixture = agent_fixture.new({}, style)
  fixture.test_home:write(fixture.test_home.user .. "/models.toml", '[mock.m]\nedit_tool = "apply_patch"\n')
  for path, content in pairs(files) do
    fixture.test_home:write(path, content)
  end
  return fixture
end

local function call_patch(fixture, body)
  return fixture:call_tools { "apply_patch", input = wrap_patch(body) }
end

local function list_edit_tools(fixture)
  return tables.filter(fixture:get_last_request().tools, function(name)
    return name == "edit" or name == "apply_patch"
  end)
end

local function resolve_path(fixture, path)
  return fixture.test_home.project .. "/" .. path
end

local function create_custom_call_reply(patch, status)
  local item = { type = "custom_tool_call", id = "ctc_1", call_id = "call_1", name = "apply_patch", input = "" }
  local finished_item = tables.merge(item, { input = patch, status = status })
  local events = tables.map({
    { type = "response.output_item.added", output_index = 0, item = item },
    { type = "response.custom_tool_call_input.delta", output_index = 0, delta = patch },
    { type = "response.output_item.done", output_index = 0, item = finished_item },
    { type = "response." .. status, response = { status = status } },
  }, function(event)
    return "data: " .. json.encode(event) .. "\n\n"
  end)
  return { raw = table.concat(events) }
end

describe("std.apply_patch", function()
  local UPDATE = "*** Update File: a\n-one\n+two"

  it("adds, updates, moves and deletes files, and /undo reverts them", function()
    local fixture <close> = create_fixture { a = "one\n", script = "run\n", obsolete = "x\n" }
    uv.fs_chmod(resolve_path(fixture, "script"), tonumber("750", 8))
    local result = call_patch(
      fixture,
      UPDATE .. "\n*** Add File: d/new\n+text\n*** Delete File: obsolete\n*** Update File: script\n*** Move to: bin/s"
    )
    assert.equal("Updated a\nAdded d/new\nDeleted obsolete\nMoved script to bin/s", result.output)
    assert.same({ "apply_patch" }, list_edit_tools(fixture))
    assert_contains(result.details.files[1].diff.new, "two")
    assert.equal("two\n", fixture.test_home:read "a")
    assert.equal("text\n", fixture.test_home:read "d/new")
    assert.is_nil(fs.kind(resolve_path(fixture, "obsolete")))
    assert.is_nil(fs.kind(resolve_path(fixture, "script")))
    assert.equal(tonumber("750", 8), uv.fs_stat(resolve_path(fixture, "bin/s")).mode & 511)

    local undo = fixture.test_home:run { "-p", "-c", "/undo yes" }
    assert.equal(0, undo.code, undo.stderr)
    assert.equal("one\n", fixture.test_home:read "a")
    assert.equal("x\n", fixture.test_home:read "obsolete")
    assert.equal("run\n", fixture.test_home:read "script")
    assert.is_nil(fs.kind(resolve_path(fixture, "d/new")))
  end)

  it("changes no file if a later section fails", function()
    local fixture <close> =
      create_fixture { a = "one\n", ["directory/b"] = "b\n", [".env"] = "TOKEN=abcdef0123456789\n" }
    uv.fs_symlink("directory/b", resolve_path(fixture, "link"))
    local cases = {
      { "*** Update File: directory/b\n-absent\n+x", "hunk 1 does not match" },
      { "*** Update File: missing\n+x", "no such file" },
      { "*** Delete File: directory", "directory" },
      { "*** Delete File: link", "symlink" },
      { "*** Rename File: a", "line 5" },
      { "*** Add File: .panto/config.toml\n+x", "Permission denied" },
      { "*** Add File: .env\n+TOKEN=[redacted]", "stands for a secret" },
      { "*** Add File: new/file\n+x\n*** Add File: new/file/child\n+y", "No file was changed" },
    }
    local results = {
      fixture:call_tools(table.unpack(tables.map(cases, function(case)
        return { "apply_patch", input = wrap_patch(UPDATE .. "\n" .. case[1]) }
      end))),
    }
    for index, case in ipairs(cases) do
      assert.is_true(results[index].is_error)
      assert_contains(results[index].output, case[2])
    end
    assert.equal("one\n", fixture.test_home:read "a")
    assert.equal("b\n", fixture.test_home:read "link")
    assert.is_nil(fs.kind(resolve_path(fixture, "new")))
  end)

  it("rejects a hunk or a deletion that would discard an unseen change", function()
    local fixture <close> = create_fixture { a = "old\n", b = "old\n" }
    fixture.server:add_replies(
      agent_fixture.create_call_reply({ "read", path = "a" }, { "read", path = "b" }),
      function()
        fixture.test_home:write("a", "one\n")
        fixture.test_home:write("b", "mine\n")
        return agent_fixture.create_call_reply { "apply_patch", input = wrap_patch(UPDATE .. "\n*** Delete File: b") }
      end,
      "done"
    )
    local output = fixture:run_json().of("tool_result")[3].output
    assert_contains(output, "a: A hunk matches in changed lines")
    assert_contains(output, "+mine")
    assert.equal("one\n", fixture.test_home:read "a")
    assert.equal("mine\n", fixture.test_home:read "b")
  end)

  it("is offered to any model whose tool list names it without std.edit", function()
    local fixture <close> = agent_fixture.new { "done" }
    fixture:run_json { "--tools", "std.apply_patch", "go" }
    assert.same({ "apply_patch" }, fixture:get_last_request().tools)
  end)

  it("is not offered to the agent or a subagent if std.edit is denied", function()
    local fixture <close> = create_fixture {}
    fixture:configure '[extensions]\ndeny = ["std.edit"]'
    fixture.server:add_replies(agent_fixture.create_call_reply { "task", prompt = "look" }, "seen", "done")
    fixture:run_json()
    assert.equal("look", fixture.server.requests[2].prompt)
    for _, request in ipairs(fixture.server.requests) do
      assert.is_nil(tables.find_index(request.tools, "apply_patch"))
    end
  end)

  it("applies a patch that a model without the tool sends through the shell", function()
    local fixture <close> = agent_fixture.new()
    fixture.test_home:write("sub/a", "one\n")
    local result =
      fixture:call_tools { "shell", command = "cd sub && apply_patch <<'EOF'\n" .. wrap_patch(UPDATE) .. "EOF\n" }
    assert.equal("Updated sub/a", result.output)
    assert.equal("two\n", fixture.test_home:read "sub/a")
    assert.same({ "edit" }, list_edit_tools(fixture))
  end)

  it("is a free-form tool on Responses, whose calls another model receives as function calls", function()
    local fixture <close> = create_fixture({ a = "one\n" }, "openai_responses")
    fixture.server:add_replies(create_custom_call_reply(wrap_patch(UPDATE), "completed"), "done", "again")
    assert.equal(0, fixture:run_json().code)
    assert.equal("two\n", fixture.test_home:read "a")
    local body = fixture:get_last_request().body
    assert.same({ "custom", "lark" }, { body.tools[1].type, body.tools[1].format.syntax })
    assert.same({
      { type = "custom_tool_call", id = "ctc_1", call_id = "call_1", name = "apply_patch", input = wrap_patch(UPDATE) },
      { type = "custom_tool_call_output", call_id = "call_1", output = "Updated a" },
    }, { table.unpack(body.input, #body.input - 1) })

    assert.equal(0, fixture:run_json({ "-c", "--model", "mock:other", "go" }).code)
    agent_fixture.assert_not_contains(fixture:get_last_request().raw, "custom")
    assert.same({ input = wrap_patch(UPDATE) }, fixture:get_last_request().calls[1].input)
    assert.same({ "edit" }, list_edit_tools(fixture))
  end)

  it("does not run a free-form call that was truncated", function()
    local fixture <close> = create_fixture({ a = "one\n" }, "openai_responses")
    fixture.server:add_replies(create_custom_call_reply("*** Begin Patch\n" .. UPDATE, "incomplete"), "done")
    assert_contains(fixture:run_json().of("tool_result")[1].output, "length limit")
    assert.same({}, fixture.server.rejected)
    assert.equal("one\n", fixture.test_home:read "a")
  end)
end)
