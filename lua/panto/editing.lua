--- Lets a tool change a file as `std.write` and `std.edit` do, without discarding anything else in it.
local diff = require "std.util.diff"
local merge = require "std.agent.editing.merge"
local masking_api = require "std.workspace.masking_api"
local similar_paths = require "std.agent.editing.similar_paths"
local tracker = require "std.agent.editing.tracker"

---@class panto.api.editing
local M = {
  inspect_file = tracker.inspect_file,
  merge_change = merge.merge_change,
  normalize_text = merge.normalize_text,
  preserve_format = merge.preserve_format,
  check_text = merge.check_text,
  check_encoding = merge.check_encoding,
  find_changed_region = diff.find_changed_region,
  describe_change = masking_api.describe_change,
  find_equivalent_path = similar_paths.find_equivalent_path,
  format_path_suggestion = similar_paths.format_path_suggestion,
}

return M
