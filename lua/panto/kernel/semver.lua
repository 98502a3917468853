---@meta panto.kernel.semver
local M = {}

---@class panto.kernel.Version
---@field major integer
---@field minor integer
---@field patch integer
---@field pre? string
---@field build? string

---@param version string
---@return panto.kernel.Version? parts
---@return string? err
function M.parse(version) end

--- Returns -1, 0 or 1 if `a` is older than, equal to or newer than `b`. Build metadata is ignored.
---@param a string
---@param b string
---@return integer? order
---@return string? err
function M.compare(a, b) end

--- Ranges are written as Cargo writes them: `^1.2`, `~1.2.3`, `>=1, <3`, `1.*`; a bare version means `^`.
---@param version string
---@param range string
---@return boolean? satisfied
---@return string? err
function M.satisfies(version, range) end

return M
