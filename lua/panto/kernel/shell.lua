---@meta panto.kernel.shell
local M = {}

---@class panto.kernel.ShellCommand
---@field assignments string[] Those before the first word, as written. A `for` loop counts as one.
---@field words { text: string, value: string? }[] As written, and unquoted unless a part is only known at run time.

---@class panto.kernel.ShellLine
---@field commands panto.kernel.ShellCommand[] With those in substitutions, loops and functions.
---@field redirections string[]
---@field expands boolean Some word's value is only known at run time.
---@field opaque boolean Some part failed to parse or evaluates text, so `commands` may be incomplete.

--- Parses a line of bash. The parser runs in a child process, with a CPU limit of 250 ms.
---@param line string UTF-8.
---@return string? json A `panto.kernel.ShellLine`; nil if the parser crashed or exceeded the CPU limit.
function M.parse(line) end

return M
