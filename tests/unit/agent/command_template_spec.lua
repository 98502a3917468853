local template = require "std.util.command_template"

describe("a command template", function()
  for _, source in ipairs {
    "```sh\nawk '{print $1}'\necho \"$2\" $@\n```",
    "- ~~~\n  echo $1\n  ~~~",
    "````\n```\n$1\n```\n````",
    "Don't change `awk '{print $1, $2}'`.",
    "It costs $1,500, $2.50 or $1k.",
    "It costs $5.",
    "Keep \\$1, $HOME and $$.",
  } do
    it("keeps the text of " .. source:gsub("\n", " "), function()
      assert.equal(source, template.expand_template(source, ""))
      assert.equal(source .. "\n\na b", template.expand_template(source, "a b"))
    end)
  end

  for _, case in ipairs {
    { "expands after a fence", "```\n$1\n```\nFix $1.", "a", "```\n$1\n```\nFix a." },
    { "expands $ARGUMENTS in a fence", "```\ngit show $ARGUMENTS\n```", "a b", "```\ngit show a b\n```" },
    { "expands in inline code and quotes", "`cat $1.txt` '$2' $@", "a b", "`cat a.txt` 'b' a b" },
    { "expands an omitted optional argument to nothing", "$1|$2", "a", "a|" },
    { "keeps $1 when there are no arguments", "It costs $1 each.", "", "It costs $1 each." },
    { "keeps a price beside $ARGUMENTS", "$ARGUMENTS for $3", "a b c", "a b c for $3" },
    { "keeps a price that has an argument", "Fix $1 for $5", "a b c d e", "Fix a for $5\n\nb c d e" },
    { "expands a number that skips one argument", "$1 $3", "a b c", "a c" },
    { "appends unused arguments", "Fix $1", "12 and 'be brief'", "Fix 12\n\nand 'be brief'" },
  } do
    it(case[1], function()
      assert.equal(case[4], template.expand_template(case[2], case[3]))
    end)
  end
end)
