local fs = require "std.system.fs"
local tui = require "support.tui"
local uv = require "luv"

describe("Ctrl+V", function()
  it("attaches the clipboard's image, and removes its copy on exit", function()
    local directory = assert(fs.temporary_folder "clipboard")
    finally(function()
      fs.remove(directory)
    end)
    assert(fs.write(directory .. "/wl-paste", "#!/bin/sh\n[ $2 = image/png ] && printf '\\211PNG\\r\\n\\032\\n'\n"))
    assert(uv.fs_chmod(directory .. "/wl-paste", tonumber("755", 8)))
    local env = { WAYLAND_DISPLAY = "test", PATH = directory .. ":" .. os.getenv "PATH" }
    local term <close> = tui.start({ "a picture" }, { env = env })
    term:wait_for "◆ panto"
    term:press_keys "C-v"
    local path = term:wait_for("image-1.png"):match '@"?(/[^\n]+png)'
    term:send_line "what is it?"
    assert.equal(1, tui.wait_for_request(term, 1).images)
    term:wait_for "a picture"
    term:send_line "/quit"
    term:wait_until(function()
      return not fs.kind(path)
    end, "the copy to be removed")
  end)
end)
