local permission_store = require "std.services.permissions.store"
local permissions = require "std.services.permissions"
local test_homes = require "support.test_home"
local tables = require "std.util.tables"
local uv = require "luv"

describe("restricted permissions", function()
  local test_home
  setup(function()
    test_home = test_homes.new()
  end)
  teardown(function()
    test_home:close()
  end)

  local function create_permissions(grant, deny)
    local auth = { own = { variables = { "OWN_KEY" } } }
    local config = { cwd = test_home.project, sources = {}, auth = auth, permissions = { deny = deny } }
    return permissions.create_restricted(permission_store.new {}, config, grant)
  end

  it("hide the current target of a denied path that becomes a symlink", function()
    local directory = uv.fs_realpath(test_home.project)
    local restricted = create_permissions({}, { "fs:read:" .. directory .. "/keys/**" })
    assert.truthy(tables.find_index(restricted:hidden_patterns(), directory .. "/keys/**"))
    assert(uv.fs_symlink("vault", directory .. "/keys"))
    assert.truthy(tables.find_index(restricted:hidden_patterns(), directory .. "/vault/**"))
  end)

  describe("deny a command", function()
    local function is_allowed(line)
      return create_permissions({ "shell:**" }, { "shell:exec:rm **" }):allows("shell:exec:" .. line)
    end

    for _, line in ipairs {
      "rm",
      "cd x && ls | wc -l; rm y",
      "ls & rm y",
      "ls\nrm y",
      "(rm y)",
      "{ rm y; }",
      "! rm y",
      "time rm y",
      "echo $(rm y)",
      'echo "a `rm y`"',
      "echo ${x:-$(rm y)}",
      "echo $((1 + $(rm y)))",
      "cat <(rm y)",
      "ls > $(rm y)",
      "x=$(rm y)",
      "x=(a $(rm y))",
      "[[ -n $(rm y) ]]",
      "cat <<E\n$(rm y)\nE",
      "cat <<'E'\ntext\nE\nrm y",
      "if true; then :; else rm y; fi",
      "while read x; do rm $x; done",
      "for x in a; do rm $x; done",
      "case a in a) rm y;; esac",
      "f() { rm y; }",
      "'rm' y",
      '\\r"m" y',
      "r\\\nm y",
      "/bin/rm y",
      "A=1 rm y",
      "> log rm y",
      "sudo -u x rm y",
      "ls | xargs rm",
      "find . -exec rm {} +",
      "bash -lc 'ls; rm y'",
      "env sh -c \"eval 'rm y'\"",
      "rm y\n((( unclosed",
      "ls; rm y; echo " .. ("a"):rep(70000),
      ("("):rep(5000) .. "rm y" .. (")"):rep(5000),
    } do
      it(("in %q"):format(line:sub(1, 50)), function()
        assert.is_false(is_allowed(line))
      end)
    end

    it("but not its name as text", function()
      for _, line in ipairs { "echo rm y", "echo '; rm y'", "git rm y", "rmdir y", "ls # rm y", "cat <<'E'\n$(rm y)\nE" } do
        assert(is_allowed(line), line)
      end
    end)
  end)

  it("grant a line only if each of its commands is granted", function()
    local restricted = create_permissions { "shell:exec:git **", "shell:exec:wc **", "shell:unconfined:git **" }
    for line, expected in pairs {
      ["exec:git"] = true,
      ['exec:git log "$x" | wc -l > out'] = true,
      ["exec:git log $(git tag)"] = true,
      ["exec:gitk"] = false,
      ["exec:git log; ls"] = false,
      ["exec:git log $(ls)"] = false,
      ["exec:'git log'"] = false,
      ["exec:A=1 git log"] = false,
      ["exec:git log $((x))"] = false,
      ["exec:git log ${x@P}"] = false,
      ["exec:git log 'unclosed"] = false,
      ["unconfined:git push 2>&1 >/dev/null"] = true,
      ["unconfined:git push > out"] = false,
      ["unconfined:> out"] = false,
    } do
      assert(restricted:allows("shell:" .. line) == expected, line)
    end
    assert.is_true(create_permissions({ "shell:exec:**" }):allows "shell:exec:git log 'unclosed")
  end)

  it("agree with bash about which commands a random line runs", function()
    math.randomseed(9)
    local FORMS = { "%s; %s", "%s && %s", "%s\n%s", "( %s ) | { %s; }", "if %s; then %s; fi", "x=$( %s ); %s" }
    tables.extend(FORMS, { ': "$( %s )"; %s', "for i in 1; do %s; done; %s", "case a in (a) %s;; esac; %s" })
    local ATOMS = { "true", "true", ": 'mark'", ": \\; mark", ': "; mark"', "mark", "m'ar'k x", ": a#b", ": 2>&1" }
    local function generate_line(depth)
      return depth == 0 and ATOMS[math.random(#ATOMS)]
        or FORMS[math.random(#FORMS)]:format(
          generate_line(math.random(0, depth - 1)),
          generate_line(math.random(0, depth - 1))
        )
    end
    local granted = create_permissions { "shell:exec:true", "shell:exec:: **", "shell:exec:x=**", "shell:exec:i=" }
    local denying = create_permissions({ "shell:**" }, { "shell:exec:mark **" })
    for _ = 1, 150 do
      local source = generate_line(3)
      local ran = test_home:run_program({ "bash", "-c", "mark() { echo ran >&9; }; exec 9>&2\n" .. source }).stderr
        ~= ""
      assert(denying:allows("shell:exec:" .. source) ~= ran, source)
      assert(granted:allows("shell:exec:" .. source) ~= ran, source)
    end
  end)

  it("deny lines that are nested too deeply or that crash the parser", function()
    local restricted = create_permissions { "shell:exec:ls **" }
    for _, opening in ipairs { "$(", "(", "${x:-", "if ", '"$(', "case a in a) " } do
      assert.is_false(restricted:allows("shell:exec:" .. opening:rep(60000 // #opening)))
    end
    assert.is_false(restricted:allows "shell:exec:ls $( <<  case ")
    assert.is_false(restricted:allows "shell:exec:ls 99999999999999999999>x")
  end)

  it("match a directory and its contents relative to the project", function()
    local restricted = create_permissions({ "fs:*:docs/**", "fs:read:../*.md" }, { "fs:read:docs/private/**" })
    for capability, expected in pairs {
      ["fs:write:docs"] = true,
      ["fs:read:docs/a/b.txt"] = true,
      ["fs:read:docs/../secret"] = false,
      ["fs:read:docs2"] = false,
      ["fs:read:docs/private"] = false,
      ["fs:read:" .. test_home.home .. "/notes.md"] = true,
      ["fs:write:" .. test_home.home .. "/notes.md"] = false,
      ["fs:read:docs/a\0"] = false,
    } do
      assert(restricted:allows(capability) == expected, capability)
    end
  end)

  it("deny a path with too many symlinks", function()
    for index = 1, 90 do
      assert(uv.fs_symlink(index == 90 and test_home.home or "link" .. index + 1, test_home:get_path("link" .. index)))
    end
    for _, start in ipairs { 1, 30, 80 } do
      assert.is_false(create_permissions({ "fs:write:${project}/**" }):allows(("fs:write:link%d/x"):format(start)))
    end
  end)

  it("grant a secret variable only by its exact name", function()
    assert.is_true(create_permissions({ "env:read:**" }):allows "env:read:LANG")
    assert.is_false(create_permissions({ "env:read:**" }):allows "env:read:OWN_KEY")
    assert.is_true(create_permissions({ "env:read:OWN_KEY" }):allows "env:read:OWN_KEY")
  end)
end)
