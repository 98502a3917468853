--- Prints the licenses of all that is linked or embedded: panto lua packaging/licenses.lua SYNTAX-LICENSES-FILE
--- It runs in the checkout, on the binary that is being packaged, and fails rather than omit a component.
local assets = require "panto.kernel.assets"
local fs = require "std.system.fs"
local json = require "std.json"
local paths = require "std.system.path"
local proc = require "std.system.process"
local tables = require "std.util.tables"
local uv = require "luv"

local APACHE <const> = "/usr/share/common-licenses/Apache-2.0"
local RULE <const> = ("="):rep(100)
local LICENSE_NAMES <const> = { "^licen[sc]e", "^copying", "^copyright", "^notice", "^unlicense" }
--- Sources that some crates carry, and that are not compiled here.
local UNUSED_DIRECTORIES <const> = tables.to_set { "contrib", "winhttp", "zlib-ng" }
--- C libraries, by the crate that carries each.
local BUNDLED <const> = { ["libgit2-sys"] = "libgit2", ["libz-sys"] = "zlib", onig_sys = "Oniguruma" }

---@async
---@param command string[]
---@return string
local function run_command(command)
  local result = assert(proc.run(command --[[@as panto.RunOptions]]))
  assert(result.code == 0, result.stderr)
  return result.stdout
end

---@param directory string
---@param files string[]
---@return string[]
local function collect_license_files(directory, files)
  local names, kinds = assert(fs.list(directory))
  for _, name in ipairs(names) do
    local matches = tables.filter(LICENSE_NAMES, function(pattern)
      return name:lower():find(pattern) ~= nil
    end)
    if kinds[name] == "directory" and not UNUSED_DIRECTORIES[name] then
      collect_license_files(directory .. "/" .. name, files)
    elseif kinds[name] == "file" and matches[1] and not name:find "%.rs$" then
      files[#files + 1] = directory .. "/" .. name
    end
  end
  return files
end

--- Returns the third-party crates that are linked into the binary, which excludes macros and build scripts.
---@async
---@return table[]
local function list_linked_crates()
  local tree =
    run_command { "cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--color=never" }
  local platform = run_command({ "rustc", "-vV" }):match "host: (%S+)"
  local metadata = assert(
    json.decode(run_command { "cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", platform })
  )
  local linked = {}
  for id in tree:gmatch "([%w_-]+ v%S+)" do
    linked[id] = true
  end
  return tables.filter(metadata.packages, function(crate)
    return type(crate.source) == "string" and linked[crate.name .. " v" .. crate.version]
  end)
end

--- A crate that was published without its license shares that of its repository, or else uses the standard Apache text.
---@param crate table
---@param crates table[]
---@return string[]
local function find_license_files(crate, crates)
  local sibling_crates = tables.filter(crates, function(other)
    return type(crate.repository) == "string" and other.repository == crate.repository
  end)
  for _, source in ipairs(tables.extend({ crate }, sibling_crates)) do
    local files = collect_license_files(paths.dirname(source.manifest_path), {})
    if files[1] then
      return files
    end
  end
  assert(tostring(crate.license):find "Apache%-2%.0", crate.name .. " has no license text")
  return { APACHE }
end

local texts, numbers = {}, {}

--- Prints one component. A license text that many components share is printed once.
---@param title string
---@param licenses string[]
local function print_component(title, licenses)
  local text_numbers = {}
  for _, license in ipairs(licenses) do
    local key = license:gsub("%s+", "")
    if not numbers[key] then
      texts[#texts + 1] = license
      numbers[key] = #texts
    end
    text_numbers[numbers[key]] = true
  end
  print(("%s\n    texts: %s"):format(title, table.concat(tables.list_keys(text_numbers), ", ")))
end

---@param file string
---@return string
local function read_file(file)
  return assert(fs.read(file))
end

--- Returns the MIT notice in the comments of an embedded file.
---@param name string
---@return string
local function extract_notice(name)
  local notice = assert(assets.read(name), name):match "\n[*-]* ?(Copyright %([Cc]%).-IN THE%s+SOFTWARE%.)"
  return (assert(notice, name .. " has no notice"):gsub("\n[*-]+ ?", "\n"))
end

print "The panto binary includes the components below. The texts of their licenses follow the list, by number.\n"
print_component(_VERSION, { extract_notice "include/lua.h" })
print_component("luv", { read_file "/usr/share/doc/lua-luv-dev/copyright", read_file(APACHE) })
print_component("libuv " .. uv.version_string(), { read_file "/usr/share/doc/libuv1-dev/copyright" })
print_component("LuaRocks, with argparse and dkjson", {
  read_file "/usr/share/doc/luarocks/copyright",
  extract_notice "luarocks/vendor/argparse.lua",
  extract_notice "luarocks/vendor/dkjson.lua",
})
print_component("The syntax definitions", { read_file(arg[1]) })
print_component("Rust's standard library; rust-library.html has its notices", { read_file(APACHE) })

local crates = list_linked_crates()
for _, crate in ipairs(crates) do
  local title = ("%s %s (%s)"):format(crate.name, crate.version, crate.license)
  if BUNDLED[crate.name] then
    title = title .. ", with " .. BUNDLED[crate.name]
  end
  if type(crate.repository) == "string" then
    title = title .. "\n    source: " .. crate.repository
  end
  print_component(title, tables.map(find_license_files(crate, crates), read_file))
end
for number, license in ipairs(texts) do
  print(("\n%s\nText %d\n%s\n\n%s"):format(RULE, number, RULE, license))
end
