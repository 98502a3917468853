local calls = require "support.tool_calls"
local confinement = require "support.confinement"
local process = require "std.system.process"
local tables = require "std.util.tables"
local text = require "std.util.text"

local function read_output(command)
  local result = process.run(command)
  return result and result.code == 0 and text.trim(result.stdout) or nil
end

local GIT_IDENTITY = "[user]\nname = Test\nemail = test@example.invalid\n"

local WHEEL = [[
import zipfile
with zipfile.ZipFile("tiny-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "print('tiny works')")
    wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
    wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("tiny-1.0.dist-info/RECORD", "")
]]

-- Each prepares `test_home` and returns a command that prints "tiny works", or nil if its toolchain is absent.
local TOOLCHAINS = {
  ["cargo build"] = function(test_home, user)
    local sysroot = read_output { "rustc", "--print", "sysroot" }
    if not sysroot then
      return nil
    end
    test_home.shared_directory = sysroot
    test_home.env.PATH = (user == "an ordinary user" and test_home.root .. "/shared" or sysroot)
      .. "/bin:"
      .. test_home.env.PATH
    test_home:write(test_home.home .. "/.cargo/credentials.toml", '[registry]\ntoken = "made-up"\n')
    test_home:write("dep/Cargo.toml", '[package]\nname = "dep"\nversion = "0.1.0"\n')
    test_home:write("dep/src/lib.rs", 'pub const TEXT: &str = "tiny works";')
    test_home:write("app/src/main.rs", 'extern crate dep; fn main() { println!("{}", dep::TEXT) }')
    local manifest = '[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\ndep = { git = "file://%s/dep" }\n'
    test_home:write("app/Cargo.toml", manifest:format((test_home.project:gsub(" ", "%%20"))))
    -- A git dependency goes through cargo's cache and its locks.
    return "cd dep && git init -q && git add . && git commit -qm dep && cd ../app && cargo build && target/debug/app"
  end,
  ["npm install"] = function(test_home)
    if not process.which("npm", test_home.env.PATH) then
      return nil
    end
    test_home:write(test_home.home .. "/.npmrc", "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n")
    test_home:write("package/package.json", '{ "name": "tiny", "version": "1.0.0" }')
    test_home:write("package/index.js", 'console.log("tiny works")')
    test_home:write("package.json", '{ "dependencies": { "tiny": "file:tiny.tgz" } }')
    return "tar czf tiny.tgz package && npm install && test -d ~/.npm/_cacache && node node_modules/tiny"
  end,
  ["pip install in a venv"] = function(test_home, user)
    local find = { "-c", "import glob, ensurepip; print(glob.glob(ensurepip.__path__[0] + '/**/pip*.whl')[0])" }
    local pip = read_output(tables.extend({ "python3" }, find))
    local prefix = pip and read_output { "python3", "-c", "import sys; print(sys.base_prefix)" }
    if not prefix then
      return nil
    end
    test_home.shared_directory = prefix
    test_home.env.PATH = (user == "an ordinary user" and test_home.root .. "/shared" or prefix)
      .. "/bin:"
      .. test_home.env.PATH
    test_home.env.LD_LIBRARY_PATH = test_home.root .. "/shared/lib"
    test_home:write(test_home.home .. "/.netrc", "machine example.invalid login made password up\n")
    test_home:write("wheel.py", WHEEL)
    test_home:write("pip.whl", assert(require("std.system.fs").read(pip)))
    -- pip runs from its own wheel, which spares each case the seconds that putting it in the venv takes.
    return "python3 wheel.py && rm wheel.py && python3 -m venv --without-pip env"
      .. " && env/bin/python pip.whl/pip install --no-index --disable-pip-version-check tiny-*.whl"
      .. " && env/bin/python -m tiny"
  end,
}

local function run_script(test_home, script)
  local result = test_home:run_program { "sh", "-ec", script }
  assert(result.code == 0, result.stderr)
end

for _, user in ipairs(confinement.USERS) do
  local test = confinement.can_run_as(user) and it or pending
  for _, layout in ipairs(tables.list_keys(confinement.LAYOUTS)) do
    describe(("under the default policy, as %s in %s,"):format(user, layout), function()
      local function assert_command_succeeds(test_home, command, cwd)
        local options = { wrap = confinement.create_user_wrapper(user, test_home), cwd = cwd, timeout_ms = 300000 }
        local result = calls.run_steps(test_home, { calls.create_shell_call(command) }, options)[1]
        assert(not result.is_error, result.output)
        assert.not_matches("sandbox", result.output)
        return result.output
      end

      for _, name in ipairs(tables.list_keys(TOOLCHAINS)) do
        test(name .. " works", function()
          local test_home <close> = confinement.create_test_home(layout)
          test_home:write(test_home.home .. "/.gitconfig", GIT_IDENTITY)
          local command = TOOLCHAINS[name](test_home, user)
          if not command then
            return pending "its toolchain is not installed"
          end
          assert.matches("tiny works", assert_command_succeeds(test_home, command))
        end)
      end

      for location, directory in pairs { ["a subdirectory"] = "/sub", ["a worktree"] = "/../tree/sub" } do
        test("git commit works from " .. location, function()
          local test_home <close> = confinement.create_test_home(layout)
          test_home:write(test_home.home .. "/.gitconfig", GIT_IDENTITY)
          test_home:write("sub/file", "one")
          run_script(test_home, "git init -q; git add sub; git commit -qm first; git worktree add -q ../tree")
          local command = "echo two > ../new && git add ../new && git commit -qm second && git log --format=%s"
          assert.equal("second\nfirst\n", assert_command_succeeds(test_home, command, test_home.project .. directory))
        end)
      end
    end)
  end
end
