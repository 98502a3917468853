--- `panto config [KEY]`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"

local config_report = lazy_require "std.services.config.report"
local paths = lazy_require "std.system.path"
local settings_report = lazy_require "std.cli.settings_report"

local COMMENT_COLUMN <const> = 64

---@param rows panto.SettingRow[]
---@param cwd string
local function print_rows(rows, cwd)
  for _, row in ipairs(rows) do
    local line = config_report.format_row(row)
    local padding = (" "):rep(COMMENT_COLUMN - (utf8.len(line) or #line))
    console.print_line(("%s%s  # %s"):format(line, padding, paths.display(assert(row.file), cwd)))
  end
end

---@param notes panto.KeyNote[]
local function print_notes(notes)
  for _, note in ipairs(notes) do
    console.print_line("# " .. note.message)
  end
end

---@param options table<string, any>
local function print_settings(options)
  command_helpers.check_argument_count("config", options, 1)
  local requested_key = options[1]
  local config = command_helpers.load_config(options)
  local rows = tables.filter(config_report.list_merged_settings(config), function(row)
    return not requested_key or text.starts_with(row.key .. ".", requested_key .. ".")
  end)
  local unknown_keys, err = settings_report.find_unknown_keys(config)
  console.check_usage(not err, err)
  local omitted_keys = settings_report.list_omitted_keys(config)
  if options.json then
    console.print_json {
      settings = json.array(tables.map(rows, function(row)
        return { key = row.key, value = row.value, file = row.file }
      end)),
      unknown = json.array(unknown_keys),
      left_out = json.array(omitted_keys),
      warnings = json.array(config.warnings),
    }
  else
    print_rows(rows, config.cwd)
    print_notes(unknown_keys)
    print_notes(omitted_keys)
  end
  console.check_result(rows[1], ("%s is not set"):format(requested_key))
end

---@type panto.Subcommand
return {
  summary = "Show the merged settings, each with its file",
  usage = "config [KEY] [--json]",
  flags = command_helpers.FLAGS,
  details = "KEY narrows the list to a table or a setting, such as `providers.openai`. Secrets are masked.",
  run = print_settings,
}
