local assets = require "panto.kernel.assets"
local fs = require "std.system.fs"
local panto = require "panto"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"

-- The names in the manual of version 0.1.0, which programs rely on.
local RELEASED_NAMES <const> = {
  ["panto."] = "agent",
  ["panto.Config."] = "load",
  ["panto.async."] = "spawn all race timeout sleep after checkpoint channel mutex wait call shield defer is_cancelled",
  ["panto.blocks."] = "from_content from_resource",
  ["panto.content."] = "read document documents layer_folders project_folders",
  ["panto.ext."] = "register_tool register_command register_key register_theme register_protocol register_capability "
    .. "on tools commands dirs config ui",
  ["panto.fs."] = "read read_text write open stat kind list mkdir rename remove temporary_folder lock",
  ["panto.html."] = "decode to_markdown",
  ["panto.http."] = "fetch request parse_url is_loopback escape",
  ["panto.json."] = "encode try_encode decode null is_array is_object raw array",
  ["panto.jsonrpc."] = "peer lines_to",
  ["panto.message."] = "text select words",
  ["panto.path."] = "absolute resolve inside dirname basename display",
  ["panto.policy."] = "new matches escape",
  ["panto.proc."] = "run spawn which",
  ["panto.schema."] = "check",
  ["panto.search."] = "files lines",
  ["panto.secrets."] = "remember redact MASK writes_mask",
  ["panto.snapshots."] = "open hunks stores project folder",
  ["panto.sse."] = "parser",
  ["panto.testing."] = "test equal contains start",
  ["panto.text."] = "inert head tail summary trim split shell_quote base64 sha256",
  ["panto.toml."] = "decode encode",
  ["Agent."] = "run stream listen steer cancel busy compact context_tokens branch tools model spent parent label session",
  ["Permissions."] = "require allows open write confine explain scratch hidden_paths hidden_patterns",
  ["Session."] = "get set path leaf",
  ["SnapshotStore."] = "take name names sync compare apply read prune",
  ["TestSession."] = "run call command events_of events requests notices questions read dir agent",
  ["TuiApi."] = "show show_table draft set_draft offer_prompt theme copy keys reload quit",
  ["Ui."] = "notify confirm select input status widget tool_view view_of describe interactive",
}

-- The public types of the variables and fields through which entries reach panto's objects.
local RECEIVER_TYPES <const> = {
  ctx = { "Context", "ToolContext", "CommandContext" },
  agent = { "Agent" },
  owner = { "Agent" },
  subagent = { "Agent" },
  session = { "Session" },
  view = { "SessionView", "ToolView" },
  permissions = { "Permissions" },
  ui = { "Ui" },
  tui = { "TuiApi" },
}

local function read_checkout_file(path)
  return assert(fs.read(test_homes.checkout .. "/" .. path))
end

local REFERENCE <const> = read_checkout_file "docs/reference.md"

-- Returns the set of the reference's members, as "panto.fs.read" or "Agent.run", and the set of its method names.
local function parse_reference()
  local members, methods = {}, {}
  local section
  for line in REFERENCE:gmatch "[^\n]+" do
    section = line:match "^## (.*)" or section
    local name = line:match "^### `[^(]-([%w_]+)%(" or line:match "^%- Field `([%w_]+)"
    if name then
      members[section .. "." .. name] = true
      methods[name] = methods[name] or line:find "^### `%w+:" ~= nil
    end
  end
  return members, methods
end

local documented_members, documented_methods = parse_reference()

local function list_module_names()
  local names = {}
  for name in REFERENCE:gmatch "\n## panto%.(%w+)" do
    table.insert(names, name)
  end
  return names
end

local function strip_comments(code)
  return (("\n" .. code):gsub("\n%s*%-%-[^\n]*", ""))
end

-- Returns the `panto.module.member` names in `text` that the reference lacks.
local function find_undocumented_names(text)
  text = text:gsub('require%("panto"%)', "panto")
  local names = {}
  local function check_member(module_name, member)
    if not documented_members[("panto.%s.%s"):format(module_name, member)] then
      table.insert(names, ("panto.%s.%s"):format(module_name, member))
    end
  end
  for module_name, member in text:gmatch "%f[%w_./]panto%.(%w+)%.([%w_]+)" do
    -- `panto.so` is a file name.
    if module_name ~= "kernel" and module_name ~= "so" then
      check_member(module_name, member)
    end
  end
  for variable, module_name in text:gmatch 'local ([%w_]+) = [require "]*panto%.(%w+)"?\n' do
    for member in text:gmatch("%f[%w_.]" .. variable .. "%.([%w_]+)") do
      check_member(module_name, member)
    end
  end
  return names
end

local function list_entry_sources()
  local sources = {}
  for _, path in ipairs(assets.list "runtime-tree/agent") do
    if path:find "%.lua$" then
      sources[path] = strip_comments(assets.read(path))
    end
  end
  return sources
end

local function list_manual_pages()
  local pages = { ["README.md"] = read_checkout_file "README.md" }
  for _, name in ipairs(assert(fs.list(test_homes.checkout .. "/docs"))) do
    if name:find "%.md$" then
      pages[name] = read_checkout_file("docs/" .. name)
    end
  end
  return pages
end

-- Returns one line for each violation that `find_violations` reports in `texts`, which are keyed by their path.
local function collect_violations(texts, find_violations)
  local lines = {}
  for _, path in ipairs(tables.list_keys(texts)) do
    for _, violation in ipairs(find_violations(texts[path])) do
      table.insert(lines, path .. ": " .. violation)
    end
  end
  return table.concat(lines, "\n")
end

describe("the API reference", function()
  it("equals the output of `make docs`", function()
    local test_home <close> = test_homes.new()
    local result = test_home:run { "lua", "scripts/reference/generate.lua", cwd = test_homes.checkout }
    assert.equal("", result.stderr)
    assert.is_true(result.stdout == REFERENCE, "docs/reference.md is stale; run `make docs`")
  end)

  it("lists exactly the exported names", function()
    local exported_names = { ["panto.ext.config"] = true, ["panto.ext.dirs"] = true }
    local modules = {}
    for _, module_name in ipairs(list_module_names()) do
      modules[module_name] = panto[module_name]
      for name in pairs(panto[module_name]) do
        exported_names[("panto.%s.%s"):format(module_name, name)] = true
      end
    end
    for name in pairs(panto) do
      if not modules[name] then
        exported_names["panto." .. name] = true
      end
    end
    local documented_names = tables.filter(tables.list_keys(documented_members), function(name)
      return name:find "^panto%."
    end)
    assert.same(tables.list_keys(exported_names), documented_names)
  end)

  it("has a section for each module in lua/panto", function()
    local expected_files = { "init.lua", "kernel" }
    for _, module_name in ipairs(list_module_names()) do
      table.insert(expected_files, module_name:lower() .. ".lua")
    end
    table.sort(expected_files)
    assert.same(expected_files, (fs.list(test_homes.checkout .. "/lua/panto")))
  end)

  it("includes every released name", function()
    for prefix, names in pairs(RELEASED_NAMES) do
      for name in names:gmatch "%S+" do
        assert.is_true(documented_members[prefix .. name], prefix .. name)
      end
    end
  end)
end)

describe("an export table", function()
  it("defines no function", function()
    for _, module_name in ipairs(list_module_names()) do
      local code = strip_comments(read_checkout_file(("lua/panto/%s.lua"):format(module_name:lower())))
      assert.is_nil(code:find "%f[%w]function%f[%W]", module_name)
    end
  end)

  it("hides the internal functions of its module", function()
    assert.is_function(require("std.system.async").get_current_task)
    assert.is_nil(panto.async.get_current_task)
    assert.is_nil(panto.ext.get_config)
    assert.is_nil(panto.kernel)
  end)
end)

describe("a shipped entry", function()
  local sources = list_entry_sources()

  it("uses only exported names", function()
    assert.equal("", collect_violations(sources, find_undocumented_names))
  end)

  it("uses only documented members of contexts, agents and sessions", function()
    local violations = collect_violations(sources, function(code)
      local names = {}
      for receiver, type_names in pairs(RECEIVER_TYPES) do
        for member in code:gmatch("%f[%w_]" .. receiver .. "[.:]([%w_]+)") do
          local matching_types = tables.filter(type_names, function(type_name)
            return documented_members[type_name .. "." .. member]
          end)
          if not matching_types[1] then
            table.insert(names, receiver .. "." .. member)
          end
        end
      end
      return names
    end)
    assert.equal("", violations)
  end)

  it("calls only documented methods and those that entries define", function()
    local defined_methods = {}
    for _, code in pairs(sources) do
      for method in code:gmatch "function [%w_]+:([%w_]+)" do
        defined_methods[method] = true
      end
    end
    local violations = collect_violations(sources, function(code)
      local methods = {}
      for method in code:gsub('"[^"\n]*"', '""'):gmatch '[%w_)%]]:([%l_]+) ?[("{]' do
        if not (documented_methods[method] or defined_methods[method] or string[method]) then
          table.insert(methods, method)
        end
      end
      return methods
    end)
    assert.equal("", violations)
  end)
end)

describe("the manual", function()
  local pages = list_manual_pages()

  it("mentions only exported names", function()
    assert.equal("", collect_violations(pages, find_undocumented_names))
  end)

  it("has only Lua examples that compile", function()
    local block_count = 0
    local violations = collect_violations(pages, function(page)
      local errors = {}
      for code in page:gmatch "```lua\n(.-)```" do
        block_count = block_count + 1
        local chunk, err = load(code)
        if not chunk then
          table.insert(errors, err)
        end
      end
      return errors
    end)
    assert.equal("", violations)
    assert.is_true(block_count > 0)
  end)
end)

describe("the examples directory", function()
  it("uses only exported names", function()
    local sources = {}
    for _, path in
      ipairs(assert(panto.search.files(panto.path.resolve("examples", test_homes.checkout), { globs = { "*.lua" } })))
    do
      sources[path] = strip_comments(assert(fs.read(path)))
    end
    assert.is_not_nil(next(sources))
    assert.equal("", collect_violations(sources, find_undocumented_names))
  end)
end)
