---@meta panto.kernel.bytes
local M = {}

--- Returns the SHA-256 digest of `data` in lowercase hexadecimal.
---@param data string
---@return string hex
function M.compute_sha256(data) end

--- Replaces invalid UTF-8 sequences with U+FFFD.
---@param data string
---@return string
function M.to_valid_utf8(data) end

--- Decodes `data` to UTF-8. A byte order mark overrides `label` and is removed.
---@param data string
---@param label? string Such as "latin1"; UTF-8 by default.
---@return string text
---@return boolean malformed
function M.decode_text(data, label) end

--- Returns the normalized edit-distance similarity, from 0 to 1 (equal).
---@param a string
---@param b string
---@return number
function M.compute_similarity(a, b) end

--- Finds the literal `needle` in linear time.
---@param data string
---@param needle string
---@param from? integer
---@return integer? start
function M.find(data, needle, from) end

--- Counts matches that do not overlap.
---@param data string
---@param needle string
---@return integer
function M.count(data, needle) end

--- Encodes `data` as base64, with padding.
---@param data string
---@return string
function M.encode_base64(data) end

---@param text string
---@return string? data
---@return string? err
function M.decode_base64url(text) end

return M
