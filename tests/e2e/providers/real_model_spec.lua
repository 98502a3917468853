-- llama.cpp with a real model. `scripts/real-model --prepare` installs both.
local client = require "support.provider_client"
local llama_server = require "support.llama_server"
local model_server = require "support.model_server"
local proc = require "std.system.process"
local test_homes = require "support.test_home"
local uv = require "luv"

local CONTEXT_TOKENS = 2048

local function is_prepared()
  local cache = (os.getenv "XDG_CACHE_HOME" or uv.os_homedir() .. "/.cache") .. "/panto-real-model"
  local has_server = proc.which "llama-server" or uv.fs_stat(cache .. "/llama/bin/llama-server")
  return has_server and uv.fs_stat(cache .. "/smol.gguf")
end

describe("a real model behind llama.cpp", function()
  if not (os.getenv "CI" or is_prepared()) then
    pending "needs scripts/real-model --prepare"
    return
  end

  local server

  setup(function()
    server = llama_server.start_server("135M", { "--ctx-size", tostring(CONTEXT_TOKENS) })
  end)

  teardown(function()
    server.process:stop()
  end)

  for _, style in ipairs(model_server.STYLES) do
    it("answers panto -p in " .. style .. " before and after a resume", function()
      local test_home <close> = test_homes.new()
      test_home:configure(model_server.format_config(server, style))
      test_home:write(test_home.user .. "/models.toml", "[mock.m]\nmax_tokens = 16\n")
      test_home:write(test_home.user .. "/SYSTEM.md", "You are a helpful assistant.")

      local first = test_home:run { "-p", "--no-extensions", "What is the capital of France?" }
      assert.equal(0, first.code, first.stderr)
      assert.matches("Paris", first.stdout)

      local second = test_home:run { "-p", "-c", "--json", "--no-extensions", "And what is the capital of Italy?" }
      assert.equal(0, second.code, second.stderr)
      local events = test_homes.decode_json_lines(second.stdout)
      local result = events[#events]
      assert.matches("Rome", result.text)
      assert.is_true(result.usage.output > 0 and result.usage.cache_read > 0)
    end)

    it("accepts tools, calls and results in " .. style, function()
      local reply =
        { role = "assistant", content = { client.create_tool_call("call|1", { arguments = '{"command":"ls"}' }) } }
      local messages =
        { client.create_user_message "List the files.", reply, client.create_tool_result("call|1", "notes.txt") }
      local result =
        client.send_request(client.create_request(server, style, { messages = messages, model = { max_tokens = 16 } }))
      assert.is_nil(result.failure)
      assert.is_true(result.reply.usage.output > 0)
    end)

    it("reports a context overflow in " .. style, function()
      local messages = { client.create_user_message(("word "):rep(CONTEXT_TOKENS * 2)) }
      assert.is_true(
        client.send_request(client.create_request(server, style, { messages = messages })).failure.overflow
      )
    end)
  end
end)
