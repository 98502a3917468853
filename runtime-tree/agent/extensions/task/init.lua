--- Subagents: a tool that delegates a task to an agent with a separate context.
local prefix = ...
local panto = require "panto"
local runner = panto.lazy_require(prefix .. ".run")

---@class std.task.Profile: panto.Document

---@type table<string, std.task.Profile>
local BUILT_IN_PROFILES <const> = {
  general = { path = "", body = "", fields = { description = "can do all that you can" } },
  explore = {
    path = "",
    body = "Find out what is asked, and change nothing. Cite paths and lines.",
    fields = { description = "reads and searches only", read_only = true },
  },
}

---@return table<string, std.task.Profile> profiles
---@return string[] names
local function load_profiles()
  local profiles, names = {}, {}
  for _, documents in ipairs { BUILT_IN_PROFILES, panto.content.list_documents "agents" } do
    for name, profile in pairs(documents) do
      profiles[name] = profile
    end
  end
  for name in pairs(profiles) do
    table.insert(names, name)
  end
  table.sort(names)
  return profiles, names
end

---@param details { calls: integer, duration_ms: integer?, tokens: integer? } Older sessions store only `calls`.
---@return string
local function format_summary(details)
  local summary = panto.text.format_count(details.calls, "tool call")
  if not (details.duration_ms and details.tokens) then
    return summary
  end
  return ("%s · %.0fs · %d tokens"):format(summary, details.duration_ms / 1000, details.tokens)
end

return {
  name = "std.task",
  activate = function()
    local profiles, names = load_profiles()
    local lines = {
      "Delegates a large, self-contained task to a subagent, which sees only your prompt and returns its final answer. Profiles:",
    }
    for _, name in ipairs(names) do
      table.insert(lines, ("%s: %s"):format(name, panto.text.summary(profiles[name].fields.description, 500)))
    end
    panto.ext.register_tool {
      name = "std.task",
      description = table.concat(lines, "\n"),
      schema = {
        type = "object",
        properties = { prompt = { type = "string", minLength = 1 }, profile = { type = "string", enum = names } },
        required = { "prompt" },
      },
      effects = "independent",
      handler = function(input, ctx)
        local name = input.profile or "general"
        return runner.run_subagent(name, profiles[name], input.prompt, ctx)
      end,
      view = function(call)
        local part = { markdown = call.output }
        if not call.output then
          part = { text = call.progress or "", tail = true, role = "muted" }
        end
        return {
          title = ("Task %s: %s"):format(
            call.input.profile or "general",
            panto.text.summary(tostring(call.input.prompt), 120)
          ),
          summary = call.details and format_summary(call.details),
          body = { part },
        }
      end,
    }
  end,
}
