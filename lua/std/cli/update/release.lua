--- Fetches the manifest and the archive of a release.
local bytes = require "panto.kernel.bytes"
local http = require "std.system.http"
local json = require "std.json"
local limits = require "std.services.packages.limits"
local semver = require "panto.kernel.semver"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

M.FORMAT = 1
local MAX_MANIFEST_BYTES <const> = 1 << 20

---@class panto.Release
---@field version string
---@field url panto.Url Of this platform's archive.
---@field size integer
---@field sha256 string

--- Returns this machine's key in a manifest, such as `x86_64-linux`.
---@return string
function M.get_platform()
  local system = uv.os_uname()
  return system.machine .. "-" .. system.sysname:lower()
end

--- Checks that `url` is a secure channel, because a checksum proves nothing if an intermediary can rewrite it.
---@param url panto.Url
---@param referrer panto.Url The manifest or the redirect that named `url`.
---@return true? ok
---@return string? err
local function check_channel(url, referrer)
  local is_local = url.scheme == "http" and http.is_loopback(url) and http.is_loopback(referrer)
  if url.scheme == "https" or is_local then
    return true
  end
  local template = "a release must come over https, or from this machine, and not from %s://%s"
  return nil, template:format(url.scheme, url.host or "")
end

---@async
---@param url panto.Url
---@param description string Names the file in error messages.
---@param max_bytes integer
---@param on_progress? fun(size: integer)
---@return string? body
---@return string? err
local function download_file(url, description, max_bytes, on_progress)
  local current_url = url
  local response <close>, err = http.request {
    url = url.href,
    on_redirect = function(target)
      local referrer = current_url
      current_url = target
      return check_channel(target, referrer)
    end,
  }
  if not response then
    return nil, err
  elseif response.status ~= 200 then
    return nil, ("%s answered %d when asked for %s"):format(response.url.origin, response.status, description)
  end
  local chunks = {}
  local size = 0
  while size <= max_bytes do
    local chunk, read_error = response:read()
    if read_error then
      return nil, read_error
    elseif not chunk then
      return table.concat(chunks)
    end
    chunks[#chunks + 1] = chunk
    size = size + #chunk
    if on_progress then
      on_progress(size)
    end
  end
  return nil, ("%s is larger than %s"):format(description, text.format_byte_size(max_bytes))
end

---@param body string
---@param url panto.Url
---@return panto.Release? release
---@return string? err A predicate that follows the words "the release manifest".
local function parse_manifest(body, url)
  local manifest, err = json.decode((bytes.decode_text(body)))
  if not json.is_object(manifest) then
    return nil, "is not a JSON object" .. (err and ": " .. err or "")
  elseif manifest.format ~= M.FORMAT then
    return nil,
      ("is not in format %d, the only one that this panto reads; install the release by hand"):format(M.FORMAT)
  elseif type(manifest.version) ~= "string" or not semver.parse(manifest.version) then
    return nil, 'has no "version" such as "1.2.0"'
  end
  ---@type any
  local file = json.is_object(manifest.files) and manifest.files[M.get_platform()]
  if not json.is_object(file) then
    return nil, ("has no file for %s; build that release from source"):format(M.get_platform())
  end
  local archive_url = type(file.url) == "string" and http.parse_url(file.url, url.href)
  if not archive_url then
    return nil, 'has no valid "url"'
  elseif type(file.sha256) ~= "string" or #file.sha256 ~= 64 or file.sha256:find "%X" then
    return nil, 'has no "sha256" of 64 hex digits'
  elseif math.type(file.size) ~= "integer" or file.size < 1 or file.size > limits.download then
    return nil, ('has no "size" in bytes within the limit of %s'):format(text.format_byte_size(limits.download))
  end
  return { version = manifest.version, url = archive_url, size = file.size, sha256 = file.sha256:lower() }
end

--- Fetches the manifest, and returns the release that it lists for this machine.
---@async
---@param manifest_url string
---@return panto.Release? release
---@return string? err
function M.fetch_release(manifest_url)
  local url, url_error = http.parse_url(manifest_url)
  if not url then
    return nil, "the release manifest's URL is not valid: " .. url_error
  end
  local is_secure, channel_error = check_channel(url, url)
  if not is_secure then
    return nil, channel_error
  end
  local body, download_error = download_file(url, "the release manifest", MAX_MANIFEST_BYTES)
  if not body then
    return nil, download_error
  end
  local release, parse_error = parse_manifest(body, url)
  if not release then
    return nil, ("the release manifest at %s %s"):format(url.origin, parse_error)
  end
  is_secure, channel_error = check_channel(release.url, url)
  return is_secure and release, channel_error
end

--- Downloads the archive of `release`, and verifies its checksum.
---@async
---@param release panto.Release
---@param report_progress fun(status: string)
---@return string? archive_data
---@return string? err
function M.download_archive(release, report_progress)
  local total_size = text.format_byte_size(release.size)
  local reported_percent
  local archive_data, err = download_file(release.url, "the release's archive", release.size, function(size)
    local percent = size * 100 // release.size
    if percent ~= reported_percent then
      report_progress(("downloading %s: %d%% of %s"):format(release.version, percent, total_size))
      reported_percent = percent
    end
  end)
  if not archive_data then
    return nil, err
  end
  local sha256 = bytes.compute_sha256(archive_data)
  if sha256 ~= release.sha256 then
    local template = "the download's SHA-256 is %s, but the manifest lists %s; try again later"
    return nil, template:format(sha256, release.sha256)
  end
  return archive_data
end

return M
