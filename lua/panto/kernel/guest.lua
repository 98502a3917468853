---@meta panto.kernel.guest
--- Runs untrusted code on other threads. Values are copied, up to 16 MiB and 100 levels of tables.
---
--- For each call the job sends `"ask", ...` any number of times, each requiring a reply, and then one of `"done"`,
--- `"error"`, `"instructions"`, `"memory"` and `"interrupted"`, with the instructions spent and any values.
local M = {}

---@class panto.Budget
---@field max_instructions integer For each call.
---@field memory_bytes integer

---@class panto.kernel.GuestControl
local Control = {} -- luacheck: no unused

--- Starts a call. The previous call must have ended.
---@param ... any
---@return boolean? sent
---@return string? err Why the values cannot be copied.
function Control:call(...) end

---@param cost integer Instructions to subtract from the call's budget.
---@param ... any
---@return boolean? sent
---@return string? err Why the values cannot be copied.
function Control:reply(cost, ...) end

function Control:interrupt() end

--- Returns a counter that keeps changing while a running guest can be interrupted.
---@return integer
function Control:get_heartbeat() end

function Control:close() end

--- Creates a Lua state with every library but `io`, `package` and `debug`, and runs `bytecode` in it with
--- `ask(...)`, `spend(instructions)`, `stopped()`, the array mark and null. Calls go to the function that it returns.
---@param bytecode string
---@param budget panto.Budget
---@return panto.kernel.Job
---@return panto.kernel.GuestControl
function M.create_lua_guest(bytecode, budget) end

--- The first call instantiates the module, and returns the set of its functions whose parameters and results are all
--- numeric. Later calls accept a function name, an input message and the arguments, and return the output message and
--- the results.
---@param module string
---@param budget panto.Budget
---@return panto.kernel.Job
---@return panto.kernel.GuestControl
function M.create_wasm_guest(module, budget) end

--- Tables with this metatable keep it across a copy.
---@param mark metatable
function M.set_array_mark(mark) end

return M
