--- `panto sessions list|show|export`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local export = lazy_require "std.services.session.export"
local fs = lazy_require "std.system.fs"
local paths = lazy_require "std.system.path"
local store = lazy_require "std.services.session.store"

local FORMAT_BY_NAME <const> = { markdown = "markdown", md = "markdown", html = "html" }

--- Reads the session that the argument names, or else the latest one of this directory, and prints its warnings.
---@param options table<string, any>
---@return panto.Session
local function read_selected_session(options)
  local cwd = console.check_result(uv.cwd())
  local path = console.check_usage(store.find_session(options[2], cwd))
  local session = console.check_result(store.read_session(path))
  for _, warning in ipairs(session.warnings) do
    console.print_warning(warning)
  end
  return session
end

---@async
---@param options table<string, any>
local function list_sessions(options)
  local cwd
  if not options.all then
    cwd = console.check_result(uv.cwd())
  end
  local query = table.concat(options, " ", 2)
  local summaries = console.check_result(store.search_sessions(cwd, query))
  if options.json then
    console.print_json(json.array(summaries))
  elseif summaries[1] then
    console.print_table(tables.map(summaries, function(summary)
      local row = { summary.id, os.date("%Y-%m-%d %H:%M", math.floor(summary.modified)) }
      if options.all then
        table.insert(row, paths.display(summary.cwd or "?"))
      end
      table.insert(row, text.summary(summary.title or "(damaged header)", 70))
      return row
    end))
  elseif query ~= "" then
    local hint = options.all and "" or "; --all searches those of every directory"
    console.print_warning(("no session contains %q%s"):format(query, hint))
  elseif options.all then
    console.print_warning "there are no sessions"
  else
    console.print_warning "this directory has no sessions; --all lists those of every directory"
  end
end

--- Prints one entry at a time, since the session may not fit in memory.
---@param session panto.Session
local function print_session_json(session)
  local header = json.encode(tables.merge(session.header, { usage = session.usage, cost = session.cost }))
  io.stdout:write(header:sub(1, -2), ',"entries":[')
  for index, entry in ipairs(session:path()) do
    io.stdout:write(index > 1 and "," or "", json.encode(entry))
  end
  io.stdout:write "]}\n"
end

---@param session panto.Session
---@param format_name "markdown"|"html"|"text"
local function print_session(session, format_name)
  for chunk in export.iterate_chunks(session, format_name) do
    io.stdout:write(chunk)
  end
end

---@param options table<string, any>
local function show_session(options)
  local session = read_selected_session(options)
  if options.json then
    print_session_json(session)
  else
    print_session(session, "text")
  end
end

---@param options table<string, any>
local function export_session(options)
  local format_name = options.format or export.get_format_name(options.output or "")
  local session = read_selected_session(options)
  if options.output then
    console.check_result(fs.write(options.output, export.iterate_chunks(session, format_name)))
  else
    print_session(session, format_name)
  end
end

local ACTIONS <const> = { list = list_sessions, show = show_session, export = export_session }

---@type panto.Subcommand
return {
  summary = "List, search, show and export saved sessions",
  usage = "sessions list [TEXT] [--all] [--json]\nsessions show [ID] [--json]\nsessions export [ID] [--format FORMAT] [-o FILE]",
  choices = tables.list_keys(ACTIONS),
  flags = {
    { name = "all", help = "List the sessions of every directory" },
    {
      name = "format",
      value = "FORMAT",
      choices = { "markdown", "html" },
      parse = function(value)
        return FORMAT_BY_NAME[value], "markdown or html"
      end,
      help = "markdown or html; the default follows the extension of FILE",
    },
    { name = "output", short = "o", value = "FILE", takes_path = true, help = "Write the export to a file" },
    console.JSON_FLAG,
  },
  details = "With TEXT, only the sessions whose title or messages contain it are listed.\n"
    .. "An ID may be shortened to a prefix. The default is the latest session of this directory.",
  run = function(options)
    local run_action = command_helpers.select_action("sessions", ACTIONS, options[1] or "list")
    if run_action ~= list_sessions then
      command_helpers.check_argument_count("sessions", options, 2)
    end
    run_action(options)
  end,
}
