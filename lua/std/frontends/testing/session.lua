--- A test session: a Workspace with the real agent and loader, in a temporary home and project.
local Environment = require "std.frontends.testing.environment"
local ExtensionHost = require "std.extensions.host"
local Workspace = require "std.workspace"
local async = require "std.system.async"
local commands = require "std.workspace.commands"
local fs = require "std.system.fs"
local mock_model = require "std.frontends.testing.mock_model"
local mock_ui = require "std.frontends.testing.mock_ui"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local OPTION_NAMES <const> = { "answers", "close_previous", "config", "files", "replies", "sources" }

---@class panto.TestOptions
---@field sources? string[] The sources to load besides the shipped entries. The default is the working directory.
---@field replies? panto.TestReply[] The model's replies, one for each request.
---@field answers? any[] The responses to dialogs, in order: a boolean, a choice's label or index, or text.
---@field files? table<string, string> The content of the project's files, by path.
---@field config? string The content of the user's config.toml.
---@field close_previous? boolean If false, the sessions that are open stay open. The default is true.

---@class panto.TestSession
---@field private conversation panto.Conversation
---@field agent panto.Agent
---@field dir string The project's directory.
---@field events panto.Event[] The agent's events so far.
---@field requests panto.ProtocolRequest[] The requests that the model received.
---@field notices string[] The notices that were shown.
---@field questions string[] The titles of the dialogs that were shown.
---@field private replies panto.TestReply[]
---@field private environment panto.TestEnvironment
---@field private extensions panto.ExtensionHost
local Session = {}
Session.__index = Session

--- Process-wide, so that the runner can close the sessions that a test leaves open.
---@type panto.TestSession[]
local open_sessions = {}

--- Directs the running task's API calls to this session until the returned value is closed.
---@private
---@return table
function Session:enter_context()
  self.environment:set_variables()
  return self.extensions:enter_context()
end

--- Runs a turn and returns its result. Raises if the turn fails; `session.agent:run` returns the error instead.
---@async
---@param prompt string|panto.Block[]
---@param replies? panto.TestReply[] Appended to the remaining replies.
---@return panto.Result result
function Session:run(prompt, replies)
  local _ <close> = self:enter_context()
  tables.extend(self.replies, replies or {})
  local result, err = self.agent:run(prompt)
  return result or error(err, 2)
end

--- Makes the model call one tool, with the schema validation and hooks of any other call.
---@async
---@param tool string The tool's declared name.
---@param input? table
---@return string output
---@return boolean is_error
function Session:call(tool, input)
  table.insert(self.replies, 1, { tool = tool, input = input })
  table.insert(self.replies, 2, "Done.")
  self:run("Call " .. tool)
  local results = self:events_of "tool_result"
  return results[#results].output, results[#results].is_error or false
end

--- Runs a line such as `/name arguments`, and then the prompts that the command sends. Raises if no extension
--- registers the command.
---@async
---@param line string
---@return string? output
---@return string? err
function Session:command(line)
  local _ <close> = self:enter_context()
  local action = commands.classify_line(self.conversation, line)
  if not action.command then
    error("no extension registers the command " .. line:match "^%S*", 2)
  end
  local result, err = commands.run_command(self.conversation, action.command, action.arguments)
  if not result then
    return nil, err
  end
  for _, prompt in ipairs(result.prompts) do
    self:run(prompt)
  end
  return result.output
end

--- Returns the events so far that have the type `event_type`.
---@param event_type string
---@return panto.Event[] events
function Session:events_of(event_type)
  return tables.filter(self.events, function(event)
    return event.type == event_type
  end)
end

--- Returns the content of a file of the project, or nil if it cannot be read.
---@param path string
---@return string? content
function Session:read(path)
  return (fs.read(paths.absolute(path, self.dir)))
end

--- Runs the `shutdown` hooks, ends what the extensions started, and deletes the temporary files.
---@async
function Session:close()
  if not tables.find_index(open_sessions, self) then
    return
  end
  tables.remove_value(open_sessions, self)
  self.environment:set_variables()
  if self.conversation then
    async.shield(self.conversation.workspace.close, self.conversation.workspace)
  end
  async.shield(self.extensions.close, self.extensions)
  self.environment:close()
end
Session.__close = Session.close

---@async
---@package
---@param options panto.TestOptions
function Session:open_workspace(options)
  local sources = tables.map(options.sources or { "." }, paths.resolve)
  for _, source in ipairs(sources) do
    assert(fs.stat(source))
  end
  self.environment:write_files(options.config or "", options.files or {})
  self.extensions.ui_hub:attach_backend(mock_ui.create_backend(options.answers, self.notices, self.questions))
  self.extensions.registry:add_item(
    "protocol",
    mock_model.PROTOCOL,
    mock_model.create_protocol(self.replies, self.requests)
  )
  local workspace, err =
    Workspace.open { extensions = self.extensions, cwd = self.dir, trust = true, sources = sources, reloadable = true }
  if not workspace then
    error(tostring(err), 0)
  elseif self.extensions.report.problems[1] then
    error(table.concat(self.extensions.report.problems, "\n"), 0)
  end
  self.conversation = assert(workspace:create_conversation { omits_builtin_commands = true })
  self.agent = self.conversation.agent
  self.agent.on_send = nil -- The conversation is never started, so the agent runs the prompts of `ctx.send` itself.
  self.agent:listen(function(event)
    table.insert(self.events, event)
  end)
  self.agent:start()
end

--- Closes every open session.
---@async
function M.close_sessions()
  while open_sessions[1] do
    open_sessions[#open_sessions]:close()
  end
end

--- Loads the extension into a new workspace and creates an agent. Raises if an entry does not load. Assign the result
--- to a `<close>` variable.
---@async
---@param options? panto.TestOptions
---@return panto.TestSession session
function M.start(options)
  options = options or {}
  for name in pairs(options) do
    if not tables.find_index(OPTION_NAMES, name) then
      error(("testing.start has no option %s%s"):format(name, text.format_suggestion(tostring(name), OPTION_NAMES)), 2)
    end
  end
  if options.close_previous ~= false then
    M.close_sessions()
  end
  local environment = Environment.new()
  local session = setmetatable({
    environment = environment,
    extensions = ExtensionHost.new(),
    dir = environment.project_directory,
    replies = tables.copy_list(options.replies or {}),
    events = {},
    requests = {},
    notices = {},
    questions = {},
  }, Session)
  table.insert(open_sessions, session)
  local ok, err = pcall(session.open_workspace, session, options)
  if not ok then
    session:close()
    error(err, 0)
  end
  return session
end

return M
