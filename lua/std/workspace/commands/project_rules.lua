--- /init: asks the model to write the project's AGENTS.md.
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local paths = require "std.system.path"

local M = {}

local CREATE_TEMPLATE <const> = "Create %s, the file that coding agents read at the start of each session here."
local UPDATE_TEMPLATE <const> = "Improve %s, the file that coding agents read at the start of each session here. "
  .. "Read it first, and keep every rule that still applies."
local INSTRUCTIONS <const> = [[
Study the README, the build and CI configuration, any instructions for other agents, and a sample of the code. Cover:
- the exact commands to build, lint, run all tests and run one test;
- the architecture, as far as a directory listing does not show it;
- the conventions and pitfalls that are particular to this project.
State only what you verified in the files. Omit generic advice and secrets, stay under about 60 lines, and change no other file.]]

---@param focus string What the user typed after the command.
---@param ctx panto.CommandContext
function M.request_rules_file(_, focus, ctx)
  local path = paths.absolute("AGENTS.md", directories.find_project_root(ctx.cwd))
  if paths.inside(paths.resolve "~", paths.dirname(path)) then
    path = paths.absolute("AGENTS.md", ctx.cwd) -- a repository of dotfiles is not the project
  end
  local template = fs.kind(path) and UPDATE_TEMPLATE or CREATE_TEMPLATE
  local paragraphs = { template:format(paths.display(path, ctx.cwd)), INSTRUCTIONS }
  if focus ~= "" then
    table.insert(paragraphs, focus)
  end
  ctx.send(table.concat(paragraphs, "\n\n"))
end

return M
