local client = require "support.provider_client"

local function create_image(data)
  return { type = "image", media_type = "image/png", data = data }
end

local MESSAGES = {
  { role = "user", content = { create_image "Rmlyc3Q=" } },
  { role = "assistant", stop = "tool_use", content = { client.create_tool_call "a" } },
  { role = "tool", call_id = "a", content = { create_image "U21hbGw=", create_image "VGFsbA==" } },
}
local PATH = "messages.2.content.0.content.1"

local function capture_retry(error_fields)
  local rejection = { status = 400, body = { error = error_fields } }
  return client.run_script("anthropic_messages", { rejection, "ok" }, { messages = MESSAGES }).requests[2]
end

describe("a rejected image", function()
  for location, error_fields in pairs {
    details = { message = "too large", details = { error_code = "image_dimensions_too_large", paths = { PATH } } },
    message = { message = PATH .. ".image.source.base64.data: a dimension exceeds 8000 pixels" },
  } do
    it("is the only one omitted if its path is in the error's " .. location, function()
      local request = capture_retry(error_fields)
      assert.equal(2, request.images)
      assert.is_nil(request.raw:find "VGFsbA==")
    end)
  end

  it("is omitted with all others if the path names no image", function()
    assert.equal(0, capture_retry({ message = "messages.9.content.0: invalid image" }).images)
  end)
end)
