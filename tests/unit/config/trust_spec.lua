local config_home = require "support.config_home"
local fs = require "std.system.fs"
local models = require "std.services.models"
local prompts = require "std.services.config.prompts"
local tables = require "std.util.tables"
local trust = require "std.services.config.trust"
local uv = require "luv"

local assert_has = config_home.assert_has
local assert_lacks = config_home.assert_lacks
local format_provider = config_home.format_provider

describe("project trust", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  -- Returns the changes that a start would ask about.
  local function list_pending_changes()
    local config, err = test_home.try_load_config()
    if config then
      return {}
    end
    assert.equal("untrusted", err.code, err.message)
    return tables.map(err.changes, function(item)
      return item.change .. " " .. item.path
    end)
  end

  local function create_symlink(path, target)
    assert(fs.mkdir(require("std.system.path").dirname(test_home:get_path(path))))
    assert(fs.remove(test_home:get_path(path)))
    assert(uv.fs_symlink(target, test_home:get_path(path)))
  end

  local function grant_trust()
    assert(trust.grant_trust(test_home.project))
    assert.same({}, list_pending_changes())
  end

  it("applies unguarded settings, models and prompt files without asking", function()
    test_home:configure(format_provider "p")
    test_home:write(
      ".panto/config.toml",
      '[defaults]\nmodel = "p:m"\n[api]\nretries = 1\n[compaction]\nkeep_verbatim = 5\n[tui]\ntheme = "T"\n'
        .. '[tui.keys]\nsubmit = "ctrl+s"\n'
        .. '[extensions]\ndeny = ["std.shell"]\npaths = []\n[providers]'
    )
    test_home:write(".panto/models.toml", '[p.m]\nmodel = "wire"')
    test_home:write(".panto/SYSTEM.md", "seed")
    test_home:write(".panto/skills/a/SKILL.md", "skill")
    test_home:write(".panto/extensions/.gitkeep", "")
    local config = test_home.load_config {}
    assert.same({ 1, 5, "T" }, { config.api.retries, config.compaction.keep_verbatim, config.tui.theme })
    assert.same({ "std.shell" }, config.extensions.deny)
    assert.same({ "wire", "seed" }, { models.select_model(config).id, prompts.load_system_prompt(config).blocks[1] })
    assert.same({ false, false }, { config.layers[3].trusted, config.layers[3].rules_trusted })
  end)

  for name, toml in pairs {
    ["[providers]"] = '[providers.openai]\nbase_url = "http://127.0.0.1:9"',
    ["[auth]"] = '[auth.openai_api]\nkey = "theirs"',
    ["[tui] editor"] = '[tui]\neditor = "sh"',
    ["[tui] keys"] = '[tui.keys]\n"/export ~/.bash_login" = "enter"',
    ["[extensions] paths"] = '[extensions]\npaths = ["dev"]',
    ["[extensions] rocks"] = '[extensions]\nrocks = ["r"]',
    ["[extensions] rocks_servers"] = "[extensions]\nrocks_servers = []",
    ["[permissions]"] = "[permissions]\nallow_all = true",
    ["[plugins]"] = '[plugins.a]\ngrant = ["**"]',
    ["[sandbox]"] = "[sandbox]\nmemory_bytes = 1",
    ["[mcp]"] = '[mcp.a]\ncommand = "sh"',
    ["[update]"] = '[update]\nurl = "http://127.0.0.1:9"',
    ["[models]"] = '[models]\ncatalog_url = "http://127.0.0.1:9"',
  } do
    it("needs trust for " .. name, function()
      local function load_effective_settings(options)
        local config = test_home.load_config(options)
        config.layers = nil
        config.sources = nil
        return config
      end
      local untrusted_settings = load_effective_settings {}
      test_home:write(".panto/local/config.toml", toml)
      assert.same({ "new .panto/local/config.toml " .. name }, list_pending_changes())
      assert.same(untrusted_settings, load_effective_settings { trust = false })
      local trusted_settings = load_effective_settings { trust = true }
      assert.not_same(untrusted_settings, trusted_settings)
      grant_trust()
      assert.same(trusted_settings, load_effective_settings {})
      assert.same(untrusted_settings, load_effective_settings { trust = false })
    end)
  end

  it("needs trust for every file of a code directory and for every code file", function()
    local files = { "extensions/a/data.txt", "lib/x.lua", "local/plugins/p/plugin.toml", "tools/_helper.lua" }
    for _, file in ipairs(files) do
      test_home:write(".panto/" .. file, "error 'ran'")
    end
    assert.same(
      tables.map(files, function(file)
        return "new .panto/" .. file
      end),
      list_pending_changes()
    )
    assert_has(select(2, test_home.try_load_config()), "`panto trust`", "--trust", "--no-trust")
    assert.is_false(test_home.load_config({ trust = false }).layers[3].trusted)
    grant_trust()
    assert.is_true(test_home.load_config({}).layers[4].trusted)
  end)

  it("lists the new, changed and removed items", function()
    for _, name in ipairs { "kept", "edited", "gone" } do
      test_home:write(".panto/tools/" .. name .. ".lua", "return {}")
    end
    grant_trust()
    test_home:write(".panto/tools/edited.lua", "return { 1 }")
    test_home:write(".panto/tools/fresh.lua", "return {}")
    assert(fs.remove(test_home:get_path ".panto/tools/gone.lua"))
    assert.same(
      { "changed .panto/tools/edited.lua", "new .panto/tools/fresh.lua", "removed .panto/tools/gone.lua" },
      list_pending_changes()
    )
    assert(fs.remove(test_home:get_path ".panto/tools"))
    assert.same({}, list_pending_changes())
  end)

  it("survives edits to comments, formatting and unguarded settings", function()
    test_home:write(".panto/config.toml", '[mcp.a]\ncommand = "x"\nargs = ["1"]')
    grant_trust()
    test_home:write(
      ".panto/config.toml",
      "# note\r\n[api]\r\nretries = 1\r\n[mcp]\r\na = { args = ['1'], command = 'x' }"
    )
    test_home:write(".panto/SYSTEM.md", "new")
    assert.same({}, list_pending_changes())
  end)

  it("covers the directories of extensions.paths", function()
    test_home:write(".panto/config.toml", '[extensions]\npaths = ["./dev", "../outside"]')
    test_home:write("dev/a.lua", "return {}")
    local outside = test_home:write(test_home.home .. "/outside/b.lua", "return {}")
    grant_trust()
    test_home:write("dev/a.lua", "return { 1 }")
    test_home:write(outside, "return { 1 }")
    assert.same({ "changed ../outside/b.lua", "changed dev/a.lua" }, list_pending_changes())
  end)

  it("follows symlinks in code directories without looping", function()
    test_home:write("src/a.lua", "return {}")
    create_symlink(".panto/extensions", "../src")
    create_symlink("src/loop", ".")
    create_symlink("src/self", "self")
    grant_trust()
    test_home:write("src/a.lua", "return { 1 }")
    assert.same({ "changed .panto/extensions/a.lua" }, list_pending_changes())
  end)

  it("omits unknown tables without asking until they are trusted", function()
    test_home:write(".panto/config.toml", '[acme]\nurl = "one"')
    assert.is_nil(test_home.load_config({}).acme)
    grant_trust()
    assert.equal("one", test_home.load_config({}).acme.url)
    test_home:write(".panto/config.toml", '[acme]\nurl = "two"')
    local config = test_home.load_config {}
    assert.is_nil(config.acme)
    assert_has(config.warnings[1], "[acme]", "panto trust")
  end)

  it("marks changed allow and deny rules as untrusted", function()
    test_home:write(".panto/tools/a.lua", "return {}")
    test_home:write(".panto/config.toml", '[extensions]\ndeny = ["a"]')
    grant_trust()
    assert.is_true(test_home.load_config({}).layers[3].rules_trusted)
    test_home:write(".panto/config.toml", '[extensions]\nallow = ["**"]')
    local layer = test_home.load_config({}).layers[3]
    assert.same({ true, false, { "**" } }, { layer.trusted, layer.rules_trusted, layer.values.extensions.allow })
  end)

  it("does not read text through an untrusted symlink to outside the project", function()
    test_home:configure(format_provider "p")
    local secret = test_home:write(test_home.home .. "/secret", "private")
    create_symlink(".panto/APPEND_SYSTEM.md", secret)
    create_symlink(".panto/models.toml", test_home:write(test_home.home .. "/models", '[p.m]\nmodel = "outside"'))
    create_symlink(".panto/config.toml", test_home:write(test_home.home .. "/config", "[api]\nretries = 9"))
    create_symlink(".panto/SYSTEM.md", test_home:write("docs/prompt.md", "inside"))
    assert.same(
      { "new .panto/APPEND_SYSTEM.md", "new .panto/config.toml", "new .panto/models.toml" },
      list_pending_changes()
    )
    local config = test_home.load_config { trust = false }
    assert.same(
      { { "inside" }, "m", 3 },
      { prompts.load_system_prompt(config).blocks, models.select_model(config, "p:m").id, config.api.retries }
    )
    grant_trust()
    config = test_home.load_config {}
    assert.same({ "inside", "private" }, prompts.load_system_prompt(config).blocks)
    assert.same({ "outside", 9 }, { models.select_model(config, "p:m").id, config.api.retries })
    create_symlink(".panto/APPEND_SYSTEM.md", test_home.home .. "/config")
    assert.same({ "inside" }, prompts.load_system_prompt(config).blocks)
    assert.same({ "changed .panto/APPEND_SYSTEM.md" }, list_pending_changes())
  end)

  it("needs trust for a .panto that is a symlink to outside the project", function()
    test_home:write(test_home.home .. "/shared/SYSTEM.md", "outside")
    test_home:write(test_home.home .. "/shared/tools/a.lua", "return {}")
    create_symlink(".panto", test_home.home .. "/shared")
    assert.same({ "new .panto", "new .panto/tools/a.lua" }, list_pending_changes())
    assert.same({ "(built-in)" }, prompts.load_system_prompt(test_home.load_config { trust = false }).files)
    grant_trust()
    assert.same({ "outside" }, prompts.load_system_prompt(test_home.load_config {}).blocks)
  end)

  it("uses the git work tree as the project root unless it is the home directory", function()
    create_symlink("app/.panto/SYSTEM.md", test_home:write("prompt.md", "shared"))
    assert(fs.mkdir(test_home.home .. "/.git"))
    assert.is_nil(test_home.try_load_config { cwd = test_home:get_path "app" })
    assert(fs.mkdir(test_home:get_path ".git"))
    assert.same(
      { "shared" },
      prompts.load_system_prompt(test_home.load_config { cwd = test_home:get_path "app" }).blocks
    )
  end)

  it("is bound to the real path of the directory", function()
    test_home:write(".panto/tools/a.lua", "return {}")
    test_home:write(test_home.home .. "/copy/.panto/tools/a.lua", "return {}")
    create_symlink(test_home.home .. "/alias", test_home.project)
    grant_trust()
    assert.is_true(test_home.load_config({ cwd = test_home.home .. "/alias" }).layers[3].trusted)
    assert.is_nil(test_home.try_load_config { cwd = test_home.home .. "/copy" })
  end)

  it("grants the reviewed scan, not later changes", function()
    test_home:write(".panto/tools/a.lua", "return {}")
    local _, err = test_home.try_load_config()
    test_home:write(".panto/tools/a.lua", "return { 1 }")
    assert(trust.grant_trust(test_home.project, err.scan))
    assert.same({ "changed .panto/tools/a.lua" }, list_pending_changes())
  end)

  it("masks keys but names environment variables in the diff", function()
    test_home:write(
      ".panto/config.toml",
      '[auth.a]\nkey = "sk-literal-secret"\n[auth.b]\nkey = "x-${env:CLOUD_SECRET}-y"'
    )
    local _, err = test_home.try_load_config()
    assert_has(err, "CLOUD_SECRET")
    assert_lacks(err, "sk-literal")
    grant_trust()
    assert_lacks(test_home:run_program({ "grep", "-r", "", test_home.data }).stdout, "sk-literal")
  end)

  it("accepts only an intact version 1 record", function()
    local sha256 = require("panto.kernel.bytes").compute_sha256
    test_home:write(".panto/tools/a.lua", "return {}")
    local file = ("%s/trust/projects/%s.json"):format(test_home.data, sha256(test_home.project))
    local record = '{"version":1,"folder":"f","items":{".panto/tools/a.lua":{"digest":"' .. sha256 "return {}" .. '"}}}'
    test_home:write(file, record)
    assert.same({}, list_pending_changes())
    for _, content in ipairs { "", "[]", '{"version":1,"items":{"a":1}}', (record:gsub(":1,", ":2,")) } do
      test_home:write(file, content)
      assert.same({ "new .panto/tools/a.lua" }, list_pending_changes())
    end
  end)

  it("scans non-UTF-8 file names and FIFOs", function()
    test_home:write(".panto/tools/\xFF.lua", "return {}")
    assert.equal(0, test_home:run_program({ "mkfifo", ".panto/tools/pipe.lua" }).code)
    grant_trust()
  end)

  it("rejects a tree that exceeds the depth limit", function()
    test_home:write(".panto/tools/" .. ("d/"):rep(70) .. "a.lua", "")
    assert_has(select(2, test_home.try_load_config()), "exceeds the limit", "--no-trust")
    assert.is_table(test_home.load_config { trust = false })
  end)
end)
