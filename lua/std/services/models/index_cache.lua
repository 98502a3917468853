--- An index of a large models.toml, so that startup reads a few entries instead of parsing the catalog.
---
--- The first line is a JSON header with the format version, the signature of the indexed file, and the end offset of
--- each bucket. A bucket is the JSON form of a models.toml with the entries whose alias or wire model hashes to it.
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local VERSION <const> = 1
local HASH_BUCKET_COUNT <const> = 256
-- Holds two aliases of each provider, which is enough to determine whether a provider has exactly one.
local SAMPLE_BUCKET <const> = HASH_BUCKET_COUNT + 1
local MAX_HEADER_BYTES <const> = 4096

---@param name? string
---@return integer
local function get_bucket_index(name)
  if not name then
    return SAMPLE_BUCKET
  end
  return tonumber(bytes.compute_sha256(name):sub(1, 2), 16) + 1
end

--- Returns a string that changes with any write. It uses `ctime`, which unlike `mtime` no program can reset.
---@param stat uv.fs_stat.result
---@return string
local function compute_signature(stat)
  return ("%s %d %d.%d"):format(stat.ino, stat.size, stat.ctime.sec, stat.ctime.nsec)
end

---@param values table
---@return table[]
local function build_buckets(values)
  local buckets = {}
  for index = 1, SAMPLE_BUCKET do
    buckets[index] = {}
  end
  local function add_entry(name, provider_name, alias)
    local bucket = buckets[get_bucket_index(name)]
    bucket[provider_name] = bucket[provider_name] or {}
    bucket[provider_name][alias] = values[provider_name][alias]
  end
  for provider_name, entries in pairs(values) do
    for index, alias in ipairs(tables.list_keys(entries)) do
      add_entry(alias, provider_name, alias)
      add_entry(entries[alias].model or alias, provider_name, alias)
      if index <= 2 then
        add_entry(nil, provider_name, alias)
      end
    end
  end
  return buckets
end

--- Writes the index to `path`. Errors are ignored, because a missing index only makes startup slower.
---@param path string
---@param stat uv.fs_stat.result Of the models.toml, from before it was read.
---@param values table The entries of the models.toml, which must all be valid.
function M.write_index(path, stat, values)
  local encoded_buckets = {}
  local end_offsets = {}
  for index, bucket in ipairs(build_buckets(values)) do
    local encoded_bucket = json.try_encode(bucket)
    if not encoded_bucket then
      return
    end
    encoded_buckets[index] = encoded_bucket
    end_offsets[index] = (end_offsets[index - 1] or 0) + #encoded_bucket
  end
  local header = json.encode { version = VERSION, of = compute_signature(stat), ends = end_offsets }
  fs.write(path, header .. "\n" .. table.concat(encoded_buckets))
end

---@param header any
---@param index_stat uv.fs_stat.result
---@param stat uv.fs_stat.result Of the models.toml.
---@return boolean
local function is_index_current(header, index_stat, stat)
  if type(header) ~= "table" or header.version ~= VERSION or header.of ~= compute_signature(stat) then
    return false
  end
  -- If the index was written in the same clock tick as the file, a second write could have the same signature.
  return index_stat.mtime.sec ~= stat.ctime.sec or index_stat.mtime.nsec ~= stat.ctime.nsec
end

--- Returns the bucket with every entry for `name`, or nil if the index is missing, stale or corrupt.
---@param path string
---@param stat uv.fs_stat.result Of the models.toml.
---@param name? string
---@return table?
function M.read_bucket(path, stat, name)
  local file <close> = fs.open(path)
  if not file then
    return nil
  end
  local header_line = (file:read(MAX_HEADER_BYTES, 0) or ""):match "^[^\n]*"
  local header = json.decode(header_line)
  if not (is_index_current(header, file.stat, stat) and json.is_array(header.ends)) then
    return nil
  end
  local bucket_index = get_bucket_index(name)
  local start_offset = math.tointeger(header.ends[bucket_index - 1] or 0)
  local end_offset = math.tointeger(header.ends[bucket_index] or 0)
  if not (start_offset and end_offset) then
    return nil
  elseif start_offset < 0 or end_offset <= start_offset or end_offset >= file.stat.size then
    return nil
  end
  local values = json.decode(file:read(end_offset - start_offset, #header_line + 1 + start_offset) or "")
  return type(values) == "table" and values or nil
end

return M
