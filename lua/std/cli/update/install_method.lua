--- Detects whether another program, such as a package manager, manages the binary.
local fs = require "std.system.fs"
local paths = require "std.system.path"
local text = require "std.util.text"

local M = {}

local MANAGED_PATHS <const> = {
  { pattern = "^/nix/store/", hint = "Nix installed this panto; run: nix profile upgrade panto" },
  { pattern = "/Cellar/panto/", hint = "Homebrew installed this panto; run: brew upgrade panto" },
  {
    pattern = "^/usr/bin/",
    hint = "your system's package manager installed this panto; upgrade the panto package with it",
  },
}

---@param url string
---@return string
local function decode_file_url(url)
  local path = url:gsub("^file://", ""):gsub("%%(%x%x)", function(hex_digits)
    return string.char(tonumber(hex_digits, 16))
  end)
  return path
end

--- Returns the command that reinstalls the binary if cargo installed it. cargo records the source of each binary in
--- `.crates.toml`, beside its `bin` directory.
---@param binary_path string
---@return string?
local function get_cargo_command(binary_path)
  local install_root = paths.dirname(paths.dirname(binary_path))
  local crates_record = fs.read(install_root .. "/.crates.toml") or ""
  local source_kind, source_url = crates_record:match '\n"panto %S+ %((%l+)%+([^#?)]*)'
  if not source_kind or not binary_path:find "/bin/panto$" then
    return nil
  end
  local source_arguments = "panto"
  if source_kind == "git" then
    source_arguments = "--git " .. text.shell_quote(source_url) .. " panto"
  elseif source_kind == "path" then
    source_arguments = "--path " .. text.shell_quote(decode_file_url(source_url))
  end
  return ("cargo install --locked --force --root %s %s"):format(text.shell_quote(install_root), source_arguments)
end

--- Returns what to run instead of `panto update`, or nil if panto may replace the binary itself.
---@param binary_path string
---@return string?
function M.get_update_hint(binary_path)
  local cargo_command = get_cargo_command(binary_path)
  if cargo_command then
    return "cargo installed this panto; run: " .. cargo_command
  elseif fs.kind(paths.dirname(binary_path) .. "/.cargo-lock") then
    return "this panto is in a build directory; in its checkout run: git pull && make"
  elseif text.find(fs.read "/var/lib/dpkg/info/panto.list" or "", "\n" .. binary_path .. "\n") then
    return "a Debian package installed this panto; download the new one and run: sudo apt install ./panto_*.deb"
  end
  for _, managed_path in ipairs(MANAGED_PATHS) do
    if binary_path:find(managed_path.pattern) then
      return managed_path.hint
    end
  end
  return nil
end

return M
