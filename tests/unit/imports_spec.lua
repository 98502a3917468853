local assets = require "panto.kernel.assets"
local tables = require "std.util.tables"

-- From the highest to the lowest. A module may import only from its own layer and from later ones.
local LAYERS <const> = {
  "std.cli",
  "std.frontends",
  "std.workspace",
  "std.extensions",
  "std.agent",
  "std.services.snapshots",
  "std.services.models",
  "std.services.providers",
  "std.services.permissions",
  "std.services.auth",
  "std.services.packages",
  "std.services.sandbox",
  "std.services.config",
  "std.services.session",
  "std.services.staging",
  "std.services.message",
  "std.services.masking",
  "std.system",
  "std.util",
}

local function get_layer_index(module)
  -- The manual shows this module's name, so it lies outside its layer's directory.
  if module == "std.json" then
    return #LAYERS
  end
  for index, layer in ipairs(LAYERS) do
    if module == layer or module:sub(1, #layer + 1) == layer .. "." then
      return index
    end
  end
end

-- Returns each Lua file below `directory` with its module name and its code, without comments and long strings.
local function list_sources(directory)
  local sources = {}
  for _, path in ipairs(assets.list(directory)) do
    if path:find "%.lua$" then
      local module = path:gsub("^lua/", ""):gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")
      local code = ("\n" .. assets.read(path)):gsub("\n%s*%-%-[^\n]*", "")
      code = code:gsub("%[(=*)%[.-%]%1%]", "")
      table.insert(sources, { path = path, module = module, code = code })
    end
  end
  return sources
end

local function list_imports(source)
  local imports = {}
  for module in source.code:gmatch '[^:]require[ (]+"([%w_.]*[%w_])"' do
    table.insert(imports, module)
  end
  return imports
end

-- Returns "importer -> imported" for each import below `directory` that `is_violation` accepts.
local function find_violations(directory, is_violation)
  local violations = {}
  for _, source in ipairs(list_sources(directory)) do
    for _, imported in ipairs(list_imports(source)) do
      if is_violation(source.module, imported) then
        table.insert(violations, source.module .. " -> " .. imported)
      end
    end
  end
  return table.concat(violations, "\n")
end

describe("the import graph", function()
  it("assigns every module to a layer", function()
    local unassigned = tables.filter(list_sources "lua/std", function(source)
      return not get_layer_index(source.module)
    end)
    assert.equal(nil, unassigned[1] and unassigned[1].path)
  end)

  it("has no import of a module that does not exist", function()
    local modules = {}
    for _, source in ipairs(list_sources "lua") do
      modules[source.module] = true
    end
    local violations = find_violations("lua", function(_, imported)
      return (imported:find "^std%." or imported:find "^panto%.") and not modules[imported]
    end)
    assert.equal("", violations)
  end)

  it("has no upward import", function()
    local violations = find_violations("lua/std", function(importer, imported)
      local is_public_api = imported:find "^panto" and not imported:find "^panto%.kernel%."
      return is_public_api or (get_layer_index(imported) or math.huge) < get_layer_index(importer)
    end)
    assert.equal("", violations)
  end)

  it("has no import of one front end by another", function()
    local violations = find_violations("lua/std/frontends", function(importer, imported)
      local front_end = imported:match "^std%.frontends%.([%w_]+)"
      return front_end and front_end ~= importer:match "^std%.frontends%.([%w_]+)"
    end)
    assert.equal("", violations)
  end)

  it("has no cycle", function()
    local imports, finished, stack, cycles = {}, {}, {}, {}
    for _, source in ipairs(list_sources "lua") do
      imports[source.module] = list_imports(source)
    end
    local function visit_module(module)
      local index = tables.find_index(stack, module)
      if index then
        table.insert(cycles, table.concat(stack, " -> ", index) .. " -> " .. module)
      elseif imports[module] and not finished[module] then
        table.insert(stack, module)
        for _, imported in ipairs(imports[module]) do
          visit_module(imported)
        end
        table.remove(stack)
        finished[module] = true
      end
    end
    for _, module in ipairs(tables.list_keys(imports)) do
      visit_module(module)
    end
    assert.equal("", table.concat(cycles, "\n"))
  end)

  it("is declared at the top of each file", function()
    local violations = {}
    for _, directory in ipairs { "lua/std", "runtime-tree/agent" } do
      for _, source in ipairs(list_sources(directory)) do
        for line in source.code:gmatch "[^\n]+" do
          local has_import = line:find '[^:]require[ (]+"[%w_.]*[%w_]"' or line:find '[^:]require%([%w.]+ %.%. "'
          if has_import and not line:find "^local [%w_]+ = [%w_.]*require[ (]" then
            table.insert(violations, source.path .. ": " .. line)
          end
        end
      end
    end
    assert.equal("", table.concat(violations, "\n"))
  end)

  it("gives shipped entries only the public API", function()
    local violations = find_violations("runtime-tree/agent", function(_, imported)
      return imported ~= "panto" and imported ~= "luv"
    end)
    assert.equal("", violations)
  end)
end)
