-- MCP servers for a fixture, and an editor for `panto acp`. PANTO_TEST_SDKS names what `scripts/protocol-sdks` prints.
local async = require "std.system.async"
local json = require "std.json"
local jsonrpc = require "std.system.jsonrpc"
local connection = require "std.frontends.acp.connection"
local proc = require "std.system.process"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"

local M = { sdks = os.getenv "PANTO_TEST_SDKS", node = proc.which "node" }

local SERVERS_DIRECTORY = test_homes.checkout .. "/tests/support/protocols/"
M.everything = M.sdks and M.sdks .. "/node_modules/@modelcontextprotocol/server-everything/dist/index.js"

local function get_log_path(fixture, name)
  return ("%s/%s.log"):format(fixture.test_home.root, name)
end

-- Returns the arguments that make panto run faulty_server.lua.
function M.build_faulty_server_arguments(fixture, name, options)
  return { "lua", SERVERS_DIRECTORY .. "faulty_server.lua", get_log_path(fixture, name), json.encode(options or {}) }
end

-- Returns its block for config.toml.
function M.format_faulty_server_config(fixture, name, options)
  local arguments = json.encode(M.build_faulty_server_arguments(fixture, name, options))
  return ("[mcp.%s]\ncommand = %s\nargs = %s\n"):format(name, json.encode(test_homes.binary), arguments)
end

-- Returns the messages that it has received, and the process id of each of its starts.
function M.read_received_messages(fixture, name)
  local lines = test_homes.decode_json_lines(fixture.test_home:read(get_log_path(fixture, name)) or "")
  return lines, tables.map(lines, function(line)
    return line.pid
  end)
end

-- Starts a server that prints its port, and returns its process and that port.
local function start_listening_server(command, port)
  local process = assert(proc.spawn(tables.merge(command, { env = { PORT = port or "0" }, stdout = "pipe" })))
  repeat
    port = assert(process.stdout:read_line()):match "^port (%d+)"
  until port
  return process, port
end

-- Starts the reference server on loopback.
function M.start_reference_server(port)
  return start_listening_server(
    { M.node, "--require", SERVERS_DIRECTORY .. "loopback.cjs", M.everything, "streamableHttp" },
    port
  )
end

-- Starts oauth_server.cjs, and returns its process and the URL of its MCP endpoint.
function M.start_oauth_server()
  local process, port = start_listening_server { M.node, SERVERS_DIRECTORY .. "oauth_server.cjs", M.sdks }
  return process, ("http://127.0.0.1:%s/mcp"):format(port)
end

-- Returns the keys of a block for stateless_server.mjs, and over HTTP its process.
function M.prepare_stateless_server(transport)
  local arguments = { SERVERS_DIRECTORY .. "stateless_server.mjs", M.sdks, transport }
  if transport == "stdio" then
    return ("command = %s\nargs = %s\n"):format(json.encode(M.node), json.encode(arguments))
  end
  local process, port = start_listening_server(tables.extend({ M.node }, arguments))
  return ('url = "http://127.0.0.1:%s/mcp"\n'):format(port), process
end

local Editor = {}
Editor.__index = Editor

function Editor:request(method, params)
  local finished, result, err = async.timeout(120000, function()
    return self.peer:request(method, params)
  end)
  assert(finished, method .. " was not answered")
  return result, err
end

function Editor:request_or_raise(method, params)
  local result, err = self:request(method, params)
  return result or error(("%s: %s"):format(method, err.message), 2)
end

-- Returns the new session's id, and the entire response.
function Editor:open(params)
  local result = self:request_or_raise(
    "session/new",
    tables.merge({ cwd = self.test_home.project, mcpServers = json.array() }, params)
  )
  return result.sessionId, result
end

-- Returns the stop reason.
function Editor:prompt(id, prompt)
  prompt = type(prompt) == "string" and { { type = "text", text = prompt } } or prompt
  local result, err = self:request("session/prompt", { sessionId = id, prompt = prompt })
  return result and result.stopReason, err
end

function Editor:list_updates(kind)
  return tables.filter(self.updates, function(update)
    return update.sessionUpdate == kind
  end)
end

function Editor:text(kind)
  return table.concat(tables.map(self:list_updates(kind or "agent_message_chunk"), function(update)
    return update.content.text
  end))
end

-- Returns the tool calls as an editor would show them, with their updates applied.
function Editor:list_tool_rows()
  return tables.map(self:list_updates "tool_call", function(row)
    for _, update in ipairs(self:list_updates "tool_call_update") do
      row = update.toolCallId == row.toolCallId and tables.merge(row, update) or row
    end
    return row
  end)
end

-- Closes the agent's input, and returns its exit status.
function Editor:quit()
  self.process.stdin:close()
  local status = self.process:wait(60000)
  self.reader_task:join()
  self.process:close()
  assert(not self.violations[1], json.encode(self.violations))
  return status
end
Editor.__close = Editor.quit

-- Starts `panto acp`, behind the SDK's client if that is installed. `options.answer(params)` answers questions.
function M.start_editor(fixture, options)
  options = options or {}
  local command = tables.extend({ test_homes.binary, "acp" }, options)
  if M.sdks and not options.direct then
    command = tables.extend({ M.node, SERVERS_DIRECTORY .. "sdk_client.mjs", M.sdks }, command)
  end
  local streams = { stdin = "pipe", stdout = "pipe", stderr = "pipe", cwd = fixture.test_home.root, env = options.env }
  local process = assert(proc.spawn(fixture.test_home:build_spawn_options(tables.merge(command, streams))))
  local editor =
    { test_home = fixture.test_home, process = process, updates = {}, questions = {}, violations = {}, stderr = "" }
  local function handle_question(params)
    table.insert(editor.questions, params)
    return options.answer(params)
  end
  editor.peer = connection.create_peer(jsonrpc.lines_to(process.stdin), {
    ["session/update"] = function(params)
      table.insert(editor.updates, tables.merge(params.update, { session = params.sessionId }))
    end,
    ["session/request_permission"] = handle_question,
    ["elicitation/create"] = handle_question,
    ["fs/read_text_file"] = options.read_file,
    ["fs/write_text_file"] = options.write_file,
    violation = function(params)
      table.insert(editor.violations, params)
    end,
  })
  editor.peer.options.on_invalid = function(line)
    table.insert(editor.violations, line)
  end
  async.spawn(function()
    for chunk in process.stderr.read, process.stderr do
      editor.stderr = editor.stderr .. chunk
    end
  end)
  editor.reader_task = async.spawn(function()
    editor.peer:read(process.stdout)
    editor.peer:close("the agent ended: " .. editor.stderr)
  end)
  setmetatable(editor, Editor)
  editor.hello =
    editor:request_or_raise("initialize", { protocolVersion = 1, clientCapabilities = options.capabilities })
  return editor
end

-- Returns a handler for permission requests that selects the option whose name starts with `name`.
function M.create_button_answer(name)
  return function(params)
    for _, option in ipairs(params.options) do
      if option.name:sub(1, #name) == name then
        return { outcome = { outcome = "selected", optionId = option.optionId } }
      end
    end
  end
end

M.PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

return M
