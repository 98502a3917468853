--- `panto models list|sync`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"

local catalog_sync = lazy_require "std.services.models.sync"
local model_resolver = lazy_require "std.services.models.resolve"
local models = lazy_require "std.services.models"
local paths = lazy_require "std.system.path"
local progress = lazy_require "std.cli.progress"

local HEADER_ROW <const> = { "MODEL", "SENT AS", "CONTEXT", "$/M IN", "$/M OUT", "REASONING" }

---@param token_count? integer
---@return string
local function format_token_count(token_count)
  if not token_count then
    return "-"
  elseif token_count >= 1e6 then
    return ("%.3gM"):format(token_count / 1e6)
  elseif token_count >= 1000 then
    return ("%dk"):format(token_count // 1000)
  end
  return tostring(token_count)
end

---@param price? number
---@return string
local function format_price(price)
  return price and ("%g"):format(price) or "-"
end

---@param row panto.ModelRow
---@return string[]
local function format_cells(row)
  local prices = row.pricing or {}
  local wire_model = row.id ~= row.alias and row.id or ""
  return {
    row.ref,
    wire_model,
    format_token_count(row.context_window),
    format_price(prices.input),
    format_price(prices.output),
    table.concat(row.reasoning_levels or {}, " "),
  }
end

---@param options table<string, any>
local function print_models(options)
  command_helpers.check_argument_count("models", options, 2)
  local config = command_helpers.load_config(options)
  local all_rows, err = models.list_models(config)
  console.check_usage(not err, err)
  local query = (options[2] or ""):lower()
  local rows = tables.filter(all_rows, function(row)
    return (row.ref .. " " .. row.id):lower():find(query, 1, true)
  end)
  if options.json then
    console.print_json(json.array(rows))
  elseif rows[1] then
    console.print_table(tables.extend({ HEADER_ROW }, tables.map(rows, format_cells)))
  elseif next(config.providers) then
    console.print_warning "no models to list; `panto models sync` fetches a catalog, and --model PROVIDER:ID takes any id"
  else
    console.print_warning(model_resolver.describe_missing_provider(config))
  end
end

---@async
---@param options table<string, any>
local function sync_catalog(options)
  command_helpers.check_argument_count("models", options, 1)
  local config = command_helpers.load_config(options)
  if not next(config.providers) then
    console.exit_command(console.BAD_USAGE, model_resolver.describe_missing_provider(config))
  end
  local report_progress = progress.create_reporter()
  local report, err = catalog_sync.sync_models(config, report_progress)
  report_progress()
  report = console.check_result(report, ("the sync failed, and models.toml is unchanged: %s"):format(err))
  if options.json then
    console.print_json(report)
    return
  end
  console.print_table(tables.map(report.providers, function(provider)
    return { provider.name, text.format_count(provider.models, "model"), provider.note or "" }
  end))
  console.print_line("wrote " .. paths.display(report.file))
end

local ACTIONS <const> = { list = print_models, sync = sync_catalog }

---@type panto.Subcommand
return {
  summary = "List models, or fetch their limits and prices",
  usage = "models list [TEXT] [--json]\nmodels sync [--json]",
  choices = tables.list_keys(ACTIONS),
  flags = command_helpers.FLAGS,
  details = "`list` shows the models of each usable provider, or those whose name contains TEXT.\n"
    .. "`sync` rebuilds the base models.toml from models.dev, or from [models] catalog_url.",
  ---@async
  run = function(options)
    local run_action = command_helpers.select_action("models", ACTIONS, options[1] or "list")
    run_action(options)
  end,
}
