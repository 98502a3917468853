-- Fuzzes the parsers of user input: keys, patterns, front matter, command lines and rock specs.
local arguments = require "std.cli.arguments"
local decoder = require "std.frontends.tui.terminal.input_decoder"
local front_matter = require "std.util.front_matter"
local fuzz = require "support.fuzz"
local glob = require "std.util.glob"
local interpreter_options = require "std.cli.interpreter.options"
local patterns = require "std.services.permissions.patterns"
local policy = require "std.extensions.activation_policy"
local entry_patterns = require "std.extensions.entry_patterns"
local shell = require "std.services.permissions.shell_analysis"
local specs = require "std.services.packages.spec"
local tables = require "std.util.tables"
local text = require "std.util.text"
local versions = require "std.services.packages.versions"

local template = require "std.util.command_template"

local function create_mutator(samples, keywords)
  return function()
    return fuzz.mutate_text(fuzz.pick_item(samples), keywords)
  end
end

describe("terminal input, fuzzed", function()
  local TYPED = "é\r\27[A\27[1;5C\27OP\27[13;2u\27[27;5;9~\27b\127語\27[200~a\r\nb\27[201~"
    .. "\27]11;rgb:ffff/0000/8080\a\27[?62;4c\27[?1u\27[12;40R\27[I\27[<0;1;2M\27P>|term\27\\\27[97:65;2:1;65u"

  local function decode_chunks(chunks)
    local keys, inputs = decoder.new(), {}
    for _, chunk in ipairs(chunks) do
      tables.extend(inputs, (keys:feed(chunk)))
    end
    return tables.extend(inputs, keys:flush()), keys
  end

  it("decodes to valid text without controls and leaves the decoder usable", function()
    fuzz.check_property(
      2000,
      create_mutator({ TYPED }, { "\27[", "\27O", "\27]", ";", "u", "~", "55296", "1114112" }),
      function(typed)
        local inputs, keys = decode_chunks(fuzz.split_randomly(typed))
        for _, input in ipairs(inputs) do
          assert(utf8.len(input.text or input.paste or input.key or ""))
          assert(not (input.text or ""):find "[\0-\8\11-\31\127]")
        end
        assert.same({ { key = "enter" } }, (keys:feed "\r"))
      end
    )
  end)
end)

describe("capability patterns, fuzzed", function()
  local SAMPLES = { "fs:read:${home}/.ssh/**", "shell:exec:git * --force**", "net:fetch:*.example.test", "mcp:a:${*}" }

  -- The reference implementation, with backtracking.
  local function match_reference(pattern, subject)
    local wildcards, rest = pattern:match "^(%**)(.*)"
    if wildcards == "" then
      return pattern:sub(1, 1) == subject:sub(1, 1)
        and (pattern == "" or match_reference(pattern:sub(2), subject:sub(2)))
    end
    return match_reference(rest, subject)
      or subject:find(wildcards == "*" and "^[^/.]" or "^.") ~= nil and match_reference(pattern, subject:sub(2))
  end

  it("agree with a backtracking matcher", function()
    fuzz.check_property(3000, function()
      local pattern = fuzz.generate_text({ "a", "b", "/", ".", "*", "**", ("ab"):rep(20) }, 7)
      local subject = pattern:gsub("%*", function()
        return fuzz.generate_text({ "a", "b", "/", ".", "\n", "\xFF" }, 2)
      end)
      return pattern, math.random(3) == 1 and fuzz.mutate_text(subject, { "a", "/" }) or subject
    end, function(pattern, subject)
      assert.equal(match_reference(pattern, subject), glob.compile_pattern("c:" .. pattern)("c:" .. subject))
    end)
  end)

  it("are rejected with a message or compile, and match only themselves once escaped", function()
    fuzz.check_property(2000, create_mutator(SAMPLES, { "${project}", "${$}", "..", "~" }), function(pattern)
      local err = patterns.find_pattern_error(pattern)
      assert(type(err or "") == "string")
      if not err then
        patterns.expand_patterns({ pattern }, { home = { "/h" }, project = { "/h/p" } }, "/h/p")
      end
      local matches = glob.compile_pattern("c:" .. glob.escape_literal(pattern))
      assert(matches("c:" .. pattern) and not matches("c:" .. pattern .. "x"))
    end)
  end)
end)

describe("entry patterns, fuzzed", function()
  it("match their own text, and decide with any mixture of rules", function()
    local mutated = create_mutator({ "std.*", "mcp.**.read", "acme.tool", "**" }, { ".*", ".**", ".." })
    fuzz.check_property(1000, function()
      return mutated(), mutated()
    end, function(allowed, denied)
      local layer =
        { values = { extensions = { allow = { allowed, denied }, deny = { denied } } }, rules_trusted = true }
      assert(entry_patterns.matches_pattern(denied, denied))
      local active, rule = policy.decide_activation(policy.collect_rules { layer }, denied, false)
      assert(rule and (not active or rule.pattern ~= denied))
    end)
  end)
end)

describe("front matter, fuzzed", function()
  local SAMPLES = {
    "---\nname: review\ndescription: Use when: asked\nhint: [a] [b]\n---\nBody\n",
    '---\ndescription: >\n  folded\n  text\ntools:\n  - read\n  - {a: 1, b: [2, ~]}\nquoted: "\\u00e9"\n---\n\nBody',
  }
  local KEYWORDS = { "---\n", "...\n", ": ", "- ", "&a ", "*a", "!!int ", "? ", "|", "#", ".nan", "~: ", "<<: " }

  it("parses to fields and a body, or to an error message", function()
    fuzz.check_property(3000, create_mutator(SAMPLES, KEYWORDS), function(document)
      local parsed, err = front_matter.parse_document(text.to_valid_utf8(document))
      if parsed then
        assert.is_table(parsed.fields)
        assert.is_string(parsed.body)
      else
        assert.matches("^the front matter ", err)
      end
    end)
  end)
end)

describe("command lines, fuzzed", function()
  it("of the shell are parsed or marked opaque, and always include the line itself", function()
    local samples = {
      "FOO=1 git commit -m 'a b' && cargo test 2>&1 | tee \"$HOME/x\" > /dev/null",
      'for f in *.c; do sudo env A=b sh -c "rm $(echo $f)"; done; cat <<EOF\n`id`\nEOF\n',
      "case $1 in a) (cd x; ls) ;; esac; f() { diff <(a) ${b:-c} $((1+2)); }; [[ -n $'\\x41' ]]",
    }
    fuzz.check_property(150, create_mutator(samples, { "$(", "<<", ";;", "''", " / ", "eval ", "&" }), function(line)
      local analysis = shell.analyze_line(line)
      assert.equal(line, analysis.spellings[1])
      assert(not (analysis.opaque and analysis.plain))
    end)
  end)

  it("of panto and of panto lua parse to options or an error message", function()
    local flags = {
      { name = "print", short = "p" },
      { name = "model", value = "M" },
      { name = "resume", short = "r", value = "ID", optional = "^%x+$" },
      { name = "source", short = "e", value = "PATH", list = true },
    }
    local samples = { "-pr 12 --model=a:b -e x -e y -- -p text", "-E -W -l a=b -e print(1) -i -- script.lua -v" }
    fuzz.check_property(2000, create_mutator(samples, { " -", " --", "--model" }), function(line)
      local options, err = arguments.parse_arguments(text.split(line, " "), flags)
      assert(options or type(err) == "string")
      options, err = interpreter_options.parse_options(text.split(line, " "))
      assert(options or type(err) == "string")
    end)
  end)

  it("of a slash command reach the template unchanged", function()
    fuzz.check_property(
      1000,
      create_mutator({ "one \"two three\" 'four' $1 %1" }, { "$ARGUMENTS", "$@" }),
      function(argument_text)
        assert.equal("<" .. argument_text .. ">", template.expand_template("<$ARGUMENTS>", argument_text))
        local second = template.expand_template("$2\0$1", argument_text):match "^(.-)%z"
        assert(argument_text:find(second, 1, true))
      end
    )
  end)
end)

describe("rock specs, fuzzed", function()
  it("are rejected with a message, or round-trip as a comparable spec that is no flag or path", function()
    local samples = { "lpeg", "owner/name 1.4.2-1", "Lua-CJSON >= 1.0, < 2", "a ~> 3.1rc2", "b != scm-1" }
    fuzz.check_property(3000, create_mutator(samples, { "..", ">=", ".rock", ".ROCK", "--" }), function(spec_text)
      local spec, err = specs.parse_spec(spec_text)
      if not spec then
        return assert.matches("is not valid", err)
      end
      assert.same(spec, specs.parse_spec(spec.text))
      assert(spec.name:find "^%w[%w._-]*$" and spec.text:find "^%w")
      assert.is_boolean(
        versions.matches_constraints("1.5.0-1", assert(specs.parse_constraints(spec.text:match "^%S+(.*)")))
      )
    end)
  end)
end)
