--- Rebuilds the base layer's models.toml from the models.dev catalog.
local async = require "std.system.async"
local convert = require "std.services.models.sync.convert"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local http = require "std.system.http"
local json = require "std.json"
local model_files = require "std.services.models.files"
local probe = require "std.services.models.sync.probe"
local tables = require "std.util.tables"
local text = require "std.util.text"
local toml = require "std.util.toml"
local validators = require "std.services.config.validators"

local M = {}

local DEFAULT_CATALOG_URL <const> = "https://models.dev/api.json"
local MAX_CATALOG_BYTES <const> = 64 << 20
local FILE_HEADER <const> = [[
# Written by `panto models sync` (format 1), which replaces this file each time.
# Entries of your own belong in ~/.config/panto/models.toml, which overrides this key by key.

]]

---@class panto.SyncedProvider
---@field name string
---@field models integer The number of entries.
---@field filtered boolean The entries are limited to the models that its server listed.
---@field note? string

---@param catalog any
---@return boolean
local function is_catalog(catalog)
  if not json.is_object(catalog) then
    return false
  end
  for _, catalog_provider in pairs(catalog) do
    if json.is_object(validators.get_value(catalog_provider, { "models" })) then
      return true
    end
  end
  return false
end

---@async
---@param url string
---@param report_progress fun(status: string)
---@return table? catalog
---@return string? err
local function download_catalog(url, report_progress)
  report_progress "fetching the catalog"
  local response <close>, err = http.request { url = url, headers = { accept = "application/json" } }
  if not response then
    return nil, err
  elseif response.status ~= 200 then
    return nil, ("%s answered %d"):format(response.url.origin, response.status)
  end
  local chunks = {}
  local size = 0
  repeat
    local chunk, read_error = response:read()
    if read_error then
      return nil, read_error
    elseif chunk then
      chunks[#chunks + 1] = chunk
      size = size + #chunk
    end
    if size > MAX_CATALOG_BYTES then
      return nil, "the catalog is larger than the limit of " .. text.format_byte_size(MAX_CATALOG_BYTES)
    end
    report_progress("fetching the catalog: " .. text.format_byte_size(size))
  until not chunk
  local catalog = json.decode(table.concat(chunks), true)
  if not is_catalog(catalog) then
    return nil, response.url.origin .. " sent something other than a models.dev catalog"
  end
  return catalog
end

---@async
---@param provider panto.Provider
---@param catalog table
---@return table<string, table> entries
---@return panto.SyncedProvider report
local function sync_provider(provider, catalog)
  local report = { name = provider.name, models = 0, filtered = false }
  local catalog_name = provider.model_catalog_name
  local catalog_models = validators.get_value(catalog, { catalog_name, "models" })
  if not json.is_object(catalog_models) then
    local suggestion = text.format_suggestion(catalog_name, tables.list_keys(catalog))
    report.note = ("the catalog has no provider %q%s; model_catalog_name says which to use"):format(
      catalog_name,
      suggestion
    )
    return {}, report
  end
  local served_models = {}
  if not provider.protocol then
    local err
    served_models, err = probe.fetch_served_models(provider)
    report.note = err and "not checked against its server: " .. err
  end
  local entries = convert.convert_models(provider, catalog_models, served_models)
  report.models = #tables.list_keys(entries)
  report.filtered = next(served_models) ~= nil
  return entries, report
end

--- Writes `content` to `path`, after saving the previous content, which the user may have edited, as `<path>.old`.
---@param path string
---@param content string
---@return true? ok
---@return string? err
local function replace_file(path, content)
  directories.create_data_directory()
  local old_content = fs.read(path)
  if old_content and old_content ~= content then
    local is_saved, backup_error = fs.write(path .. ".old", old_content)
    if not is_saved then
      return nil, backup_error
    end
  end
  local ok, err = fs.write(path, content, { durable = true })
  return ok, err
end

--- Rebuilds the file. After a failure the old file is unchanged.
---@async
---@param config panto.Config
---@param report_progress fun(status: string)
---@return { file: string, providers: panto.SyncedProvider[] }? report
---@return string? err
function M.sync_models(config, report_progress)
  local url = validators.get_value(config, { "models", "catalog_url" }) or DEFAULT_CATALOG_URL
  local catalog, download_error = download_catalog(url, report_progress)
  if not catalog then
    return nil, download_error
  end
  local provider_names = tables.list_keys(config.providers)
  local entries_by_provider = {}
  local finished_count = 0
  local function report_finished_count()
    report_progress(("asking providers for their models: %d of %d"):format(finished_count, #provider_names))
  end
  report_finished_count()
  local reports = async.all(tables.map(provider_names, function(name)
    ---@async
    return function()
      local entries, report = sync_provider(config.providers[name], catalog)
      if next(entries) then
        entries_by_provider[name] = entries
      end
      finished_count = finished_count + 1
      report_finished_count()
      return report
    end
  end))

  local path = config.dirs.base .. "/models.toml"
  local content = FILE_HEADER .. toml.encode(entries_by_provider)
  if #content > model_files.SIZE_LIMIT then
    return nil, "the result is larger than the limit of " .. text.format_byte_size(model_files.SIZE_LIMIT)
  end
  local ok, write_error = replace_file(path, content)
  if not ok then
    return nil, write_error
  end
  -- Reading builds the index, so that the next start does not have to.
  model_files.read_entries(model_files.find_files(config)[1])
  return { file = path, providers = json.array(reports) }
end

return M
