--- The built-in policy. It is code rather than a staged file so that upgrades improve it.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local secrets = require "std.system.secrets"
local sensitive_files = require "std.services.permissions.sensitive_files"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

M.ASK = { "*" }

M.GRANT = {
  "fs:read:**",
  "fs:write:${project}/**",
  "fs:write:${git}/**",
  "fs:write:${tmp}/**",
  "fs:write:${caches}/**",
  "shell:exec:**",
  "net:fetch:**",
  "mcp:**",
}

--- The sandbox keeps a command out of other processes, so only panto's own tools need these.
M.DENY_TO_TOOLS = { "fs:read:/proc/**/environ", "fs:read:/proc/**/mem" }

--- Settings that run code, in any directory: `true` for a whole file or directory, or else the entries that do.
---@type table<string, true|string[]>
M.SETTINGS = {
  [".panto"] = true,
  [".envrc"] = true,
  [".mcp.json"] = true,
  [".aider.conf.yml"] = true,
  [".claude.json"] = true,
  [".crush.json"] = true,
  ["crush.json"] = true,
  [".opencode"] = true,
  ["opencode.json"] = true,
  ["opencode.jsonc"] = true,
  [".amazonq"] = { "mcp.json", "cli-agents" },
  [".claude"] = { "settings.json", "settings.local.json", "hooks", "agents", "commands", "skills", "plugins" },
  [".clinerules"] = { "hooks" },
  [".codex"] = { "config.toml", "hooks.json", "rules" },
  [".continue"] = { "config.yaml", "config.ts", "mcpServers" },
  [".cursor"] = { "mcp.json", "hooks.json", "hooks", "cli.json", "environment.json" },
  [".gemini"] = { "settings.json", "commands", "extensions", ".env" },
  [".github"] = { "hooks" },
  [".kiro"] = { "hooks", "settings", "agents" },
  [".pi"] = { "settings.json", "extensions", "agent" },
  [".qwen"] = { "settings.json", "commands", "extensions" },
  [".roo"] = { "mcp.json" },
  [".vscode"] = { "mcp.json", "tasks.json" },
  [".windsurf"] = { "hooks.json" },
  [".zed"] = { "settings.json", "tasks.json" },
}

--- Directories of downloaded packages, which often ship their authors' settings.
M.DEPENDENCIES = tables.to_set { "node_modules", "site-packages", "vendor", ".venv", ".terraform", "_deps", "deps" }

--- The environment variables that relocate directories of the home directory.
local RELOCATING_VARIABLES <const> = {
  [".config"] = "XDG_CONFIG_HOME",
  [".local/share"] = "XDG_DATA_HOME",
  [".cargo"] = "CARGO_HOME",
  [".claude"] = "CLAUDE_CONFIG_DIR",
  [".codex"] = "CODEX_HOME",
  [".docker"] = "DOCKER_CONFIG",
  [".gnupg"] = "GNUPGHOME",
  [".password-store"] = "PASSWORD_STORE_DIR",
}

--- The files in which users export their keys.
local SHELL_FILES <const> =
  { ".profile", ".bash_profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc", ".config/fish/config.fish" }
local MAX_SHELL_FILE_BYTES <const> = 1 << 20

--- A directory under HOME, the variable that relocates it, the program that uses it, and the parts that are caches.
local CACHES <const> = {
  { ".cache", variable = "XDG_CACHE_HOME" },
  { ".npm", variable = "npm_config_cache", program = "npm" },
  {
    ".cargo",
    variable = "CARGO_HOME",
    program = "cargo",
    subdirectories = { "/registry", "/git" },
    files = { "/.package-cache", "/.package-cache-mutate" },
  },
  { "go", variable = "GOPATH", program = "go", subdirectories = { "/pkg" } },
  { ".local/share/pnpm", variable = "PNPM_HOME", program = "pnpm", subdirectories = { "/store" } },
  { ".yarn/berry", program = "yarn" },
  { ".bun", variable = "BUN_INSTALL", program = "bun", subdirectories = { "/install/cache" } },
  { ".m2", program = "mvn", subdirectories = { "/repository", "/wrapper" } },
  {
    ".gradle",
    variable = "GRADLE_USER_HOME",
    program = "gradle",
    subdirectories = { "/caches", "/daemon", "/native", "/wrapper", "/.tmp" },
  },
  { ".nuget/packages", variable = "NUGET_PACKAGES", program = "dotnet" },
}

--- Returns the absolute path in the environment variable `name`, or the first one if it is a list.
---@param name? string
---@return string?
local function read_path_variable(name)
  local value = name and os.getenv(name)
  return value and value:match "^/[^:]*[^:/]"
end

--- Returns the absolute path of each of `names` in the home directory, and where a variable has relocated it.
---@param names string[]
---@return string[]
local function expand_home_paths(names)
  local home = directories.get_home_directory()
  local expanded = tables.map(names, function(name)
    return home .. "/" .. name
  end)
  for directory, variable in pairs(RELOCATING_VARIABLES) do
    local new_directory = read_path_variable(variable)
    if new_directory then
      for _, name in ipairs(names) do
        local relative_path = paths.inside(name, directory)
        if relative_path then
          table.insert(expanded, paths.absolute(relative_path, new_directory))
        end
      end
    end
  end
  return expanded
end

--- Returns the files and directories that a shell or a login session runs when it starts.
---@return string[]
function M.list_startup_files()
  local files = expand_home_paths(sensitive_files.STARTUP_FILES)
  local zsh_directory = read_path_variable "ZDOTDIR"
  if zsh_directory then
    for _, name in ipairs { ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout" } do
      table.insert(files, zsh_directory .. "/" .. name)
    end
  end
  return tables.extend(files, tables.map({ "BASH_ENV", "ENV" }, read_path_variable))
end

--- Returns the paths of git's user-level config.
---@return string[]
function M.list_git_config_files()
  local files = expand_home_paths { ".gitconfig", ".config/git/config" }
  local relocated_file = read_path_variable "GIT_CONFIG_GLOBAL"
  if relocated_file and relocated_file ~= "/dev/null" then
    table.insert(files, relocated_file)
  end
  return files
end

---@class panto.Cache
---@field is_file? boolean
---@field program? string The cache is created only if this program is installed.

---@return table<string, panto.Cache> caches_by_path
function M.find_caches()
  local home = directories.get_home_directory()
  local caches = {}
  for _, cache in ipairs(CACHES) do
    local base_directory = read_path_variable(cache.variable) or home .. "/" .. cache[1]
    for _, subdirectory in ipairs(cache.subdirectories or { "" }) do
      caches[base_directory .. subdirectory] = { program = cache.program }
    end
    for _, file in ipairs(cache.files or {}) do
      caches[base_directory .. file] = { program = cache.program, is_file = true }
    end
  end
  return caches
end

--- Returns whether a secret is written literally anywhere in `values`, even one that another layer overrides.
---@param values any
---@return boolean
local function has_literal_secret(values)
  if type(values) ~= "table" then
    return false
  end
  for name, value in pairs(values) do
    local is_secret = type(value) == "string"
      and secrets.is_secret_name(tostring(name))
      and not (name:find "_url$" or name:find "_format$" or value == "" or value:find("${env:", 1, true))
    if is_secret or has_literal_secret(value) then
      return true
    end
  end
  return false
end

---@param content string
---@return boolean
local function has_known_secret(content)
  return secrets.redact(content) ~= content
end

--- Returns the paths that may be neither read nor written.
---@param config panto.Config
---@return string[]
function M.list_hidden_paths(config)
  local data_directory = directories.get_data_directory()
  local hidden_paths = tables.map({ "auth", "sessions", "snapshots", "history.jsonl" }, function(name)
    return data_directory .. "/" .. name
  end)
  tables.extend(hidden_paths, expand_home_paths(sensitive_files.CREDENTIALS))
  local home = directories.get_home_directory()
  for _, name in ipairs(SHELL_FILES) do
    local content = fs.read(home .. "/" .. name, MAX_SHELL_FILE_BYTES)
    if content and has_known_secret(content) then
      table.insert(hidden_paths, home .. "/" .. name)
    end
  end
  for _, source in ipairs(config.sources) do
    if source.text and source.file:find "^/" then
      local sections = { auth = source.values.auth, providers = source.values.providers, mcp = source.values.mcp }
      if has_known_secret(source.text) or has_literal_secret(sections) then
        table.insert(hidden_paths, source.file)
      end
    end
  end
  return hidden_paths
end

--- Returns the paths that may be read but not written.
---@param config panto.Config
---@return string[]
function M.list_read_only_paths(config)
  local config_directory = directories.get_config_directory()
  local read_only_paths = { config_directory, directories.get_data_directory() }
  -- A bundle's Lua has the user's rights too, and an archive is unpacked in the temporary directory.
  if config.bundle and not paths.inside(config.cwd, config.bundle) then
    table.insert(read_only_paths, config.bundle)
  end
  -- These are often symlinks into a repository of dotfiles.
  for _, name in ipairs { "config.toml", "extensions", "tools", "plugins" } do
    table.insert(read_only_paths, config_directory .. "/" .. name)
  end
  return read_only_paths
end

--- Returns the denied directories that are created in advance if a command could create them.
---@return string[]
function M.list_reserved_directories()
  local data_directory = directories.get_data_directory()
  return {
    directories.get_config_directory(),
    data_directory,
    data_directory .. "/auth",
    directories.get_home_directory() .. "/.ssh",
  }
end

--- Returns the environment variables that auth blocks read, and any other that contains a known secret.
---@param config panto.Config
---@return table<string, true>
function M.find_secret_variables(config)
  local names = {}
  for _, profile in pairs(config.auth) do
    tables.extend(names, profile.variables)
  end
  for name, value in pairs(uv.os_environ()) do
    if has_known_secret(value) then
      table.insert(names, name)
    end
  end
  return tables.to_set(names)
end

return M
