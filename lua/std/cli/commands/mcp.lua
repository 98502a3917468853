--- `panto mcp add|list|login|logout|remove`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"

local browser_login = lazy_require "std.cli.browser_login"
local config_editor = lazy_require "std.services.config.config_editor"
local config_file = lazy_require "std.services.config.config_file"
local http = lazy_require "std.system.http"
local mcp_login = lazy_require "std.services.auth.mcp_login"
local mcp_servers = lazy_require "std.services.config.mcp_servers"
local schema = lazy_require "std.services.config.schema"
local secrets = lazy_require "std.system.secrets"

---@param pattern string Captures a name and a value.
---@param expected string
---@return fun(argument: string): string[]?, string?
local function create_pair_parser(pattern, expected)
  return function(argument)
    local pair = { argument:match(pattern) }
    return pair[1] and pair, expected
  end
end

---@type panto.Flag[]
local FLAGS <const> = {
  {
    name = "env",
    value = "NAME=VALUE",
    list = true,
    parse = create_pair_parser("^([%a_][%w_]*)=(.*)$", "NAME=VALUE"),
    help = "With `add`, set a variable for the program",
  },
  {
    name = "header",
    value = "HEADER",
    list = true,
    parse = create_pair_parser("^([%w_-]+):%s*(.*)$", '"NAME: VALUE"'),
    help = 'With `add`, send "NAME: VALUE" to the URL',
  },
  { name = "client-id", value = "ID", help = "With `add`, log in as this OAuth client" },
  { name = "scope", value = "SCOPES", help = "With `login`, also request these scopes" },
}

--- A JSON string is also a TOML string.
---@param key string
---@param pairs_list string[][]
---@return string
local function format_inline_table(key, pairs_list)
  local assignments = tables.map(pairs_list, function(pair)
    return json.encode(pair[1]) .. " = " .. json.encode(pair[2])
  end)
  return ("%s = { %s }"):format(key, table.concat(assignments, ", "))
end

---@param options table<string, any>
---@return string[]
local function format_server_keys(options)
  local target = console.check_usage(options[3], "give a URL, or `-- COMMAND [ARGUMENT...]`, after the name")
  local lines = {}
  if target:find "^https?://" then
    console.check_usage(not (options[4] or options.env), "a URL accepts no further arguments and no --env")
    console.check_usage(target:find("${", 1, true) or http.parse_url(target), "the URL is not valid")
    table.insert(lines, "url = " .. json.encode(target))
  else
    console.check_usage(not (options.header or options.client_id), "--header and --client-id require an http(s) URL")
    table.insert(lines, "command = " .. json.encode(target))
    table.insert(lines, "args = " .. json.encode(json.array(table.move(options, 4, #options, 1, {}))))
  end
  if options.env then
    table.insert(lines, format_inline_table("env", options.env))
  end
  if options.header then
    table.insert(lines, format_inline_table("headers", options.header))
  end
  if options.client_id then
    table.insert(lines, "oauth.client_id = " .. json.encode(options.client_id))
  end
  return lines
end

---@param servers table<string, table>
---@param options table<string, any>
local function add_server(servers, options)
  local name = options[2] or ""
  console.check_usage(name:find "^[%w_-]+$", "give the server a name of letters, digits, `_` and `-`")
  console.check_usage(not servers[name], ("the server %s exists; run `panto mcp remove %s` first"):format(name, name))
  local block = ("\n[mcp.%s]\n%s\n"):format(name, table.concat(format_server_keys(options), "\n"))
  local source = console.check_usage(config_file.parse_source("the new block", block))
  console.check_usage(config_file.validate_source(source, schema.CONFIG, {}))
  console.check_result(config_editor.append_blocks("mcp", name, block))
  console.print_line(("Added %s to %s"):format(name, config_editor.get_path()))
  if source.values.mcp[name].url then
    console.print_line(("If it requires a login, run `panto mcp login %s`"):format(name))
  end
end

--- Returns the name that the argument gives, which must be that of a server.
---@param servers table<string, table>
---@param options table<string, any>
---@return string
local function select_name(servers, options)
  local names = tables.list_keys(servers)
  console.check_usage(names[1], "no MCP server is configured; add one with `panto mcp add`")
  console.check_usage(servers[options[2]], "name one of: " .. table.concat(names, ", "))
  return options[2]
end

---@param name string
---@param block table
---@return panto.OAuthServer? server Nil unless a login is stored for it.
local function find_login(name, block)
  local server = mcp_servers.resolve_oauth_server(name, block)
  return server and mcp_login.has_login(server) and server or nil
end

--- Arguments, paths and queries are omitted, because they often contain a token.
---@param servers table<string, table>
---@param options table<string, any>
local function list_servers(servers, options)
  local summaries = tables.map(tables.list_keys(servers), function(name)
    local block = servers[name]
    local url = block.url and http.parse_url(block.url)
    return {
      name = name,
      transport = block.url and "http" or "stdio",
      target = secrets.redact(block.command or (url and url.origin) or ""),
      enabled = block.enabled ~= false,
      logged_in = find_login(name, block) ~= nil,
    }
  end)
  if options.json then
    console.print_json(json.array(summaries))
  elseif not summaries[1] then
    console.print_line "No MCP server is configured. Add one with `panto mcp add`."
  else
    console.print_table(tables.map(summaries, function(summary)
      local status = summary.logged_in and "logged in" or ""
      return { summary.name, summary.transport, summary.target, summary.enabled and status or "disabled" }
    end))
  end
end

---@async
---@param servers table<string, table>
---@param options table<string, any>
local function run_login(servers, options)
  local name = select_name(servers, options)
  local server = console.check_usage(mcp_servers.resolve_oauth_server(name, servers[name]))
  console.check_result(mcp_login.log_in(server, browser_login.create_prompt_handler(options.json), options.scope))
  if not options.json then
    console.print_line("Logged in to " .. text.inert(name))
  end
end

---@async
---@param servers table<string, table>
---@param options table<string, any>
local function run_logout(servers, options)
  local name = select_name(servers, options)
  local server = console.check_usage(mcp_servers.resolve_oauth_server(name, servers[name]))
  console.check_result(mcp_login.log_out(server))
  console.print_line("Logged out of " .. text.inert(name))
end

---@async
---@param servers table<string, table>
---@param options table<string, any>
local function remove_server(servers, options)
  local name = select_name(servers, options)
  console.check_result(config_editor.remove_block("mcp", name))
  local server = find_login(name, servers[name])
  if server then
    console.check_result(mcp_login.log_out(server))
  end
  console.print_line(("Removed %s from %s"):format(text.inert(name), config_editor.get_path()))
end

local ACTIONS <const> =
  { add = add_server, list = list_servers, login = run_login, logout = run_logout, remove = remove_server }
local ARGUMENT_COUNTS <const> = { list = 1, login = 2, logout = 2, remove = 2 }

---@type panto.Subcommand
return {
  summary = "Add, list or remove MCP servers, or log in to one",
  usage = "mcp add NAME URL\nmcp add NAME -- COMMAND [ARGUMENT...]\nmcp list [--json]\nmcp login NAME\n"
    .. "mcp logout NAME\nmcp remove NAME",
  choices = tables.list_keys(ACTIONS),
  flags = tables.concat_lists(FLAGS, command_helpers.FLAGS),
  details = "`add` and `remove` edit your own config.toml.\n"
    .. "`list` contacts no server; `panto -p /mcp` starts them and shows their state.",
  ---@async
  run = function(options)
    local action_name = options[1] or "list"
    local run_action = command_helpers.select_action("mcp", ACTIONS, action_name)
    command_helpers.check_argument_count("mcp", options, ARGUMENT_COUNTS[action_name] or #options)
    run_action(command_helpers.load_trusted_config(options).mcp or {}, options)
  end,
}
