--- A project's root and store, and the options of its snapshots.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local records = require(prefix .. ".records")
local retention = require(prefix .. ".retention")

local M = {}

local MAX_DEPTH <const> = 100
local TIMEOUT_SECONDS <const> = 120
local REPOSITORY_DIRECTORIES <const> = { ".git", ".hg", ".jj", ".svn" }
local IGNORED_WITHOUT_GIT <const> = { "node_modules/", "__pycache__/", ".venv/" }

---@class panto.UndoProject
---@field root string
---@field cwd string The working directory of the root agent.
---@field store panto.SnapshotStore
---@field private ctx panto.Context
local Project = {}
Project.__index = Project

--- Returns the patterns that deny rules hide, and the hidden entries of the home directory, which hold credentials.
---@private
---@return string[]
function Project:list_private_patterns()
  local patterns = self.ctx.permissions:hidden_patterns()
  local home = panto.path.resolve "~"
  if panto.path.inside(home, self.root) then
    for _, name in ipairs(panto.fs.list(home) or {}) do
      if name:find "^%." or name == "Library" or name == "snap" then
        table.insert(patterns, panto.policy.escape(home .. "/" .. name))
      end
    end
  end
  return patterns
end

--- Takes a snapshot of `paths` only. Its paths are relative to "/".
---@async
---@param paths string[] Absolute paths.
---@param options? { name: string?, max_file_bytes: integer?, recursive: boolean? }
---@return string? id
---@return string? err
function Project:snapshot_files(paths, options)
  options = options or {}
  local snapshot, err = self.store:take_paths(paths, {
    name = options.name,
    recursive = options.recursive,
    withhold = self.ctx.permissions:hidden_patterns(),
    max_file_bytes = options.max_file_bytes or retention.get_byte_limit "max_store_mib",
  })
  if not snapshot then
    return nil, ("no snapshot could be written to %s: %s"):format(panto.path.display(self.store.path), err)
  end
  retention.add_to_size_estimate(self.store, snapshot.added)
  return snapshot.id
end

--- Takes a snapshot of the whole project.
---@async
---@param name? string Without a name, the snapshot lasts until the store is pruned.
---@param base_id? string An earlier snapshot, whose paths stay covered whatever the ignore rules now say.
---@return string? id
---@return string? err
function Project:snapshot_tree(name, base_id)
  local error_prefix = ("no snapshot of %s could be taken: "):format(panto.path.display(self.root))
  if self.root == "/" then
    return nil, error_prefix .. "it is the whole file system"
  end
  local finished, snapshot, err = panto.async.timeout(TIMEOUT_SECONDS * 1000, function()
    return self.store:take {
      name = name,
      base = base_id,
      skip = REPOSITORY_DIRECTORIES,
      ignore = IGNORED_WITHOUT_GIT,
      withhold = self:list_private_patterns(),
      max_file_bytes = retention.get_byte_limit "max_file_mib",
      max_bytes = retention.get_byte_limit "max_project_mib",
      max_files = retention.get_limit "max_files",
      max_depth = MAX_DEPTH,
    }
  end)
  if not finished then
    return nil, ("%sit took more than %d s"):format(error_prefix, TIMEOUT_SECONDS)
  elseif not snapshot then
    return nil, error_prefix .. tostring(err)
  end
  retention.add_to_size_estimate(self.store, snapshot.added)
  return snapshot.id
end

--- Returns the states in the snapshot `id` of `snapshot_files`, by absolute path. Raises on failure.
---@async
---@param id string
---@return table<string, panto.FileState>
function Project:list_states(id)
  local empty_id = assert(self:snapshot_files {})
  local states = {}
  for _, change in ipairs(assert(self.store:compare(empty_id, id))) do
    states["/" .. change.path] = change.new
  end
  return states
end

--- Stores the present content of `paths`, and returns their states and those of their ancestors. Raises on failure.
---@async
---@param paths string[]
---@param max_file_bytes? integer
---@return table<string, panto.FileState>
function Project:read_states(paths, max_file_bytes)
  local id, err = self:snapshot_files(paths, { max_file_bytes = max_file_bytes })
  if not id then
    error(err .. ". Nothing was changed", 0)
  end
  return self:list_states(id)
end

--- Stores `content` until the store is pruned, and returns its id for a `panto.FileState`. Raises on failure.
---@async
---@param content string
---@return string
function Project:store_content(content)
  -- The store reads only from files.
  local directory = assert(panto.fs.temporary_folder "panto-revert-")
  local _ <close> = panto.async.defer(function()
    panto.fs.remove(directory)
  end)
  local path = panto.path.resolve("content", directory)
  assert(panto.fs.write(path, content))
  local state = self:read_states({ path })[path]
  if state.reason then
    error(("the temporary file %s could not be stored (%s). Nothing was changed"):format(path, state.reason), 0)
  end
  return state.id
end

--- Returns the agent that the user started. A subagent's changes are recorded in that agent's session.
---@param agent panto.Agent
---@return panto.Agent
function M.get_root_agent(agent)
  while agent.parent do
    agent = agent.parent --[[@as panto.Agent]]
  end
  return agent
end

---@param cwd string
---@return string
local function discover_root(cwd)
  local root = panto.snapshots.project(cwd)
  -- A repository of dotfiles does not make the home directory the project.
  if panto.path.inside(panto.path.resolve "~", root) then
    return cwd
  end
  return root
end

--- Opens the project. A session retains its root, even if a command creates or deletes a repository.
---@param ctx panto.Context
---@param encoded_root? string The `root` of a step; by default, that of the session.
---@return panto.UndoProject
function M.open_project(ctx, encoded_root)
  local agent = M.get_root_agent(ctx.agent)
  local cwd = panto.path.resolve(agent.cwd)
  local root = encoded_root and records.decode_path(encoded_root)
  root = root or records.find_root(agent.session, cwd) or discover_root(cwd)
  local store = panto.snapshots.open(root)
  return setmetatable({ root = store.root, cwd = cwd, store = store, ctx = ctx }, Project)
end

return M
