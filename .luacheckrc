std = "lua54"
max_line_length = 130
self = false
exclude_files = { "target" }
-- A `<close>` variable does its work by going out of scope.
ignore = { "211/_.*" }
files["lua/panto/kernel"] = { unused_args = false }
files["tests"] = { std = "+busted" }
