--- Prints the release manifest for an archive: panto lua packaging/manifest.lua ARCHIVE
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local host = require "panto.kernel.host"
local json = require "std.json"
local paths = require "std.system.path"
local releases = require "std.cli.update.release"

local archive = assert(fs.read(arg[1]))
print(json.encode {
  format = releases.FORMAT,
  version = host.version,
  files = {
    [releases.get_platform()] = {
      url = paths.basename(arg[1]),
      size = #archive,
      sha256 = bytes.compute_sha256(archive),
    },
  },
})
