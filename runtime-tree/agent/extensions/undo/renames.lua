--- Detects renames: a deleted file and an added one that have the same content, or mostly the same lines.
local M = {}

local MIN_SIMILARITY <const> = 0.5
--- With more deleted or added files than this, only identical contents are paired.
local MAX_COMPARED_FILES <const> = 30

---@alias panto.LineCounts { total: integer, by_line: table<string, integer> }

---@param content string
---@return panto.LineCounts
local function count_lines(content)
  local counts = { total = 0, by_line = {} }
  for line in content:gmatch "%S[^\r\n]*" do
    counts.by_line[line] = (counts.by_line[line] or 0) + 1
    counts.total = counts.total + 1
  end
  return counts
end

---@param left panto.LineCounts
---@param right panto.LineCounts
---@return number
local function compute_similarity(left, right)
  local common_count = 0
  for line, count in pairs(left.by_line) do
    common_count = common_count + math.min(count, right.by_line[line] or 0)
  end
  return common_count / math.max(left.total, right.total, 1)
end

--- Adds the pairs of similar files to `sources`.
---@async
---@param sources table<panto.RestoreItem, panto.RestoreItem>
---@param deleted_items panto.RestoreItem[]
---@param added_items panto.RestoreItem[]
---@param read_text async fun(state: panto.FileState?): string?
local function pair_similar_files(sources, deleted_items, added_items, read_text)
  local deleted_counts = {}
  for index, item in ipairs(deleted_items) do
    deleted_counts[index] = count_lines(read_text(item.new) or "")
  end
  for _, item in ipairs(added_items) do
    local counts = count_lines(read_text(item.old) or "")
    local best_similarity = MIN_SIMILARITY
    local best_index
    for index = 1, #deleted_items do
      local similarity = deleted_counts[index] and compute_similarity(counts, deleted_counts[index]) or 0
      if similarity > best_similarity then
        best_similarity = similarity
        best_index = index
      end
    end
    if best_index then
      sources[item] = deleted_items[best_index]
      deleted_counts[best_index] = nil
    end
  end
end

--- Returns the deleted item that each renamed item came from. An item's `new` is its state before the agent's change.
---@async
---@param items panto.RestoreItem[]
---@param read_text async fun(state: panto.FileState?): string? Returns nil for a file that cannot be compared.
---@return table<panto.RestoreItem, panto.RestoreItem> sources
function M.find_sources(items, read_text)
  local deleted_items = {}
  local added_items = {}
  local deleted_items_by_id = {}
  for _, item in ipairs(items) do
    local state = item.old or item.new
    local is_candidate = state and state.kind == "file" and not (item.omission or item.cause)
    if is_candidate and not item.new then
      table.insert(added_items, item)
    elseif state and is_candidate and not item.old then
      table.insert(deleted_items, item)
      deleted_items_by_id[state.id] = deleted_items_by_id[state.id] or {}
      table.insert(deleted_items_by_id[state.id], 1, item)
    end
  end
  local sources = {}
  local paired_items = {}
  local unpaired_added_items = {}
  for _, item in ipairs(added_items) do
    sources[item] = table.remove(deleted_items_by_id[item.old.id] or {})
    if sources[item] then
      paired_items[sources[item]] = true
    else
      table.insert(unpaired_added_items, item)
    end
  end
  local unpaired_deleted_items = {}
  for _, item in ipairs(deleted_items) do
    if not paired_items[item] then
      table.insert(unpaired_deleted_items, item)
    end
  end
  local has_both_sides = unpaired_deleted_items[1] and unpaired_added_items[1]
  if has_both_sides and math.max(#unpaired_deleted_items, #unpaired_added_items) <= MAX_COMPARED_FILES then
    pair_similar_files(sources, unpaired_deleted_items, unpaired_added_items, read_text)
  end
  return sources
end

return M
