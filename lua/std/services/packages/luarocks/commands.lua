--- The LuaRocks commands that panto supports. `init` and `purge` operate on other trees, and `upload` stores its API
--- key in the user's own LuaRocks configuration.
---@type table<string, { module: string, is_read_only: boolean? }>
return {
  build = { module = "luarocks.cmd.build" },
  config = { module = "luarocks.cmd.config", is_read_only = true },
  doc = { module = "luarocks.cmd.doc", is_read_only = true },
  download = { module = "luarocks.cmd.download", is_read_only = true },
  install = { module = "luarocks.cmd.install" },
  lint = { module = "luarocks.cmd.lint", is_read_only = true },
  list = { module = "luarocks.cmd.list", is_read_only = true },
  make = { module = "luarocks.cmd.make" },
  make_manifest = { module = "luarocks.admin.cmd.make_manifest" },
  new_version = { module = "luarocks.cmd.new_version", is_read_only = true },
  pack = { module = "luarocks.cmd.pack", is_read_only = true },
  path = { module = "luarocks.cmd.path", is_read_only = true },
  remove = { module = "luarocks.cmd.remove" },
  search = { module = "luarocks.cmd.search", is_read_only = true },
  show = { module = "luarocks.cmd.show", is_read_only = true },
  test = { module = "luarocks.cmd.test" },
  unpack = { module = "luarocks.cmd.unpack", is_read_only = true },
  which = { module = "luarocks.cmd.which", is_read_only = true },
  write_rockspec = { module = "luarocks.cmd.write_rockspec", is_read_only = true },
}
