--- Saves images from the desktop's clipboard as temporary files, which a prompt can mention.
local fs = require "std.system.fs"
local process = require "std.system.process"
local text = require "std.util.text"

local M = {}

local TIMEOUT_MS <const> = 5000
local MEDIA_TYPES <const> = { "image/png", "image/jpeg", "image/webp", "image/gif" }
--- Each command runs if its environment variable is set, with a media type as its last argument.
local PASTE_COMMANDS <const> = {
  { variable = "WAYLAND_DISPLAY", args = { "wl-paste", "--type" } },
  { variable = "DISPLAY", args = { "xclip", "-selection", "clipboard", "-o", "-t" } },
}

---@async
---@param args string[]
---@return string? data
local function request_image(args)
  for _, media_type in ipairs(MEDIA_TYPES) do
    local options = { stderr = "null", timeout_ms = TIMEOUT_MS, table.unpack(args) }
    table.insert(options, media_type)
    local result = process.run(options)
    if not result or result.timed_out then
      return nil
    elseif result.code == 0 and text.detect_image_type(result.stdout) then
      return result.stdout
    end
  end
end

---@async
---@return string? data
---@return string? err
local function read_image()
  local err = "Pasting an image needs a desktop with wl-paste or xclip; save the image and mention it with @"
  for _, command in ipairs(PASTE_COMMANDS) do
    if os.getenv(command.variable) and process.which(command.args[1]) then
      local data = request_image(command.args)
      if data then
        return data
      end
      err = "The clipboard contains no PNG, JPEG, WebP or GIF image"
    end
  end
  return nil, err
end

---@class panto.ClipboardImages
---@field private directory? string Created for the first image.
---@field private image_count integer
local ClipboardImages = {}
ClipboardImages.__index = ClipboardImages

--- Saves the clipboard's image, and returns the file's path.
---@async
---@return string? path
---@return string? err
function ClipboardImages:save_image()
  local data, err = read_image()
  if not data then
    return nil, err
  end
  if not self.directory then
    self.directory, err = fs.temporary_folder "panto"
  end
  if not self.directory then
    return nil, "cannot create a temporary directory: " .. tostring(err)
  end
  self.image_count = self.image_count + 1
  local extension = assert(text.detect_image_type(data)):match "[^/]*$"
  local path = ("%s/image-%d.%s"):format(self.directory, self.image_count, extension)
  local is_written, write_error = fs.write(path, data)
  if not is_written then
    return nil, write_error
  end
  return path
end

function ClipboardImages:remove_files()
  if self.directory then
    fs.remove(self.directory)
  end
end

---@return panto.ClipboardImages
function M.new()
  return setmetatable({ image_count = 0 }, ClipboardImages)
end

return M
