local assets = require "panto.kernel.assets"
local config_home = require "support.config_home"
local prompts = require "std.services.config.prompts"
local text = require "std.util.text"

describe("prompt files", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  local function load_system_prompt()
    return assert(prompts.load_system_prompt(test_home.load_config()))
  end

  it("come from the binary when none exists", function()
    assert.same(
      { files = { "(built-in)" }, blocks = { text.trim(assets.read "runtime-tree/agent/SYSTEM.md") } },
      load_system_prompt()
    )
    assert.equal(
      text.trim(assets.read "runtime-tree/agent/COMPACTION.md"),
      prompts.load_compaction_prompt(test_home.load_config())
    )
  end)

  it("fall back to a minimal system prompt when the staged SYSTEM.md is deleted", function()
    assert.equal(0, test_home:run({ "bootstrap" }).code)
    assert.same({ test_home.data .. "/agent/SYSTEM.md" }, load_system_prompt().files)
    assert(os.remove(test_home.data .. "/agent/SYSTEM.md"))
    assert.same({ files = { "(built-in)" }, blocks = { "You are a helpful assistant." } }, load_system_prompt())
  end)

  it("use the SYSTEM.md and COMPACTION.md of the highest layer", function()
    for _, layer in ipairs { "base", "user", "project", "local" } do
      test_home.write_layers("SYSTEM.md", { [layer] = "seed of " .. layer })
      test_home.write_layers("COMPACTION.md", { [layer] = "summary of " .. layer })
      local file = test_home.dirs[layer] .. (layer == "base" and "/agent" or "") .. "/SYSTEM.md"
      assert.same({ blocks = { "seed of " .. layer }, files = { file } }, load_system_prompt())
      assert.equal("summary of " .. layer, prompts.load_compaction_prompt(test_home.load_config()))
    end
  end)

  it("append every APPEND_SYSTEM.md from the highest layer to the lowest", function()
    test_home.write_layers("SYSTEM.md", { user = "seed" })
    test_home.write_layers("APPEND_SYSTEM.md", { base = "b", user = "u", project = "p", ["local"] = "l" })
    assert.same({ "seed", "l", "p", "u", "b" }, load_system_prompt().blocks)
    assert.same(
      { test_home.dirs["local"] .. "/APPEND_SYSTEM.md", test_home.data .. "/agent/APPEND_SYSTEM.md" },
      { load_system_prompt().files[2], load_system_prompt().files[5] }
    )
  end)

  it("are decoded without their byte order mark and CRLF", function()
    test_home.write_layers("SYSTEM.md", { user = "\u{FEFF}Отвечай\r\n\r\n  简短\r\n" })
    assert.same({ "Отвечай\n\n  简短" }, load_system_prompt().blocks)
  end)

  it("send no block for an empty file", function()
    test_home.write_layers("SYSTEM.md", { user = "seed", project = "\n" })
    assert.same({ blocks = {}, files = { test_home.dirs.project .. "/SYSTEM.md" } }, load_system_prompt())
  end)

  it("reject an empty COMPACTION.md", function()
    test_home.write_layers("COMPACTION.md", { user = "" })
    config_home.assert_has(
      select(2, prompts.load_compaction_prompt(test_home.load_config())),
      "COMPACTION.md: is empty"
    )
  end)

  it("are rejected when they are not UTF-8 or exceed 1 MiB", function()
    test_home.write_layers("APPEND_SYSTEM.md", { user = "ok\ncaf\xE9" })
    config_home.assert_has(
      select(2, prompts.load_system_prompt(test_home.load_config())),
      "APPEND_SYSTEM.md:2: is not UTF-8"
    )
    test_home.write_layers("SYSTEM.md", { user = ("x"):rep((1 << 20) + 1) })
    config_home.assert_has(
      select(2, prompts.load_system_prompt(test_home.load_config())),
      "SYSTEM.md: is larger than the limit of 1 MiB"
    )
  end)
end)
