--- Finds the rule files that apply to the paths of a tool call and are not in the system prompt.
local panto = require "panto"

local M = {}

local STATE_KEY <const> = "std.rules.sent"
local MAX_COMMAND_TOKENS <const> = 64

--- Returns the real paths that `capabilities` name. In a shell command, every token that is an existing path counts.
---@param capabilities string[]
---@param cwd string
---@return string[]
local function list_touched_paths(capabilities, cwd)
  local paths = {}
  for _, capability in ipairs(capabilities) do
    local path = capability:match "^fs:%a+:(.+)"
    if path then
      table.insert(paths, panto.path.resolve(path, cwd))
    end
    local token_count = 0
    for token in (capability:match "^shell:%a+:(.+)" or ""):gmatch "[^%s\0'\";&|<>()=]+" do
      token_count = token_count + 1
      if token_count > MAX_COMMAND_TOKENS then
        break
      elseif panto.fs.kind(panto.path.absolute(token, cwd)) then
        table.insert(paths, panto.path.resolve(token, cwd))
      end
    end
  end
  return paths
end

--- Returns the directories from `root` down to `path`, without those that contain `cwd` and those of dependencies.
---@param path string
---@param root string
---@param cwd string
---@return string[]
local function list_nested_directories(path, root, cwd)
  local directories = {}
  local directory = root
  for name in (panto.path.inside(path, root) or ""):gmatch "[^/]+" do
    directory = panto.path.absolute(name, directory)
    if name == "node_modules" or name == "." or panto.fs.kind(directory) ~= "directory" then
      break
    elseif not panto.path.inside(cwd, directory) then
      table.insert(directories, directory)
    end
  end
  return directories
end

---@param document panto.Document
---@param path string
---@return boolean
local function applies_to_path(document, path)
  for _, pattern in ipairs(document.path_patterns or {}) do
    if panto.policy.matches(pattern, "fs:read:" .. path) then
      return true
    end
  end
  return not document.path_patterns
end

--- Returns the rule files for a call that the model has not received yet, and records them in the session as sent.
---@param capabilities string[]
---@param scoped_rules panto.Document[] The rule files of the user and the project that have `path_patterns`.
---@param ctx panto.Context
---@return panto.Document[]
function M.take_new_rules(capabilities, scoped_rules, ctx)
  local paths = list_touched_paths(capabilities, ctx.cwd)
  if not paths[1] then
    return {}
  end
  local cwd = panto.path.resolve(ctx.cwd)
  local root = panto.content.project_folders(cwd)[1]
  local new_rules = {}
  ---@param documents panto.Document[]
  ---@param path string
  local function add_rules(documents, path)
    for _, document in ipairs(documents) do
      local key = STATE_KEY .. ":" .. panto.text.to_valid_utf8(document.path)
      local is_new = not ctx.session:get(key) and applies_to_path(document, path)
      if is_new and ctx.permissions:allows("fs:read:" .. document.path) then
        ctx.session:set(key, true)
        table.insert(new_rules, document)
      end
    end
  end
  for _, path in ipairs(paths) do
    add_rules(scoped_rules, path)
    for _, directory in ipairs(list_nested_directories(path, root, cwd)) do
      add_rules(panto.content.list_directory_rules(directory), path)
    end
  end
  return new_rules
end

return M
