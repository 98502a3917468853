local http_server = require "support.http_server"
local json = require "std.json"
local served_models = require "std.frontends.tui.setup.served_models"

-- Returns the windows of `items` by id, from a server that responds with `body` at `path` and with 404 elsewhere.
local function read_windows(items, path, body)
  local server <close> = http_server.start(function(request, reply)
    reply:send(request.path == path and 200 or 404, request.path == path and json.encode(body) or "not found")
  end)
  local models = served_models.parse_models(json.encode { data = items })
  served_models.fetch_windows(models, server.url .. "/v1")
  local windows = {}
  for _, model in ipairs(models) do
    windows[model.id] = model.context_window or false
  end
  return windows
end

describe("the context window of a served model", function()
  it("comes from the model list", function()
    local items =
      { { id = "a", max_model_len = 8192 }, { id = "b", context_length = 4096 }, { id = "c", max_model_len = -1 } }
    assert.same({ a = 8192, b = 4096, c = false }, read_windows(items))
  end)

  it("is llama.cpp's configured size, and not the trained one", function()
    local items = { { id = "a", owned_by = "llamacpp", meta = { n_ctx_train = 131072 } } }
    assert.same({ a = 4096 }, read_windows(items, "/props", { default_generation_settings = { n_ctx = 4096 } }))
    assert.same({ a = false }, read_windows(items))
  end)

  it("is known for the models that Ollama has loaded", function()
    local items = { { id = "a:8b", owned_by = "library" }, { id = "b", owned_by = "library" } }
    local body = { models = { { name = "a:8b", context_length = 4096 } } }
    assert.same({ ["a:8b"] = 4096, b = false }, read_windows(items, "/api/ps", body))
  end)

  it("is the size with which LM Studio has loaded it", function()
    local body = { data = { { id = "a", max_context_length = 131072, loaded_context_length = 4096 } } }
    assert.same({ a = 4096 }, read_windows({ { id = "a", owned_by = "organization_owner" } }, "/api/v0/models", body))
  end)
end)
