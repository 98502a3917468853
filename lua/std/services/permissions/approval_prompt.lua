--- The dialog that asks the user to approve one capability.
local capabilities = require "std.services.permissions.capability"
local evaluator = require "std.services.permissions.evaluator"
local glob = require "std.util.glob"
local json = require "std.json"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@class panto.ApprovalChoice
---@field label string
---@field description? string
---@field duration? "once"|"session"|"always" Nil for a denial.
---@field kind "allow_once"|"allow_always"|"reject_once" For front ends that draw their own buttons.
---@field patterns? string[]
---@field has_instructions? boolean A denial for which the user types what the model should do instead.

local ACTION_TEMPLATES <const> = {
  ["fs:read"] = "read %s",
  ["fs:write"] = "write to %s",
  ["shell:exec"] = "run `%s`",
  ["shell:unconfined"] = "run `%s` outside the sandbox",
  ["net:fetch"] = "fetch from %s",
  ["net:private"] = "reach the private address %s",
  ["env:read"] = "read the variable %s",
}

--- Ranges of code points that a terminal or an editor displays as nothing, or as an ordinary space or line break.
local INVISIBLE_RANGES <const> = {
  { 0x00, 0x08 },
  { 0x0B, 0x1F },
  { 0x7F, 0xA0 },
  { 0xAD, 0xAD },
  { 0x34F, 0x34F },
  { 0x61C, 0x61C },
  { 0x115F, 0x1160 },
  { 0x180B, 0x180F },
  { 0x2000, 0x200F },
  { 0x2028, 0x202F },
  { 0x205F, 0x206F },
  { 0x3164, 0x3164 },
  { 0xFE00, 0xFE0F },
  { 0xFEFF, 0xFEFF },
  { 0xFFA0, 0xFFA0 },
  { 0xE0000, 0xE0FFF },
}

--- Returns `source` with each invisible character replaced by its code point, as in `<U+001B>`.
---@param source string
---@return string
local function escape_invisible(source)
  local escaped = text.to_valid_utf8(source):gsub("[^\t\n -~][\x80-\xBF]*", function(character)
    local code_point = utf8.codepoint(character)
    for _, range in ipairs(INVISIBLE_RANGES) do
      if code_point >= range[1] and code_point <= range[2] then
        return ("<U+%04X>"):format(code_point)
      end
    end
  end)
  return escaped
end

--- Returns `source` as one line of about `max_bytes` at most, in which line breaks stay visible.
---@param source string
---@param max_bytes integer
---@return string
local function format_line(source, max_bytes)
  return text.summary((escape_invisible(source):gsub("\n", "␊")), max_bytes)
end

--- Returns the patterns that a lasting approval of `missing` adds.
---@param missing panto.MissingCapability
---@return string[]
local function list_approval_patterns(missing)
  local kind = missing.capability.kind
  local pattern = evaluator.create_grant_pattern(missing)
  if missing.command_prefix then
    pattern = ("%s:%s **"):format(kind, glob.escape_literal(missing.command_prefix))
  end
  if kind == "shell:unconfined" then
    -- Permission to run a command outside the sandbox implies permission to run it.
    return { pattern, (pattern:gsub("^shell:unconfined", "shell:exec")) }
  end
  return { pattern }
end

---@param missing panto.MissingCapability
---@return string
local function describe_approval_scope(missing)
  if missing.command_prefix then
    return ("Commands that start with `%s`"):format(format_line(missing.command_prefix, 60))
  elseif missing.requested.text:find "^shell:" then
    return "Exactly this command"
  end
  return format_line(missing.capability.text .. (missing.directory and "/**" or ""), 80)
end

--- Returns the choice that approves the directory of a file, unless that directory contains the home directory.
---@param missing panto.MissingCapability
---@param rules panto.Rules
---@return panto.ApprovalChoice?
local function create_directory_choice(missing, rules)
  local capability = missing.capability
  if missing.directory or missing.is_protected or not capabilities.is_file_access(capability) then
    return nil
  end
  local directory = paths.dirname(capability.subject)
  if paths.inside(rules.home, directory) then
    return nil
  end
  return {
    label = "Allow the folder for this session",
    description = format_line(paths.display(directory), 80),
    duration = "session",
    kind = "allow_always",
    patterns = { ("%s:%s/**"):format(capability.kind, glob.escape_literal(directory)) },
  }
end

--- Returns the choices. Among those of one `kind`, the shortest and narrowest approval comes first.
---@param missing panto.MissingCapability
---@param rules panto.Rules
---@return panto.ApprovalChoice[]
local function list_choices(missing, rules)
  local choices = { { label = "Allow once", duration = "once", kind = "allow_once" } }
  if not missing.is_read_only then
    local lasting_choice = {
      description = describe_approval_scope(missing),
      kind = "allow_always",
      patterns = list_approval_patterns(missing),
    }
    table.insert(choices, tables.merge(lasting_choice, { label = "Allow for this session", duration = "session" }))
    table.insert(choices, tables.merge(lasting_choice, { label = "Always allow here", duration = "always" }))
    local directory_choice = create_directory_choice(missing, rules)
    if directory_choice then
      table.insert(choices, directory_choice)
    end
  end
  table.insert(choices, { label = "Deny", kind = "reject_once" })
  table.insert(choices, { label = "Deny with instructions", kind = "reject_once", has_instructions = true })
  return choices
end

--- Returns the parts that describe `call`: its tool's preview, or the body of its view, or else its input.
---@param agent panto.Agent
---@param call panto.CallDescription
---@return panto.ViewPart[]
local function describe_call(agent, call)
  local ok, parts = pcall(call.preview or error, call.input, agent:create_context())
  if not (ok and type(parts) == "table") then
    local view = agent.host.ui.describe({ name = call.name, input = call.input }, call.view)
    parts = view and view.body
  end
  parts = tables.filter(type(parts) == "table" and parts or {}, function(part)
    return type(part) == "table" and (part.text or part.code or part.markdown or part.diff) ~= nil
  end)
  if not parts[1] and call.input then
    return { { code = json.try_encode(call.input) or "", path = "input.json" } }
  end
  return parts
end

--- Returns the dialog's body: the complete command line, or else the capability and the call.
---@param agent panto.Agent
---@param missing panto.MissingCapability
---@param call panto.CallDescription
---@return panto.ViewPart[]
local function create_body(agent, missing, call)
  local parts
  if missing.requested.class == "shell" then
    parts = { { code = missing.requested.subject, path = "command.sh" } }
  else
    parts = tables.concat_lists({ { text = missing.capability.text } }, describe_call(agent, call))
  end
  if missing.reason then
    table.insert(parts, { text = "Asked because " .. missing.reason .. "." })
  end
  return tables.map(parts, function(part)
    local escaped = tables.merge(part)
    for _, field in ipairs { "code", "text" } do
      if type(part[field]) == "string" then
        escaped[field] = escape_invisible(part[field])
      end
    end
    return escaped
  end)
end

---@param agent panto.Agent
---@param call panto.CallDescription
---@return string
local function describe_requester(agent, call)
  if not agent.parent then
    return call.name
  end
  local subagent = agent.label and ('the subagent "%s"'):format(text.summary(agent.label, 50)) or "a subagent"
  return ("%s, for %s,"):format(call.name, subagent)
end

---@param capability panto.Capability
---@return string
local function describe_action(capability)
  local template = ACTION_TEMPLATES[capability.kind]
  if not template then
    return "use " .. format_line(capability.text, 100)
  end
  local subject = capability.class == "fs" and paths.display(capability.subject) or capability.subject
  return template:format(format_line(subject, 100))
end

--- Returns the user's choice, or nil if the dialog was dismissed.
---@async
---@param agent panto.Agent
---@param missing panto.MissingCapability
---@param rules panto.Rules
---@param call panto.CallDescription
---@return panto.ApprovalChoice? choice
---@return string? instructions What the user typed for the model after a denial.
function M.show_prompt(agent, missing, rules, call)
  local title = ("Allow %s to %s?"):format(describe_requester(agent, call), describe_action(missing.capability))
  local options = { body = create_body(agent, missing, call), full_body = true }
  if call.id then
    options.call = { input = call.input }
    -- A subagent's call has no row in the front end, and its id may equal that of another agent's call.
    if agent == agent.host.main_account then
      options.call.id = call.id
    end
  end
  local choice = agent.host.ui.select(title, list_choices(missing, rules), options)
  if choice and choice.has_instructions then
    return choice, agent.host.ui.input "What should the agent do instead?"
  end
  return choice
end

return M
