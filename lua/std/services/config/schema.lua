--- The schemas of config.toml, state.toml and models.toml.
local validators = require "std.services.config.validators"

local M = {}

local BOOLEAN = validators.BOOLEAN
local STRING = validators.STRING
local TEXT = validators.TEXT
local TEXTS = validators.TEXTS
local URL = validators.URL
local extend_rule = validators.extend_rule

M.STYLES = { "anthropic_messages", "openai_chat", "openai_responses" }

--- In ascending order. `default` leaves the choice to the provider, and `none` is a synonym of `off`.
M.LEVELS = { "off", "minimal", "low", "medium", "high", "xhigh", "max" }
M.LEVEL = validators.create_enum_rule { "default", "none", table.unpack(M.LEVELS) }

local STYLE = validators.create_enum_rule(M.STYLES)
local SECONDS = validators.create_number_rule "a number of seconds from 0 to 4294967295"
local ACCUMULATED_TEXTS = extend_rule(TEXTS, { accumulates = true })
-- A pattern would match no class, and so would disable every approval prompt.
local CLASSES = validators.create_list_rule(
  'a list of classes, such as ["fs:write", "shell"]',
  validators.create_rule('"*" or a class with no wildcard, such as "fs:write"', function(value)
    return value == "*" or TEXT.accepts(value) and not value:find("*", 1, true)
  end)
)
local HEADERS = validators.create_map_rule(
  validators.create_pattern_rule("a string on one line", "^[^\0-\8\10-\31\127]*$"),
  { secret = true }
)
local ENDPOINT = validators.create_table_rule { base_url = URL }

local PROVIDER = validators.create_table_rule {
  style = STYLE,
  base_url = URL,
  auth = TEXT,
  endpoints = validators.create_table_rule {
    anthropic_messages = ENDPOINT,
    openai_chat = ENDPOINT,
    openai_responses = ENDPOINT,
  },
  protocol = TEXT,
  dialect = validators.create_enum_rule { "codex", "chatgpt", "vertex" },
  prompt_cache = BOOLEAN,
  extra_headers = HEADERS,
  model_catalog_name = TEXT,
  default_model = TEXT,
}

--- The fields of an OAuth block in which `${...}` is replaced.
M.OAUTH_FIELDS = {
  "client_id",
  "device_code_url",
  "token_url",
  "device_poll_url",
  "verification_url",
  "scope",
  "redirect_uri",
  "account_id_jwt_claim",
  "exchange_url",
  "exchange_method",
  "exchange_token_path",
  "exchange_expires_path",
  "exchange_base_url_path",
}

--- The additional fields of an `oauth_browser` block.
M.BROWSER_FIELDS = { "authorization_url", "client_secret", "issuer", "resource" }

local AUTH = validators.create_table_rule {
  type = validators.create_enum_rule { "api_key", "oauth_device", "oauth_browser" },
  key = extend_rule(STRING, { secret = true }),
  key_command = TEXT,
  key_header = validators.create_pattern_rule('the name of a header, such as "Authorization"', "^[%w_-]+$"),
  dialect = validators.create_enum_rule { "token", "codex", "chatgpt" },
  token_request_format = validators.create_enum_rule { "form", "json" },
}
for _, field in ipairs(M.OAUTH_FIELDS) do
  AUTH.keys[field] = STRING
end
for _, field in ipairs(M.BROWSER_FIELDS) do
  AUTH.keys[field] = extend_rule(STRING, { secret = field == "client_secret" })
end

local MCP_SERVER = validators.create_table_rule {
  command = TEXT,
  args = validators.create_list_rule("a list of strings", STRING),
  env = validators.create_map_rule(STRING, { secret = true }),
  cwd = TEXT,
  url = TEXT,
  headers = HEADERS,
  oauth = validators.create_table_rule {
    client_id = TEXT,
    client_secret = extend_rule(TEXT, { secret = true }),
    issuer = TEXT,
    scope = STRING,
    redirect_uri = TEXT,
  },
  enabled = BOOLEAN,
  tools = TEXTS,
  timeout = SECONDS,
  start_timeout = SECONDS,
}

--- Returns whether `bindings` passes arguments to a command. A key such as Enter could then run `/export FILE`.
---@param bindings any
---@return boolean
local function has_command_arguments(bindings)
  if type(bindings) ~= "table" then
    return false
  end
  for action in pairs(bindings) do
    if tostring(action):find "^/%S*%s" then
      return true
    end
  end
  return false
end

M.CONFIG = validators.create_table_rule {
  defaults = validators.create_table_rule(
    { model = TEXT, reasoning = M.LEVEL, fallback_models = extend_rule(TEXTS, { trust = true }) },
    { lenient = true }
  ),
  api = validators.create_table_rule {
    timeout = SECONDS,
    retries = validators.create_integer_rule(0),
    overload_timeout = SECONDS,
  },
  compaction = validators.create_table_rule(
    { keep_verbatim = validators.create_integer_rule(0), model = TEXT, avoid_price_tiers = BOOLEAN },
    { lenient = true }
  ),
  tui = validators.create_table_rule {
    theme = TEXT,
    editor = extend_rule(TEXT, { lenient = true, trust = true }),
    tools_collapsed = extend_rule(BOOLEAN, { lenient = true }),
    keys = validators.create_table_rule(nil, { lenient = true, trust_if = has_command_arguments }),
    background = extend_rule(validators.create_enum_rule { "dark", "light" }, { lenient = true }),
    title = extend_rule(BOOLEAN, { lenient = true }),
    notify = extend_rule(BOOLEAN, { lenient = true }),
    notify_after = extend_rule(validators.create_number_rule "a number of seconds", { lenient = true }),
  },
  extensions = validators.create_table_rule({
    allow = ACCUMULATED_TEXTS,
    deny = ACCUMULATED_TEXTS,
    paths = extend_rule(ACCUMULATED_TEXTS, { trust = true }),
    rocks = extend_rule(ACCUMULATED_TEXTS, { trust = true }),
    rocks_servers = extend_rule(TEXTS, { trust = true }),
  }, { lenient = true }),
  providers = validators.create_map_rule(PROVIDER, { trust = true }),
  auth = validators.create_map_rule(AUTH, { trust = true }),
  permissions = validators.create_table_rule(
    { grant = TEXTS, ask = CLASSES, deny = ACCUMULATED_TEXTS, extra_grant = ACCUMULATED_TEXTS, allow_all = BOOLEAN },
    { trust = true }
  ),
  plugins = validators.create_map_rule(
    validators.create_table_rule { grant = TEXTS, config = validators.create_table_rule() },
    { trust = true }
  ),
  sandbox = validators.create_table_rule({
    max_instructions = validators.POSITIVE,
    memory_bytes = validators.POSITIVE,
  }, { trust = true }),
  mcp = validators.create_map_rule(MCP_SERVER, { trust = true }),
  after_edit = validators.create_map_rule(
    validators.create_table_rule { glob = TEXT, command = TEXT, timeout = validators.POSITIVE },
    { trust = true }
  ),
  undo = validators.create_table_rule({
    max_file_mib = validators.POSITIVE,
    max_files = validators.POSITIVE,
    max_project_mib = validators.POSITIVE,
    max_store_mib = validators.POSITIVE,
    keep_days = validators.POSITIVE,
    keep_snapshots = validators.POSITIVE,
  }, { trust = true }),
  check = validators.create_table_rule(
    { command = STRING, max_rounds = validators.create_integer_rule(0), timeout = validators.POSITIVE },
    { trust = true }
  ),
  web_search = validators.create_table_rule({ enabled = BOOLEAN }, { trust = true }),
  cache_warming = validators.create_table_rule({ margin = SECONDS }, { trust = true }),
  update = validators.create_table_rule({ url = URL }, { trust = true }),
  models = validators.create_table_rule({ catalog_url = URL }, { trust = true }),
}

--- The keys that state.toml may hold.
M.STATE = { { "tui", "theme" }, { "defaults", "model" }, { "defaults", "reasoning" }, { "extensions", "rocks" } }

M.PRICES = { "input", "output", "cache_read", "cache_write" }

local PRICE = validators.create_number_rule "a number: US dollars for a million tokens"
local TIER = validators.create_table_rule(
  { above = validators.create_integer_rule(0), input = PRICE, output = PRICE, cache_read = PRICE, cache_write = PRICE },
  {
    expected = "a table with `above`, a number of tokens",
    accepts = function(value)
      return type(value) == "table" and value.above
    end,
  }
)

M.MODELS = validators.create_map_rule(validators.create_map_rule(validators.create_table_rule {
  model = TEXT,
  style = STYLE,
  context_window = validators.create_integer_rule(1),
  max_input_tokens = validators.create_integer_rule(1),
  max_tokens = validators.create_integer_rule(1),
  reasoning_levels = validators.create_list_rule('a list of levels, such as ["low", "high"]', M.LEVEL),
  input = PRICE,
  output = PRICE,
  cache_read = PRICE,
  cache_write = PRICE,
  tiers = validators.create_list_rule("a list of tables", TIER),
  edit_tool = validators.create_enum_rule { "edit", "apply_patch" },
  reasoning = M.LEVEL,
  thinking = validators.create_enum_rule { "disabled", "enabled", "adaptive" },
  effort = validators.create_enum_rule { "low", "medium", "high", "xhigh", "max" },
  thinking_budget_tokens = validators.create_integer_rule(1024),
  api_version = validators.create_pattern_rule('a version such as "2023-06-01"', "^[%w.-]+$"),
}))

return M
