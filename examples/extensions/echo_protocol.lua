--- A protocol: a model that repeats the prompt. Select it with `[providers.echo] protocol = "echo"`.
local panto = require "panto"

return {
  name = "example.echo",
  activate = function()
    panto.ext.register_protocol {
      name = "echo",
      stream = function(request, emit)
        local prompt = request.messages[#request.messages].content[1].text
        emit { type = "text_delta", text = request.model .. " heard: " .. prompt }
      end,
    }
  end,
}
