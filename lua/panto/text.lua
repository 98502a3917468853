--- Manipulates strings. Sizes and offsets are in bytes.
local text = require "std.util.text"

---@class panto.api.text
local M = {
  trim = text.trim,
  is_blank = text.is_blank,
  starts_with = text.starts_with,
  find = text.find,
  count = text.count,
  split = text.split,
  head = text.head,
  tail = text.tail,
  inert = text.inert,
  summary = text.summary,
  to_valid_utf8 = text.to_valid_utf8,
  shell_quote = text.shell_quote,
  base64 = text.base64,
  sha256 = text.sha256,
  generate_random_hex = text.generate_random_hex,
  detect_image_type = text.detect_image_type,
  format_count = text.format_count,
  format_byte_size = text.format_byte_size,
  format_suggestion = text.format_suggestion,
}

return M
