local read_only_commands = require "std.agent.read_only_commands"

describe("is_read_only", function()
  for _, line in ipairs {
    "ls -la src/*.lua",
    "cd src && cat a b | grep -n x | sort | uniq -c | head -3",
    "git -C repo --no-pager log --oneline -5 2>&1",
    "git status; git diff HEAD -- a 2>/dev/null",
    "git branch -a",
    "LC_ALL=C rg -n 'a{2}' src",
    "find . -name '*.lua' -type f",
    "sed -n '10,20p' a",
    'for file in a b; do wc -l < "$file"; done',
    'echo "$(cat a)"',
    "diff <(ls a) <(ls b)",
    "cat <<EOF\n$HOME\nEOF",
  } do
    it("accepts " .. line, function()
      assert.is_true(read_only_commands.is_read_only(line))
    end)
  end

  for _, line in ipairs {
    "git add -A",
    "git branch topic",
    "git tag -d v1",
    "git -c core.pager=x log",
    "git diff --output=a",
    "git grep -Ovim x",
    "git $command",
    "git",
    "echo a > b",
    "echo a >> b",
    "echo a &> b",
    "echo a >& b",
    "echo a >| b",
    "cat <> b",
    "{ ls; } > b",
    "ls | tee b",
    "ls > >(cat)",
    "cat $(rm a)",
    "cat `rm a`",
    "cat < <(rm a)",
    "cat <<EOF\n$(rm a)\nEOF",
    "ls() { rm a; }; ls",
    "./ls",
    "$program a",
    "PATH=. ls",
    "env ls",
    "sleep 1",
    "sed -i s/a/b/ a",
    "sed -n 1p -i a",
    "sed -n 'w b' a",
    "sort -ro b a",
    "sort --out=b a",
    "sort {-o,b} a",
    "sort *",
    "sort $flags a",
    "uniq a b",
    "find . -delete",
    "find . -exec rm {} +",
    "rg --pre ./script x",
    "echo $((x = 1))",
    "ls 'unterminated",
  } do
    it("rejects " .. line, function()
      assert.is_false(read_only_commands.is_read_only(line))
    end)
  end
end)
