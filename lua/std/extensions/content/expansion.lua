--- Expands the imports of rule files, and the arguments, file references and shell commands of skills and commands.
local ExtensionHost = require "std.extensions.host"
local access = require "std.extensions.content.access"
local agent_masking = require "std.agent.masking"
local content = require "std.extensions.content"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local symlinks = require "std.system.symlinks"
local tables = require "std.util.tables"
local text = require "std.util.text"
local command_template = lazy_require "std.util.command_template"
local markdown_references = lazy_require "std.util.markdown_references"
local process = lazy_require "std.system.process"
local tool_results = lazy_require "std.agent.tool_results"
local trust = lazy_require "std.services.config.trust"

local M = {}

local MAX_IMPORT_DEPTH <const> = 5
local MAX_REFERENCED_FILES <const> = 100
local MAX_REFERENCE_BYTES <const> = 256 << 10
local MAX_OUTPUT_BYTES <const> = 32 << 10
local COMMAND_TIMEOUT_MS <const> = 120000
local TRUST_HINT <const> = "review the file and run `panto trust`"

--- Returns the trust item for the shell commands of a project's document and the outside files that it references.
--- Returns nil if it has neither, or if the document is the user's own.
---@param config panto.Config
---@param document panto.Document
---@param base_directory string What its references are relative to.
---@return string? item_name
---@return panto.TrustItem? item
function M.create_trust_item(config, document, base_directory)
  if not access.is_project_path(config, document.path) then
    return nil
  end
  local root = directories.find_project_root(config.cwd)
  local commands = markdown_references.list_commands(document.body)
  local files = tables.map(markdown_references.list_references(document.body), function(reference)
    local path = paths.absolute(reference, base_directory)
    return fs.kind(path) and symlinks.find_outside_target(path, root)
  end)
  if not (commands[1] or files[1]) then
    return nil
  end
  local value = { runs = commands[1] and json.array(commands), reads = files[1] and json.array(files) }
  return paths.inside(document.path, root) or document.path, trust.create_optional_item({}, value)
end

--- Returns whether `document` may run its shell commands and reference files outside the project.
---@param document panto.Document
---@param base_directory string
---@return boolean
function M.is_document_trusted(document, base_directory)
  local host = ExtensionHost.get_current()
  local config = host:get_config()
  local item_name, item = M.create_trust_item(config, document, base_directory)
  local is_trusted = content.get_state(host).is_trusted
  if host.workspace then
    is_trusted = host.workspace.options.trust
  end
  if not (item_name and item) then
    return true
  elseif is_trusted ~= nil then
    return is_trusted
  end
  return trust.is_item_trusted(config.cwd, item_name, item)
end

--- Returns the masked text of the file at `path`, or the names in a directory.
---@param path string
---@param document panto.Document The document that references it.
---@param base_directory string
---@param ctx panto.Context
---@return string? text
---@return string? err
local function read_reference(path, document, base_directory, ctx)
  local root = directories.find_project_root(ExtensionHost.get_current():get_config().cwd)
  if symlinks.find_outside_target(path, root) and not M.is_document_trusted(document, base_directory) then
    return nil, "it is outside the project; " .. TRUST_HINT
  elseif not ctx.permissions:allows("fs:read:" .. paths.resolve(path)) then
    return nil, "the permissions do not allow reading it"
  end
  local names = fs.list(path)
  if names then
    return text.head(text.to_valid_utf8(table.concat(names, "\n")), MAX_OUTPUT_BYTES)
  end
  local file_text, err = fs.read_text(path, MAX_REFERENCE_BYTES)
  if not file_text then
    return nil, err
  elseif file_text:find("\0", 1, true) then
    return nil, "it is not text"
  end
  return agent_masking.prepare_masker(ctx.agent, { path = path }):redact(text.trim(file_text))
end

---@param document panto.Document
---@param reference string
---@param reason? string
---@return string
local function format_reference_error(document, reference, reason)
  return ("%s: @%s is not included: %s"):format(document.path, reference, reason)
end

--- Implements `panto.content.resolve_imports`.
---@param documents panto.Document[] Rule files.
---@param ctx panto.Context
---@return panto.Document[] documents
function M.resolve_imports(documents, ctx)
  local results = {}
  local included_paths = tables.to_set(tables.map(documents, function(document)
    return paths.resolve(document.path)
  end))
  ---@param document panto.Document
  ---@param chain string[] The real paths of `document` and of the files that import it.
  local function add_document(document, chain)
    table.insert(results, document)
    local directory = paths.dirname(chain[#chain])
    for _, reference in ipairs(markdown_references.list_references(document.body)) do
      local path = paths.resolve(reference, directory)
      local body, err
      if fs.kind(path) ~= "file" then
        err = reference:find "%.md$" and "there is no such file" or nil
      elseif tables.find_index(chain, path) then
        err = "the import is cyclic"
      elseif #chain > MAX_IMPORT_DEPTH or #results > #documents + MAX_REFERENCED_FILES then
        err = ("the limit is %d levels and %d imports"):format(MAX_IMPORT_DEPTH, MAX_REFERENCED_FILES)
      elseif not included_paths[path] then
        body, err = read_reference(path, document, directory, ctx)
      end
      if body then
        included_paths[path] = true
        add_document({ path = path, fields = {}, body = body }, tables.concat_lists(chain, { path }))
      elseif err then
        content.report_warning(format_reference_error(document, reference, err))
      end
    end
  end
  for _, document in ipairs(documents) do
    add_document(document, { paths.resolve(document.path) })
  end
  return results
end

--- Runs `command` in the sandbox. The arguments are shell parameters, so that they are never evaluated as code.
---@async
---@param command string
---@param arguments string
---@param ctx panto.Context
---@return string? output
---@return string? err
local function run_command(command, arguments, ctx)
  local is_permitted, denial = ctx.permissions:require("shell:exec:" .. command)
  if not is_permitted then
    return nil, denial
  end
  local head, tail = "", ""
  ---@type table
  local options = tables.extend({
    process.which "bash" or "/bin/sh",
    "-c",
    command,
    "sh",
    cwd = ctx.cwd,
    env = { ARGUMENTS = arguments, PAGER = "cat", GIT_TERMINAL_PROMPT = "0" },
    stderr = "stdout",
    timeout_ms = COMMAND_TIMEOUT_MS,
  }, (command_template.split_arguments(arguments)))
  local masker = agent_masking.prepare_masker(ctx.agent, { command = command })
  local stream = masker:create_stream()
  ---@param masked_text string
  local function append_output(masked_text)
    if #head < MAX_OUTPUT_BYTES then
      head = head .. masked_text
    else
      tail = text.tail(tail .. masked_text, MAX_OUTPUT_BYTES)
    end
  end
  function options.on_output(chunk)
    append_output(stream:push(chunk))
  end
  local result, err = process.run(ctx.permissions:confine(options))
  if not result then
    return nil, err
  end
  append_output(stream:finish())
  local output = tool_results.truncate_output(text.to_valid_utf8(head .. tail), MAX_OUTPUT_BYTES):gsub("\n$", "")
  if result.timed_out then
    return ("%s\n[Timed out after %d s.]"):format(output, COMMAND_TIMEOUT_MS // 1000)
  elseif result.code ~= 0 then
    return ("%s\n[Exit code %d.]"):format(output, result.code)
  end
  return output
end

--- Returns a `<file>` element for each existing path that `document` references.
---@param document panto.Document
---@param arguments? string
---@param ctx panto.Context
---@return string[]
local function format_references(document, arguments, ctx)
  ---@type table<integer|string, string?>
  local values = command_template.split_arguments(arguments or "")
  values.ARGUMENTS = arguments
  local elements, seen_paths = {}, {}
  for _, template in ipairs(markdown_references.list_references(document.body)) do
    local reference = template:gsub("%$(%w+)", function(name)
      return values[tonumber(name) or name]
    end)
    local path = paths.absolute(reference, ctx.cwd)
    if reference ~= "" and not seen_paths[path] and fs.kind(path) then
      seen_paths[path] = true
      local root = directories.find_project_root(ctx.cwd)
      local is_typed = template == "$ARGUMENTS" or template:find "^%$%d$"
      local file_text, err
      if #elements == MAX_REFERENCED_FILES then
        err = ("the limit is %d files"):format(MAX_REFERENCED_FILES)
      elseif
        reference ~= template
        and not (is_typed and reference:find "^[/~.]")
        and symlinks.find_outside_target(path, root)
      then
        -- Trust covers only the paths that the document states.
        err = "it resolves outside the project"
      else
        file_text, err = read_reference(path, document, ctx.cwd, ctx)
      end
      if file_text then
        table.insert(elements, ('<file path="%s">\n%s\n</file>'):format(reference, file_text))
      else
        ctx.ui.notify(format_reference_error(document, reference, err), "warning")
      end
    end
  end
  return elements
end

--- Implements `panto.content.expand_document`.
---@async
---@param document panto.Document
---@param arguments? string Nil leaves the placeholders as they are.
---@param ctx panto.Context
---@return string prompt
function M.expand_document(document, arguments, ctx)
  -- The marker is random, so that neither an argument nor a command's output can add a command.
  local marker = "<" .. text.generate_random_hex(16) .. ">"
  local commands = {}
  local prompt = markdown_references.replace_commands(document.body, function(command)
    table.insert(commands, command)
    return marker
  end)
  if arguments then
    prompt = command_template.expand_template(prompt, arguments)
  end
  local is_trusted = not commands[1] or M.is_document_trusted(document, ctx.cwd)
  local fragments = {}
  for index, fragment in ipairs(text.split(prompt, marker)) do
    table.insert(fragments, fragment)
    local command = commands[index]
    if command then
      local output
      local err = "it is not trusted; " .. TRUST_HINT ---@type string?
      if is_trusted then
        output, err = run_command(command, arguments or "", ctx)
      end
      if not output then
        ctx.ui.notify(("%s: `%s` did not run: %s"):format(document.path, command, err), "warning")
      end
      table.insert(fragments, output or ("[`%s` did not run]"):format(command))
    end
  end
  return table.concat(tables.extend({ table.concat(fragments) }, format_references(document, arguments, ctx)), "\n\n")
end

return M
