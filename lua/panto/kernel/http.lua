---@meta panto.kernel.http
local M = {}

--- The job sends `status, headers`, then the body in chunks; or at any point `false, message`.
---@param method string
---@param url string
---@param headers table<string, string>
---@param body? string[]
---@param addresses? string[] Connect to these IP addresses instead of looking the host up.
---@return panto.kernel.Job? job
---@return string? err
function M.request(method, url, headers, body, addresses) end

--- Creates the client for `url` on another thread, loading the TLS root certificates if necessary. Sends nothing.
---@param url string
function M.prepare_client(url) end

--- Makes later requests open new connections. Requests in flight keep theirs.
function M.discard_connections() end

---@class panto.Url
---@field href string
---@field origin string
---@field scheme string
---@field host? string
---@field port? integer
---@field path string
---@field query? string

--- Parses and normalizes a URL.
---@param url string
---@param base? string What a relative URL is resolved against.
---@return panto.Url? url
---@return string? err
function M.parse_url(url, base) end

---@param text string An HTTP date.
---@return integer? unix_seconds
function M.parse_date(text) end

return M
