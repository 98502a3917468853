--- Removes the escape sequences that neither move the cursor nor erase text, from output that arrives in chunks.
--- This precedes masking, because a color code inside a secret would hide it from the masker.
local M = {}

local MAX_SEQUENCE_BYTES <const> = 4096
local REMOVED_SEQUENCES <const> = {
  "\27%[[0-?]*[ -/]*[@HIL-~]", -- Control sequences, except for those that the screen interprets.
  "\27[%]P_][^\a\27\n]*\a", -- Titles, hyperlinks and other strings, with either terminator.
  "\27[%]P_][^\a\27\n]*\27\\",
  "\27[ -/]+[0-~]", -- Character sets.
  "\27[0-OQ-Z`-~]",
}

---@class std.shell.EscapeFilter
---@field private pending string An incomplete sequence at the end of the last chunk.
local Filter = {}
Filter.__index = Filter

---@param chunk string
---@return string
function Filter:push(chunk)
  if self.pending ~= "" then
    chunk = self.pending .. chunk
    self.pending = ""
  end
  for _, pattern in ipairs(REMOVED_SEQUENCES) do
    if not chunk:find("\27", 1, true) then
      return chunk
    end
    chunk = chunk:gsub(pattern, "")
  end
  local window_start = math.max(#chunk - MAX_SEQUENCE_BYTES, 1)
  local offset = chunk:find("\27[%]P_][^\a\27\n]*\27?$", window_start) or chunk:find("\27%[?[ -?]*$", window_start)
  if not offset then
    return chunk
  end
  self.pending = chunk:sub(offset)
  return chunk:sub(1, offset - 1)
end

---@return std.shell.EscapeFilter
function M.create_filter()
  return setmetatable({ pending = "" }, Filter)
end

return M
