--- Recognizes dotenv and tool configuration files by path, and extracts their secrets.
local names = require "std.services.masking.names"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"
local values = require "std.services.masking.values"

local M = {}

--- Relative to the project. Programs load these without naming them on the command line.
-- stylua: ignore
M.PROJECT_FILES = {
  ".env", ".env.local", ".env.development", ".env.development.local", ".env.test", ".env.production", ".envrc", ".npmrc",
}

--- Relative to the home directory.
-- stylua: ignore
M.HOME_FILES = {
  ".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", ".git-credentials", ".pgpass", ".my.cnf", ".vault-token",
  ".aws/credentials", ".docker/config.json", ".config/gh/hosts.yml", ".config/pip/pip.conf", ".cargo/credentials.toml",
  ".gem/credentials", ".m2/settings.xml", ".gradle/gradle.properties", ".kube/config",
}

-- stylua: ignore
local FILE_NAMES <const> = tables.to_set {
  ".envrc", ".flaskenv", ".dev.vars", ".npmrc", "npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".bunfig.toml",
  ".pypirc", "pip.conf", "pip.ini", "uv.toml", ".condarc", ".netrc", "_netrc", ".git-credentials", ".gitconfig",
  ".pgpass", ".my.cnf", ".s3cfg", ".boto", ".dockercfg", ".vault-token", ".terraformrc", ".databrickscfg",
  ".sentryclirc", ".mcp.json", "mcp.json", "auth.json", "auth.toml", "credentials", "gradle.properties",
  "local.properties", "nuget.config", "rclone.conf", "kubeconfig", ".bashrc", ".bash_profile", ".profile", ".zshrc",
  ".zshenv", ".zprofile",
}
-- stylua: ignore
local PATH_PATTERNS <const> = {
  "%.env$", "/%.env[._-][^/]*$", "%.tfvars$", "credentials%.tfrc%.json$", "/%.aws/config$", "/%.docker/config%.json$",
  "/gh/hosts%.yml$", "/glab%-cli/config%.yml$", "/%.kube/config$", "/%.m2/settings%.xml$", "/%.bundle/config$",
  "/%.git/config$", "/%.cargo/config%.toml$",
}
local DATA_EXTENSIONS <const> = tables.to_set { "json", "toml", "yaml", "yml", "ini", "properties" }
local TEMPLATE_EXTENSIONS <const> = tables.to_set { "example", "sample", "template", "dist", "js", "ts", "md" }

--- Returns whether the file at `path` is of a type whose secret-named keys hold real secrets.
---@param path string Absolute.
---@return boolean
function M.is_config_file(path)
  path = path:lower():gsub("%.bak$", "")
  local name = paths.basename(path)
  local extension = name:match "%.(%w+)$"
  if TEMPLATE_EXTENSIONS[extension] then
    return false
  elseif FILE_NAMES[name] or (DATA_EXTENSIONS[extension] and (name:find "credentials%." or name:find "secrets?%.")) then
    return true
  end
  for _, pattern in ipairs(PATH_PATTERNS) do
    if path:find(pattern) then
      return true
    end
  end
  return false
end

--- Returns the value that starts at `offset`: a quoted string, which may span lines, or the rest of the line.
---@param content string
---@param offset integer
---@return string value
---@return integer value_offset
local function parse_value(content, offset)
  local quote = content:match("^[\"']", offset)
  if quote then
    local _, closing_offset = content:find("[^\\]" .. quote, offset)
    if closing_offset then
      return content:sub(offset + 1, closing_offset - 1), offset + 1
    end
  end
  local line = content:match("^[^\r\n]*", offset)
  return text.trim(line:sub(1, line:find "%s#")), offset
end

--- Registers `name = value` and `name: value`, with or without quotes.
---@param content string
---@param known_values panto.KnownValues
local function add_assignments(content, known_values)
  for name_offset, name, offset in content:gmatch "()%f[%w_.-]([%w_.-]+)[\"']?[ \t]*[=:][ \t]*()" do
    if names.classify_name(name) then
      local value, value_offset = parse_value(content, offset --[[@as integer]])
      known_values:add_setting(name, value, content:sub(name_offset --[[@as integer]], value_offset - 1))
      -- A program that loads the file prints the variable in this form.
      known_values:add_setting(name, value, name .. "=")
    end
  end
end

--- Patterns that capture a password and the text before it, for the files that have their own syntax.
local PASSWORD_PATTERNS <const> = {
  [".netrc"] = '(password%s+"?)([^%s"]+)',
  ["_netrc"] = '(password%s+"?)([^%s"]+)',
  [".pgpass"] = "%f[^\n%z]([^#\n:]*:[^\n:]*:[^\n:]*:[^\n:]*:)([^\r\n]+)",
  [".vault-token"] = "^(%s*)(%S+)",
  ["settings.xml"] = "(<pass%a+>)([^<]+)",
  ["nuget.config"] = '(Password" value=")([^"]+)',
}

--- Registers the secrets in the configuration file at `path`.
---@param path string
---@param content string
---@param known_values panto.KnownValues
function M.add_secrets(path, content, known_values)
  add_assignments(content, known_values)
  known_values:add_url_credentials(content)
  local password_pattern = PASSWORD_PATTERNS[paths.basename(path):lower()]
  if password_pattern then
    for prefix, password in content:gmatch(password_pattern) do
      if values.is_literal(password) then
        known_values:add_secret(password, prefix:match "[^\r\n]*$")
      end
    end
  end
end

return M
