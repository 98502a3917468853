local masking = require "std.services.masking"
local test_homes = require "support.test_home"
local secrets = require "std.system.secrets"
local text = require "std.util.text"

local RANDOM = "q7Lw2Zr9Xc4Vb8Nm1Kd6Hs3Jf5Gt0PyRa7Ue2Wo9"

local function create_key_lines()
  local lines = {}
  for index = 1, 6 do
    lines[index] = text.base64((RANDOM:rep(2) .. index):reverse():sub(1, 48))
  end
  lines[#lines + 1] = "Zk9q2w=="
  return lines
end
local KEY_LINES = create_key_lines()

local function format_key(separator, prefix)
  local label = "RSA PRIVATE" .. " KEY-----"
  separator = separator .. prefix
  return prefix
    .. table.concat({ "-----BEGIN " .. label, table.concat(KEY_LINES, separator), "-----END " .. label }, separator)
end

describe("a masker", function()
  local test_home, masker
  before_each(function()
    test_home = test_homes.new()
    masker = masking.create_masker(test_home.project)
  end)
  after_each(function()
    test_home:close()
  end)

  it("masks token formats", function()
    for _, token in ipairs {
      "ghp_" .. RANDOM:sub(1, 36),
      "github_pat_11" .. RANDOM .. "_" .. RANDOM,
      "glpat-" .. RANDOM:sub(1, 20),
      "xoxb-" .. "1234567890-" .. RANDOM,
      "sk_live_" .. RANDOM,
      "sk-ant-api03-" .. RANDOM,
      "sk-" .. RANDOM,
      "AKIA" .. RANDOM:sub(1, 16):upper(),
      "AIza" .. RANDOM:sub(1, 35),
      "npm_" .. RANDOM:sub(1, 36),
      "hf_" .. RANDOM:sub(1, 34),
      ("eyJ%s.eyJ%s.%s"):format(RANDOM, RANDOM, RANDOM),
    } do
      assert.equal('use "[redacted]", then', masker:redact(('use "%s", then'):format(token)))
    end
  end)

  it("masks credentials by their syntax", function()
    for template, secret in pairs {
      ["DB_PASSWORD=%s\nPORT=8080"] = "swordfish",
      ["./a/b:3:export API_TOKEN='%s'"] = "two words 99",
      ["URL=postgres://app:%s@db/app"] = "Tr0ub4dor-3",
      ["aws_secret_access_key = %s"] = RANDOM,
      ['{"api_key": "%s"}'] = RANDOM,
      ["//host/:_authToken=%s"] = RANDOM,
      ["> Authorization: Bearer %s"] = RANDOM,
      ['"auth": "%s"'] = text.base64 "me:Tr0ub4dor-3",
    } do
      assert.equal(template:format "[redacted]", masker:redact(template:format(secret)))
    end
  end)

  it("leaves ordinary text alone", function()
    for _, line in ipairs {
      "password = get_password()",
      "    PASSWORD=password,",
      "export GITHUB_TOKEN=$(gh auth token)",
      "API_KEY=your-api-key-here",
      "API_TOKEN=${API_TOKEN}",
      "GITHUB_TOKEN=ghp_" .. ("x"):rep(36),
      "MAX_TOKENS=4096",
      "TOKEN_URL=https://login.test/token",
      "SORT_KEY=created_at_desc",
      "https://user:password@host/",
      "task-scheduler-with-a-long-name sk-learn-is-a-library-name",
      '"ClientToken": "4752b573-40a6-4eac-a8a4-a72058761219"',
      'HEADER = "-----BEGIN PRIVATE KEY-----"\nFOOTER = "-----END PRIVATE KEY-----"',
    } do
      assert.equal(line, masker:redact(line))
    end
  end)

  it("masks every line of a private key, however the lines are joined", function()
    for _, layout in ipairs { { "\n", "" }, { "\r\n", "" }, { "\\n", "" }, { " ", "" }, { "\n", "a/b.txt:12:" } } do
      local redacted = masker:redact(format_key(layout[1], layout[2]))
      assert.equal(#KEY_LINES, text.count(redacted, layout[1] .. layout[2] .. "[redacted]"), redacted)
    end
  end)

  it("masks the start or the end of a private key", function()
    local key = format_key("\n", "")
    for _, part in ipairs { key:sub(1, 161), key:sub(162) } do
      assert.is_nil(masker:redact(part):gsub("redacted", ""):find(("[%w=]"):rep(8)))
    end
  end)

  it("masks the secrets of configuration files", function()
    for path, template in pairs {
      ["a/.env.local"] = "PORT=8080\nsmtp_pass = '%s' # mail\n",
      [".npmrc"] = "//host/:_password=%s\nalways-auth=true\n",
      [".pypirc"] = "[index]\nusername = me\npassword = %s\n",
      [".netrc"] = "machine host login me password %s\n",
      [".pgpass"] = "host:5432:db:me:%s\n",
      [".git-credentials"] = "https://me:%s@host\n",
      ["gh/hosts.yml"] = "host:\n  oauth_token: %s\n  user: me\n",
      [".m2/settings.xml"] = "<server><password>%s</password></server>",
      ["secrets.json"] = '{"password":"%s","port":1}',
    } do
      local content = template:format "tulip"
      local redacted = masking.create_masker(test_home.project):redact(content, test_home:write(path, content))
      assert.equal(template:format "[redacted]", redacted)
    end
  end)

  it("masks a password that is an ordinary word only next to its name", function()
    masker:scan_file(test_home:write(".env", "DB_PASSWORD=postgres\n"))
    assert.equal("DB_PASSWORD=[redacted] for postgres", masker:redact "DB_PASSWORD=postgres for postgres")
  end)

  it("masks the same in a stream, wherever the chunks end", function()
    masker:scan_file(test_home:write(".env", "APP_SECRET=plain words as secret\n"))
    local content = ("a ghp_%s b\nplain words as secret\n%s\nDB_PASS=Tr0ub4dor-3"):format(RANDOM, format_key("\n", ""))
    local expected = masker:redact(content)
    for chunk_bytes = 1, 80 do
      local stream = masker:create_stream()
      local fragments = {}
      for offset = 1, #content, chunk_bytes do
        fragments[#fragments + 1] = stream:push(content:sub(offset, offset + chunk_bytes - 1))
      end
      assert.equal(expected, table.concat(fragments) .. stream:finish())
    end
  end)

  it("flushes an incomplete line up to a possible secret", function()
    local stream = masker:create_stream()
    assert.equal("Working...", stream:push "Working..." .. stream:flush())
    assert.equal(" with ", stream:push " with ghp_q7Lw" .. stream:flush())
    assert.equal("[redacted]\n", stream:push(RANDOM .. "\n"))
  end)

  it("masks a token anywhere in a very long line of a stream", function()
    local stream = masker:create_stream()
    local content = (("."):rep(956) .. "ghp_" .. RANDOM):rep(1000)
    local fragments = {}
    for offset = 1, #content, 65521 do
      fragments[#fragments + 1] = stream:push(content:sub(offset, offset + 65520))
    end
    assert.is_true(table.concat(fragments) .. stream:finish() == (("."):rep(956) .. "[redacted]"):rep(1000))
  end)
end)

describe("a remembered key", function()
  it("is ignored if it is a placeholder", function()
    for _, key in ipairs { "lm-studio", "not-needed", "sk-no-key-required", "anything" } do
      secrets.remember(key)
      assert.equal("use " .. key, secrets.redact("use " .. key))
    end
  end)

  it("is not masked inside a longer word or file name if it consists of words", function()
    secrets.remember "tulip-server"
    assert.equal("[redacted]: docs/tulip-server.md", secrets.redact "tulip-server: docs/tulip-server.md")
  end)
end)
