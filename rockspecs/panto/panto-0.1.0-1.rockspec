rockspec_format = "3.0"
package = "panto"
version = "0.1.0-1"
-- Built from the top of a checkout: luarocks --lua-version 5.4 make rockspecs/panto/panto-0.1.0-1.rockspec
source = { url = "file://." }
description = {
  summary = "panto's agent as a library for Lua 5.4",
  detailed = "One C module with panto's primitives and Lua sources. It needs cargo and the system's luv.",
  license = "MIT",
}
supported_platforms = { "linux" }
dependencies = { "lua ~> 5.4" }
build = {
  type = "command",
  build_command = "scripts/build-module",
  install = { lib = { panto = "target/module/panto.so" } },
  copy_directories = {},
}
