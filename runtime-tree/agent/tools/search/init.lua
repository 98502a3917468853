--- Searches by content and by name, for an agent with or without a shell.
local prefix = ...
local panto = require "panto"
local files = panto.lazy_require(prefix .. ".files")
local grep = panto.lazy_require(prefix .. ".grep")

local PATH_SCHEMA <const> = { type = "string", description = "The working directory by default" }
local ALIASES <const> = {
  pattern = { "query", "regex", "glob_pattern" },
  path = { "file_path", "dir_path", "directory", "target_directory" },
  glob = { "include", "include_pattern", "file_pattern" },
  ignore_case = { "-i", "ignoreCase", "case_insensitive" },
  literal = { "fixed_strings" },
  context = { "-C", "-A", "-B", "context_lines" },
}

---@param arguments table
---@return table
local function normalize_input(arguments)
  local input = panto.schema.rename_fields(arguments, ALIASES)
  if input.output_mode == "files_with_matches" then
    input.files_only = true
  end
  if input.case_sensitive == false then
    input.ignore_case = true
  end
  return input
end

---@param input { path: string? }
---@param ctx panto.Context
---@return string[]
local function get_capabilities(input, ctx)
  return { "fs:read:" .. panto.path.resolve(input.path or ".", ctx.cwd) }
end

---@param verb string
---@return fun(call: table): table
local function create_view(verb)
  return function(call)
    local input = normalize_input(call.input)
    local title = ("%s %s"):format(verb, tostring(input.pattern or ""))
    if input.path then
      title = ("%s in %s"):format(title, input.path)
    end
    if input.glob then
      title = ("%s (%s)"):format(title, input.glob)
    end
    local summary = call.details and call.details.summary
    return { title = title, summary = summary, body = { call.output and { text = call.output } } }
  end
end

return {
  {
    name = "std.grep",
    description = "Searches files with a ripgrep regex; \\n spans lines. Skips binary files, and ignored ones unless named.",
    schema = {
      type = "object",
      properties = {
        pattern = { type = "string", minLength = 1 },
        path = PATH_SCHEMA,
        glob = { type = "string", description = "Such as *.{c,h} or !test/" },
        ignore_case = { type = "boolean" },
        literal = { type = "boolean" },
        context = { type = "integer", minimum = 0, description = "Lines around a match" },
        files_only = { type = "boolean" },
      },
      required = { "pattern" },
    },
    normalize_input = normalize_input,
    capabilities = get_capabilities,
    handler = function(input, ctx)
      return grep.search_contents(input, ctx)
    end,
    view = create_view "Search",
  },
  {
    name = "std.find",
    description = "Lists files and directories that match a glob: *.c at any depth, src/**/*.c, or /* for one level. "
      .. "Skips ignored files unless named.",
    schema = {
      type = "object",
      properties = { pattern = { type = "string", minLength = 1 }, path = PATH_SCHEMA },
      required = { "pattern" },
    },
    normalize_input = normalize_input,
    capabilities = get_capabilities,
    handler = function(input, ctx)
      return files.find_paths(input, ctx)
    end,
    view = create_view "Find",
  },
}
