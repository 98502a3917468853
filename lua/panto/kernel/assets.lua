---@meta panto.kernel.assets
--- The files inside the binary: `lua/**`, `runtime-tree/**`, `luarocks/**`, `include/**`,
--- `libuv/include/**` and `panto.so`.
---@class panto.kernel.assets
---@field digest string SHA-256 over all of them.
---@field checkout? string `PANTO_DEV`: where `lua/` and `runtime-tree/` are read from instead.
local M = {}

--- Returns the sorted names of all assets below `directory`.
---@param directory string
---@return string[]
function M.list(directory) end

---@param name string
---@return boolean
function M.has(name) end

---@param name string
---@return string?
function M.read(name) end

--- Returns the compiled chunk of a file under `lua/` or `runtime-tree/agent/`.
---@param name string
---@return function?
function M.load(name) end

return M
