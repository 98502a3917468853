-- Writes plugins into the user layer of a test home, and runs them through the real binary.
local json = require "std.json"
local model_server = require "support.model_server"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local M = {}

-- `body` is that of `new(config, deps)`. Returns the directory.
function M.write_plugin(test_home, name, manifest, body, root)
  local directory = (root or test_home.user .. "/plugins") .. "/" .. name
  test_home:write(directory .. "/plugin.toml", ("name = %q\n%s"):format(name, manifest or ""))
  test_home:write(
    directory .. "/init.lua",
    ("return { new = function(config, deps) %s\nend }"):format(body or "return {}")
  )
  return directory
end

-- Writes a plugin whose one tool, which has the same name, evaluates the Lua that it is given.
function M.write_evaluator(test_home, name, manifest, root)
  local body = [[
    _G.config, _G.deps = config, deps
    return { tools = { { name = %q, handler = function(input) return assert(load(input.code, "=code"))() end } } }]]
  return M.write_plugin(test_home, name, manifest, body:format(name), root)
end

function M.assemble_wasm(test_home, directory, file, text)
  local source = test_home:write(test_home.root .. "/module.wat", text)
  local result = test_home:run_program { "wat2wasm", source, "-o", directory .. "/" .. file }
  assert(result.code == 0, result.stderr)
end

function M.write_wasm_plugin(test_home, name, manifest, text)
  local directory = test_home.user .. "/plugins/" .. name
  test_home:write(
    directory .. "/plugin.toml",
    ('name = %q\nplugin_type = "wasm"\nentry = "m.wasm"\n%s'):format(name, manifest)
  )
  M.assemble_wasm(test_home, directory, "m.wasm", text)
end

-- Has the model make the calls, one for each reply. Returns their results, the run and the server's requests.
function M.run_tool_calls(test_home, calls, options)
  options = options or {}
  local script = tables.map(calls, function(call)
    return { calls = { { name = call[1], input = call[2] or {} } } }
  end)
  script[#script + 1] = "done"
  local server <close> = model_server.start(script)
  test_home:configure(server:format_config() .. "\n" .. (options.config or ""))
  local run = test_home:run(tables.extend({ "-p", "--json", "--no-session", "go", env = options.env }, options))
  assert(run.code == 0, run.stderr)
  local results = tables.filter(test_homes.decode_json_lines(run.stdout), function(event)
    return event.type == "tool_result"
  end)
  return results, run, server.requests
end

-- Returns the output of each snippet in an evaluator, and the run.
function M.evaluate_snippets(test_home, name, snippets, options)
  local calls = tables.map(snippets, function(code)
    return { name, { code = code } }
  end)
  local results, run = M.run_tool_calls(test_home, calls, options)
  return tables.map(results, function(result)
    return result.output
  end), run
end

-- Returns the rows of `panto plugin list` by name, and in order.
function M.list_plugins(test_home)
  local result = test_home:run { "plugin", "list", "--json" }
  assert(result.code == 0, result.stderr)
  local rows = assert(json.decode(result.stdout))
  local by_name = {}
  for _, row in ipairs(rows) do
    by_name[row.name] = row
  end
  return by_name, rows
end

M.assert_contains = require("support.agent_fixture").assert_contains

return M
