--- Distinguishes public IP addresses from loopback, private and reserved ones.
local M = {}

--- Network and prefix length: this host, private, shared, loopback, link-local, reserved and multicast.
local NON_PUBLIC_RANGES <const> = {
  { 0x00000000, 8 },
  { 0x0A000000, 8 },
  { 0x64400000, 10 },
  { 0x7F000000, 8 },
  { 0xA9FE0000, 16 },
  { 0xAC100000, 12 },
  { 0xC0000000, 24 },
  { 0xC0A80000, 16 },
  { 0xC6120000, 15 },
  { 0xE0000000, 3 },
}

---@param address string In the resolver's text form.
---@return boolean
function M.is_public(address)
  local a, b, c, d = address:match "^(%d+)%.(%d+)%.(%d+)%.(%d+)$"
  if not a then
    -- Global unicast, except 6to4 and Teredo, which embed an IPv4 address of any kind.
    return address:find "^[23]%x%x%x:" ~= nil and not address:find "^2002:" and not address:find "^2001:0?:"
  end
  local number = tonumber(a) << 24 | tonumber(b) << 16 | tonumber(c) << 8 | tonumber(d)
  for _, range in ipairs(NON_PUBLIC_RANGES) do
    local host_bits = 32 - range[2]
    if number >> host_bits == range[1] >> host_bits then
      return false
    end
  end
  return true
end

return M
