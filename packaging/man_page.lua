--- Prints the man page, panto(1), from the command line's own tables: panto lua packaging/man_page.lua
local host = require "panto.kernel.host"
local command_spec = require "std.cli.command_spec"

local ENVIRONMENT <const> = {
  { "ANTHROPIC_API_KEY, OPENAI_API_KEY", "Either one is enough to start." },
  { "XDG_CONFIG_HOME, XDG_DATA_HOME", "Replace ~/.config and ~/.local/share." },
  { "PANTO_DEBUG", "If set, an error comes with its traceback." },
}
local FILES <const> = {
  { "~/.config/panto/", "Your config.toml, prompts and extensions." },
  { ".panto/", "The same for one project. What could run code needs `panto trust`." },
  { "~/.local/share/panto/", "Shipped prompts and entries, sessions, logins and the rocks tree." },
}
local STATUSES <const> = {
  { "0", "Done." },
  { "1", "The run failed." },
  { "2", "Bad usage or configuration." },
  { "130, 143", "Ended by SIGINT or SIGTERM." },
}

--- Returns `line` as one line of roff, with `code` in bold.
---@param line string
---@return string
local function escape_roff(line)
  local escaped =
    line:gsub("[\\'~^-]", { ["\\"] = "\\e", ["'"] = "\\(aq", ["~"] = "\\(ti", ["^"] = "\\(ha", ["-"] = "\\-" })
  return (escaped:gsub("`([^`]+)`", "\\fB%1\\fR"):gsub("^%.", "\\&."))
end

---@param term string
---@param meaning string
local function print_item(term, meaning)
  print(".TP\n" .. term .. "\n" .. escape_roff(meaning))
end

---@param command panto.CommandSpec
local function print_usage(command)
  for _, form in ipairs(command.forms) do
    print(".SY panto\n" .. escape_roff(form))
  end
  print ".YS"
end

---@param command panto.CommandSpec
local function print_flags(command)
  for _, flag in ipairs(command.flags) do
    local value = ""
    if flag.value then
      value = (flag.optional and " [\\fI%s\\fR]" or " \\fI%s\\fR"):format(flag.value)
    end
    if flag.name ~= "help" or command.name == "" then
      print_item(escape_roff("`" .. table.concat(flag.spellings, "`, `") .. "`") .. value, flag.help)
    end
  end
end

local agent, subcommands = command_spec.build_specs(require "std.cli.subcommands")
local date = os.date("!%Y-%m-%d", math.tointeger(tonumber(os.getenv "SOURCE_DATE_EPOCH" or "")))
print(('.TH PANTO 1 %s "panto %s" "User Commands"\n.nh\n.ad l'):format(date, host.version))
print(".SH NAME\n" .. escape_roff((agent.summary:gsub(":", " -", 1))))
print ".SH SYNOPSIS"
print_usage(agent)
print ".SH DESCRIPTION"
print(escape_roff "panto has a language model read, edit and run things in the working directory.")
print(
  escape_roff "It opens a terminal interface, or with `-p` prints the answer and exits. Piped input is added to the prompt."
)
print ".SH OPTIONS"
print_flags(agent)
print ".SH COMMANDS"
for _, command in ipairs(subcommands) do
  print(".SS " .. command.name)
  print_usage(command)
  print(".PP\n" .. escape_roff(command.summary) .. ".")
  for line in (command.details or ""):gmatch "[^\n]+" do
    print(escape_roff(line))
  end
  print_flags(command)
end
for _, section in ipairs { { "EXIT STATUS", STATUSES }, { "ENVIRONMENT", ENVIRONMENT }, { "FILES", FILES } } do
  print(".SH " .. section[1])
  for _, row in ipairs(section[2]) do
    print_item(escape_roff("`" .. row[1] .. "`"), row[2])
  end
end
print ".SH SEE ALSO"
print(escape_roff "A release has the whole manual, as Markdown, in share/doc/panto/docs.")
