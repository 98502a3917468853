rockspec_format = "3.0"
package = "panto-popular-themes"
version = "0.1.0-1"
-- Built from this directory, by `panto extension pack` or `panto rocks make`.
source = { url = "file://." }
description = {
  summary = "Tokyo Night, Catppuccin, Gruvbox, Solarized, Nord, Dracula and Kanagawa themes for panto",
  license = "MIT",
}
dependencies = { "lua ~> 5.4", "panto >= 0.1" }
build = {
  type = "builtin",
  modules = { ["panto-popular-themes"] = "init.lua" },
}
