--- Finds and reads text for the model, such as rules, skills and commands, within the rules of project trust.
local content = require "std.extensions.content"
local public_api = require "std.workspace.public_api"

---@class panto.api.content
local M = {
  read = content.read,
  document = content.document,
  documents = content.documents,
  layer_folders = content.layer_folders,
  project_folders = content.project_folders,
  list_documents = content.list_documents,
  expand_document = public_api.expand_document,
  list_rules = content.list_rules,
  list_directory_rules = content.list_directory_rules,
  resolve_imports = public_api.resolve_imports,
  retain_text = public_api.retain_text,
  list_denied_calls = content.list_denied_calls,
}

return M
