--- Translates the deny rules of Claude Code, such as `Read(./.env)`, to capability patterns and denied tool calls.
local glob = require "std.util.glob"
local path_glob = require "std.util.path_glob"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local FILE_ACCESSES <const> = {
  Read = "read",
  Grep = "read",
  Glob = "read",
  Edit = "write",
  MultiEdit = "write",
  NotebookEdit = "write",
  Write = "write",
}

--- A host is denied to the fetch tool alone, because a denied `net:fetch` host closes the network to every command.
local DENIABLE_TOOLS <const> = {
  Agent = { tool = "std.task", field = "profile" },
  Task = { tool = "std.task", field = "profile" },
  Skill = { tool = "std.skill", field = "name" },
  WebFetch = { tool = "std.fetch", field = "url" },
  WebSearch = { tool = "std.web_search", field = "query" },
}

--- A deny rule of another agent that applies to the calls of one tool.
---@class panto.DeniedCall
---@field tool string The tool's name.
---@field field string The input field that `pattern` applies to. For `url`, it applies to the host.
---@field pattern string A lowercase pattern for `panto.policy.matches`, with the class `value`.
---@field origin string The rule and its file.

---@class panto.RuleBases
---@field anchored string[] The directories that `/path` is relative to.
---@field relative string[] The directories that `path` and `./path` are relative to.

---@param specifier string
---@return string
local function convert_wildcards(specifier)
  return (specifier:gsub("%${", "${$}{"):gsub("%*+", "**"))
end

---@param specifier string
---@param bases panto.RuleBases
---@return string[] prefixes
---@return string relative_glob
local function split_path(specifier, bases)
  if specifier:find "^//" then
    return { "" }, specifier:sub(3)
  elseif specifier:find "^~/" then
    return { "${home}" }, specifier:sub(3)
  elseif specifier:find "^/" then
    return tables.map(bases.anchored, glob.escape_literal), specifier:sub(2)
  end
  local prefixes = tables.map(bases.relative, glob.escape_literal)
  local relative_glob = specifier:gsub("^%./", "")
  -- As in gitignore, a name without a directory matches at any depth.
  if not specifier:find "/." then
    relative_glob = "**/" .. relative_glob
  end
  return prefixes, relative_glob
end

---@param access string
---@param specifier string
---@param bases panto.RuleBases
---@return string[]? patterns
---@return string? err
local function translate_path(access, specifier, bases)
  local prefixes, relative_glob = split_path(specifier, bases)
  local suffixes, err = path_glob.convert_glob(relative_glob)
  if not suffixes then
    return nil, err
  end
  local patterns = {}
  for _, prefix in ipairs(prefixes) do
    for _, suffix in ipairs(suffixes) do
      table.insert(patterns, ("fs:%s:%s/%s"):format(access, prefix, suffix))
    end
  end
  return patterns
end

--- Returns the server and the tool of a name such as `mcp__github__search`. The tool is `*` if the name has none.
---@param name string
---@return string? server
---@return string? tool
function M.parse_mcp_name(name)
  local server, tool = name:match "^mcp__(.-)__(.+)$"
  return server or name:match "^mcp__(.+)$", tool or "*"
end

--- Returns the equivalent of `rule`, which is a list of capability patterns or one denied call.
---@param rule any
---@param bases panto.RuleBases
---@return { patterns: string[]?, call: panto.DeniedCall? }? translation
---@return string? err
function M.translate_rule(rule, bases)
  if type(rule) ~= "string" or rule:find "%c" then
    return nil, "it is not one line of text"
  end
  rule = text.trim(rule)
  local name, specifier = rule:match "^([%w_]+)%s*%((.*)%)$"
  name = name or rule
  specifier = text.trim(specifier or "")
  if specifier == "" then
    specifier = "*"
  end
  local server, tool = M.parse_mcp_name(name)
  if server then
    return { patterns = { convert_wildcards(("mcp:%s:%s"):format(server, tool)) } }
  elseif name == "Bash" then
    -- A rule that was pasted from a web page may have no-break spaces.
    local command = specifier:gsub("\u{A0}", " "):gsub("%s*:%*$", " *")
    return { patterns = { "shell:exec:" .. convert_wildcards(command) } }
  elseif FILE_ACCESSES[name] then
    local patterns, err = translate_path(FILE_ACCESSES[name], specifier, bases)
    return patterns and { patterns = patterns }, err
  elseif DENIABLE_TOOLS[name] then
    local value = specifier:lower():gsub("^domain:", ""):gsub("[: ]%*$", "")
    return { call = tables.merge(DENIABLE_TOOLS[name], { pattern = "value:" .. convert_wildcards(value) }) }
  end
  return nil, "panto has no such tool"
end

return M
