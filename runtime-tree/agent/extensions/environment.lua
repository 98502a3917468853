--- Adds the working directory, the operating system, the date and the git branch to the system prompt. Each value is
--- that of the session's start, which keeps the prompt constant, so that provider caches stay valid.
local panto = require "panto"
local uv = require "luv"

local STATE_KEY <const> = "std.environment.git"
local MAX_FILE_BYTES <const> = 1 << 16
local MAX_NAME_BYTES <const> = 100

--- Returns the content of `HEAD` for the work tree that contains `directory`. It reads files instead of running git,
--- which would delay the start and could run programs that the repository's config names.
---@param directory string
---@return string?
local function read_head(directory)
  while not panto.fs.kind(directory .. "/.git") do
    if directory == "/" then
      return nil
    end
    directory = panto.path.dirname(directory)
  end
  local pointer = panto.fs.read(directory .. "/.git", MAX_FILE_BYTES) or ""
  local git_directory = panto.path.absolute(pointer:match "^gitdir: ([^\r\n]+)" or ".git", directory)
  return (panto.fs.read(git_directory .. "/HEAD", MAX_FILE_BYTES))
end

--- Returns the system prompt's line about the branch, or nil outside a repository.
---@param directory string
---@return string?
local function describe_branch(directory)
  local head = read_head(directory) or ""
  local branch = head:match "^ref: refs/heads/([^\r\n]+)"
  if head:find "^%x%x%x%x%x%x%x" then
    branch = "detached at " .. head:sub(1, 7)
  end
  return branch and "\nGit branch at session start: " .. panto.text.summary(branch, MAX_NAME_BYTES)
end

return {
  name = "std.environment",
  activate = function()
    panto.ext.on("system_prompt", function(_, ctx)
      local branch_line = ctx.session:get(STATE_KEY)
      if not branch_line then
        branch_line = describe_branch(ctx.cwd)
        if branch_line then
          ctx.session:set(STATE_KEY, branch_line)
        end
      end
      local date = os.date("%Y-%m-%d", ctx.session.header.created)
      local format = "Working directory: %s\nSystem: %s\nSession started: %s%s"
      return format:format(ctx.cwd, uv.os_uname().sysname, date, branch_line or "")
    end)
  end,
}
