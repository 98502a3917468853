--- Fetches a URL as readable text.
local prefix = ...
local panto = require "panto"
local runner = panto.lazy_require(prefix .. ".run")

return {
  name = "std.fetch",
  description = "Fetches a URL and returns it as text; a web page as Markdown.",
  schema = {
    type = "object",
    properties = {
      url = { type = "string" },
      offset = { type = "integer", minimum = 0, description = "Byte offset in a long page" },
    },
    required = { "url" },
  },
  capabilities = function(input)
    local url = panto.http.parse_url(input.url)
    if url and url.host then
      return { "net:fetch:" .. url.host }
    end
    return {}
  end,
  handler = function(input, ctx)
    return runner.fetch_url(input, ctx)
  end,
  view = function(call)
    return { title = "Fetch " .. tostring(call.input.url), body = call.output and { { text = call.output } } }
  end,
}
