local config_home = require "support.config_home"
local fs = require "std.system.fs"
local models = require "std.services.models"
local settings_report = require "std.cli.settings_report"
local schema = require "std.services.config.schema"
local tables = require "std.util.tables"
local toml = require "std.util.toml"

local function extract_toml_examples(page)
  local blocks = {}
  local content = fs.read_text(page) or ""
  for offset, block in content:gmatch "()\n *```toml\n(.-)\n *```" do
    local line = require("std.util.text").count(content:sub(1, offset), "\n") + 1
    blocks[#blocks + 1] = { location = page .. ":" .. line, text = block, kind = block:match "^%s*# (%a+)%.toml" }
  end
  return blocks
end

local all_examples = extract_toml_examples "README.md"
for _, name in ipairs(fs.list "docs" or {}) do
  if name:find "%.md$" then
    tables.extend(all_examples, extract_toml_examples("docs/" .. name))
  end
end

describe("the manual's TOML", function()
  local test_home
  before_each(function()
    test_home = config_home.new()
  end)
  after_each(function()
    test_home.close()
  end)

  it("has at least ten examples", function()
    assert.is_true(#all_examples >= 10)
  end)

  for _, example in ipairs(all_examples) do
    it("loads at " .. example.location, function()
      local values = assert(toml.decode(example.text, example.location))
      if example.kind == "plugin" then
        return assert.is_not_nil(next(values))
      end
      for variable in example.text:gmatch "%${env:([%w_]+)}" do
        test_home.setenv(variable, "example")
      end
      test_home.write_layers(example.kind == "models" and "models.toml" or "config.toml", { user = example.text })
      local config = test_home.load_config()
      local unknown, err = settings_report.find_unknown_keys(config)
      -- A whole table that panto does not know is an extension's own.
      unknown = tables.filter(unknown, function(note)
        return note.key:find "%."
      end)
      assert.same({ {}, {} }, { unknown, config.warnings, err })
      if values.providers and values.defaults and values.defaults.model then
        assert.equal(values.defaults.model, assert(models.select_model(config)).ref)
      end
    end)
  end

  it("documents every key of the tables that the configuration page covers", function()
    local page = assert(fs.read_text "docs/configuration.md")
    local known = schema.CONFIG.keys
    local covered = { known.defaults, known.api, known.compaction, known.extensions, known.models }
    for _, rule in ipairs(tables.extend(covered, { known.providers.each, known.auth.each, schema.MODELS.each.each })) do
      for key in pairs(rule.keys) do
        config_home.assert_has(page, "`" .. key)
      end
    end
  end)
end)
