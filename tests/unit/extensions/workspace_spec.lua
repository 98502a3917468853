local ExtensionHost = require "std.extensions.host"
local Workspace = require "std.workspace"
local config_home = require "support.config_home"
local tables = require "std.util.tables"

local PROJECT_TOOL = 'return { name = "project_tool", handler = function() end }'

describe("Workspace", function()
  local test_home, lua_path, c_path
  before_each(function()
    lua_path = package.path
    c_path = package.cpath
    test_home = config_home.new()
    test_home:configure('defaults.model = "p:m"\nextensions.deny = ["std.**"]\n' .. config_home.format_provider "p")
  end)
  after_each(function()
    test_home.close()
    package.path = lua_path
    package.cpath = c_path
  end)

  local function open_workspace(options)
    return Workspace.open(tables.merge({ cwd = test_home.project }, options))
  end

  local function has_project_tool(workspace)
    return workspace.registry:get_item("tool", "project_tool") ~= nil
  end

  local function skip_trust()
    return "skip"
  end

  it("fails with the code untrusted when a project lacks trust", function()
    test_home:write(".panto/tools/a.lua", PROJECT_TOOL)
    local workspace, err = open_workspace()
    assert.is_nil(workspace)
    assert.same({ "untrusted", ".panto/tools/a.lua" }, { err.code, err.changes[1].path })
  end)

  it("records trust when on_untrusted grants it", function()
    test_home:write(".panto/tools/a.lua", PROJECT_TOOL)
    local descriptions = {}
    local workspace <close> = assert(open_workspace {
      on_untrusted = function(request)
        table.insert(descriptions, request.description)
        return "trust"
      end,
    })
    assert(workspace:reload())
    assert.same({ "  new      .panto/tools/a.lua" }, descriptions)
    assert.is_true(has_project_tool(workspace))
  end)

  it("loads a skipped project once trust_project grants it", function()
    test_home:write(".panto/tools/a.lua", PROJECT_TOOL)
    local workspace <close> = assert(open_workspace { on_untrusted = skip_trust })
    assert.is_false(has_project_tool(workspace))
    assert(workspace:trust_project())
    assert.is_true(has_project_tool(workspace))
    assert.is_nil(workspace.trust_request)
  end)

  it("does not trust a file that changed after the request was shown", function()
    test_home:write(".panto/tools/a.lua", "return {}")
    local workspace <close> = assert(open_workspace { on_untrusted = skip_trust })
    test_home:write(".panto/tools/a.lua", PROJECT_TOOL)
    assert(workspace:trust_project())
    assert.is_false(has_project_tool(workspace))
    assert.equal("  changed  .panto/tools/a.lua", workspace.trust_request.description)
  end)

  it("retains the previous config and entries when a reload fails", function()
    test_home:write(".panto/tools/a.lua", PROJECT_TOOL)
    local workspace <close> = assert(open_workspace { trust = true })
    local config = workspace.config
    test_home:write(".panto/config.toml", "[api")
    assert.equal("invalid_config", select(2, workspace:reload()).code)
    assert.equal(config, workspace.config)
    assert.is_true(has_project_tool(workspace))
  end)

  it("fails with the code extension_conflict when activate registers a duplicate wire name", function()
    test_home:write(
      ".panto/tools/a.lua",
      [[return { { name = "a.b", handler = print }, { name = "c", activate = function()
        require("panto").ext.register_tool { name = "a__b", handler = print }
      end } }]]
    )
    local extensions = ExtensionHost.new()
    extensions.ui_hub:attach_backend { notify = error }
    local _, err = open_workspace { trust = true, extensions = extensions }
    extensions:close()
    assert.equal("extension_conflict", err.code)
  end)

  it("gives a child agent its parent's permission mode", function()
    local workspace <close> = assert(open_workspace())
    local parent = assert(workspace:create_agent { permission_flags = { read_only = true } })
    assert.is_true(workspace:create_agent({ parent = parent }).permission_flags.read_only)
    assert.is_nil(workspace:create_agent({}).permission_flags.read_only)
  end)

  it("runs the shutdown hooks once when it is closed", function()
    local workspace = assert(open_workspace())
    local call_count = 0
    workspace.registry:add_hook("shutdown", function()
      call_count = call_count + 1
    end)
    workspace:run_shutdown_hooks()
    workspace:close()
    assert.equal(1, call_count)
  end)
end)
