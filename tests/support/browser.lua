-- Plays the user's browser in a login. Nothing here opens a real one.
local http = require "std.system.http"

local M = {}

function M.decode_form(form)
  local fields = {}
  for name, value in form:gmatch "([^&=]+)=([^&]*)" do
    fields[name] = value:gsub("%%(%x%x)", function(hex)
      return string.char(tonumber(hex, 16))
    end)
  end
  return fields
end

function M.parse_query(url)
  return M.decode_form(assert(http.parse_url(url)).query)
end

-- Returns the URL to which an authorization server would redirect after `authorization_url`.
function M.build_redirect(authorization_url, query)
  local parameters = M.parse_query(authorization_url)
  return ("%s?state=%s&%s"):format(parameters.redirect_uri, parameters.state, query or "code=code-of-login")
end

-- Returns the URL to which the server really redirects, without following the redirect.
function M.fetch_redirect(authorization_url)
  local target
  http.fetch {
    url = authorization_url,
    on_redirect = function(url)
      target = url.href
      return false
    end,
  }
  return assert(target, "the server did not redirect")
end

-- Runs a login command, and calls `visit(url, process)` with the URL that it prints. Returns its status and stderr.
function M.run_login(test_home, command, visit)
  command.stdin = "pipe"
  local process <close> = test_home:start(command)
  for line in process.stdout.read_line, process.stdout do
    if line:find "^http" then
      visit(line, process)
    end
  end
  return process:wait(), process.stderr:read() or ""
end

-- Sets BROWSER to a script that records its URL, and returns a function that returns the URL once there is one.
function M.install_recorder(test_home)
  local script = '#!/bin/sh\nprintf %s "$1" >"$0.tmp" && mv "$0.tmp" "$0.url"\n'
  local path = test_home:write(test_home.root .. "/browser", script, { mode = tonumber("755", 8) })
  test_home.env.BROWSER = path
  return function()
    return test_home:read(path .. ".url")
  end
end

return M
