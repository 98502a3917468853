--- Two tools that give access to any number of tools: one finds a tool's schema and the other calls that tool. Search
--- results go into the conversation, so the request's tool list does not change and the provider's cache stays valid.
local panto = require "panto"

local M = {}

local MAX_RESULTS <const> = 8
local MAX_RESULT_BYTES <const> = 24 * 1024
local MAX_NAME_LIST_BYTES <const> = 16 * 1024
local NAME_WEIGHT <const> = 3

--- Returns the set of lowercase words in `text`, splitting camel case and removing a plural "s".
---@param text string
---@return table<string, true>
local function tokenize_text(text)
  local tokens = {}
  for token in text:gsub("(%l)(%u)", "%1 %2"):lower():gmatch "[%w\128-\255]+" do
    local stem = #token > 3 and token:gsub("s$", "") or token
    tokens[stem] = true
  end
  return tokens
end

---@class panto.McpIndexEntry
---@field tool panto.McpTool
---@field name_tokens table<string, true>
---@field description_tokens table<string, true>

---@param tools panto.McpTool[]
---@return panto.McpIndexEntry[]
local function build_index(tools)
  local entries = {}
  for index, tool in ipairs(tools) do
    entries[index] = {
      tool = tool,
      name_tokens = tokenize_text(tool.name:sub(#"mcp." + 1)),
      description_tokens = tokenize_text(tool.description),
    }
  end
  return entries
end

--- Returns the weight of `token` in `entry`. A non-ASCII token matches as a substring, because some scripts have no
--- spaces between words.
---@param entry panto.McpIndexEntry
---@param token string
---@return number
local function get_token_weight(entry, token)
  local tool = entry.tool
  local is_non_ascii = token:find "[\128-\255]"
  if entry.name_tokens[token] or (is_non_ascii and tool.name:find(token, 1, true)) then
    return NAME_WEIGHT
  elseif entry.description_tokens[token] or (is_non_ascii and tool.description:find(token, 1, true)) then
    return 1
  elseif #token > 3 and tool.name:lower():find(token, 1, true) then
    return 1
  end
  return 0
end

--- Returns the tools that match `query`, best first. Each token is weighted by its inverse document frequency.
---@param entries panto.McpIndexEntry[]
---@param query string
---@return panto.McpTool[]
local function rank_tools(entries, query)
  local scores, matches = {}, {}
  for token in pairs(tokenize_text(query)) do
    local weights = {}
    local match_count = 0
    for _, entry in ipairs(entries) do
      local weight = get_token_weight(entry, token)
      if weight > 0 then
        weights[entry.tool] = weight
        match_count = match_count + 1
      end
    end
    for tool, weight in pairs(weights) do
      if not scores[tool] then
        table.insert(matches, tool)
      end
      scores[tool] = (scores[tool] or 0) + math.floor(1000 * weight * math.log(1 + #entries / match_count))
    end
  end
  table.sort(matches, function(a, b)
    if scores[a] ~= scores[b] then
      return scores[a] > scores[b]
    elseif #a.name ~= #b.name then
      return #a.name < #b.name
    end
    return a.name < b.name
  end)
  return matches
end

---@param matches panto.McpTool[]
---@return string
local function format_matches(matches)
  if not matches[1] then
    return "No tool matches. Try other keywords, or no query to list every name."
  end
  local sections = {}
  local byte_count = 0
  for index = 1, math.min(#matches, MAX_RESULTS) do
    local tool = matches[index]
    byte_count = byte_count + tool.byte_count
    if index > 1 and byte_count > MAX_RESULT_BYTES then
      break
    end
    sections[index] = ("%s\n%s\nInput: %s"):format(tool.name, tool.description, panto.json.encode(tool.schema))
  end
  if #matches > #sections then
    table.insert(sections, ("[%d lower-ranked matches were omitted.]"):format(#matches - #sections))
  end
  return table.concat(sections, "\n\n")
end

---@param names string[]
---@return string
local function format_name_list(names)
  local text = table.concat(names, "\n")
  if #text <= MAX_NAME_LIST_BYTES then
    return text
  end
  return text:sub(1, MAX_NAME_LIST_BYTES):match "^.*\n" .. "[There are more: search for them.]"
end

--- Returns the tools `mcp.search` and `mcp.call` for `deferred_tools`.
---@param deferred_tools panto.McpTool[]
---@param server_names string[]
---@return panto.Tool[]
function M.create_search_tools(deferred_tools, server_names)
  local tools_by_name, names = {}, {}
  for _, tool in ipairs(deferred_tools) do
    tools_by_name[tool.name] = tool
    table.insert(names, tool.name)
  end
  local index_entries

  ---@param input { query: string? }
  ---@return string
  local function search_tools(input)
    local query = panto.text.trim(input.query or "")
    if query == "" then
      return format_name_list(names)
    elseif tools_by_name[query] then
      return format_matches { tools_by_name[query] }
    end
    index_entries = index_entries or build_index(deferred_tools)
    return format_matches(rank_tools(index_entries, query))
  end

  local description =
    "Finds more tools of these MCP servers: %s. Returns each one's name and input schema, for mcp__call."
  return {
    {
      name = "mcp.search",
      description = description:format(table.concat(server_names, ", ")),
      schema = {
        type = "object",
        properties = {
          query = {
            type = "string",
            maxLength = 600,
            description = "Keywords or a tool's name; omit to list all names",
          },
        },
      },
      effects = "read",
      handler = search_tools,
    },
    {
      name = "mcp.call",
      description = "Calls a tool that mcp__search found.",
      schema = {
        type = "object",
        properties = {
          name = { type = "string" },
          arguments = { type = "object", additionalProperties = true, description = "The tool's input" },
        },
        required = { "name" },
      },
      forward = function(input)
        local tool = tools_by_name[input.name] or tools_by_name[input.name:gsub("^mcp__(.-)__", "mcp.%1.")]
        if not tool then
          local hint = panto.text.format_suggestion(input.name, names)
          return nil, ("mcp__search has no tool named %s%s."):format(input.name, hint)
        end
        return tool, input.arguments or {}
      end,
    },
  }
end

return M
