--- The paths below a directory, for `@` mentions. Scanning and matching both run on worker threads.
local fuzzy = require "panto.kernel.fuzzy"
local thread_jobs = require "std.system.async.thread_jobs"
local walk = require "panto.kernel.walk"

local M = {}

local MAX_PATHS <const> = 500000

---@class panto.FileIndex
---@field root string
---@field is_complete boolean A scan has finished.
---@field private paths panto.kernel.FuzzyList
local FileIndex = {}
FileIndex.__index = FileIndex

--- Scans the directory tree. Run it in its own task, and again to refresh the index. The first scan is searchable while
--- it runs; a later scan replaces the index when it finishes.
---@async
---@param on_change? fun() Called whenever searches may return new results.
function FileIndex:scan_directory(on_change)
  local job <close> = walk.list_paths(self.root, { hidden = true, skip = { ".git", ".hg", ".jj", ".svn" } })
  local paths = fuzzy.create_list(true)
  local path_count = 0
  repeat
    local state, batch = thread_jobs.receive_message(job)
    if state == "message" then
      paths:add(batch)
      path_count = path_count + #batch
    end
    local is_done = state == "done" or path_count > MAX_PATHS
    if is_done or not self.is_complete then
      self.paths = paths
      self.is_complete = is_done
      if on_change then
        on_change()
      end
    end
  until is_done
end

--- Returns the best matches, relative to the root. A directory's path ends in `/`. Cancelling the task stops the search.
---@async
---@param query string
---@param limit integer
---@return panto.Match[] matches
---@return integer match_count
function FileIndex:search_paths(query, limit)
  return thread_jobs.await_result(self.paths:search(query, limit))
end

--- Returns an index that is empty until it is scanned.
---@param root string
---@return panto.FileIndex
function M.new(root)
  return setmetatable({ root = root, is_complete = false, paths = fuzzy.create_list(true) }, FileIndex)
end

return M
