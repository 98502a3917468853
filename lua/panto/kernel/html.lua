---@meta panto.kernel.html
local M = {}

--- The job sends the Markdown, or `nil, message`.
---@param html string UTF-8.
---@param skipped_tags string[] Tags to omit, with their content.
---@return panto.kernel.Job
function M.to_markdown(html, skipped_tags) end

return M
