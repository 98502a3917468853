local proc = require "std.system.process"
local test_homes = require "support.test_home"

local CREATE_CERTIFICATES = [[
create="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
$create -subj /CN=root -keyout root.key -out root.pem
$create -subj /CN=leaf -keyout leaf.key -out leaf.pem -CA root.pem -CAkey root.key \
  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE]]

local CLIENT_SCRIPT = [[
local async = require "std.system.async"
local http = require "std.system.http"
local url = os.getenv "RELAY_URL"
print(assert(http.fetch(url)).body)
print(assert(http.fetch(url)).body)
%s
print(assert(http.fetch(url)).body)]]

-- Runs `abandon_request` between requests through the relay, and returns the bodies of those.
local function run_client(abandon_request)
  local test_home <close> = test_homes.new()
  assert.equal(0, test_home:run_program({ "sh", "-ec", CREATE_CERTIFICATES }).code)
  local relay_command =
    { assert(proc.which "node"), test_homes.checkout .. "/tests/support/http2_relay.cjs", stdout = "pipe" }
  local relay <close> = assert(proc.spawn(test_home:build_spawn_options(relay_command)))
  local env =
    { RELAY_URL = "https://127.0.0.1:" .. relay.stdout:read_line(), SSL_CERT_FILE = test_home:get_path "root.pem" }
  local result = test_home:run_lua(CLIENT_SCRIPT:format(abandon_request), { env = env })
  assert.equal(0, result.code, result.stderr)
  return result.stdout
end

describe("an HTTP/2 connection on which a relay stops forwarding", function()
  local EXPECTED_OUTPUT = "HTTP/2.0 connection 1\nHTTP/2.0 connection 1\nHTTP/2.0 connection 2\n"

  it("is replaced after a timeout", function()
    assert.equal(EXPECTED_OUTPUT, run_client 'assert(not http.fetch { url = url .. "/freeze", timeout_ms = 300 })')
  end)

  it("is replaced after a cancellation", function()
    local cancel_request =
      'local task = async.spawn(http.fetch, url .. "/freeze") async.sleep(300) async.cancel_tasks { task }'
    assert.equal(EXPECTED_OUTPUT, run_client(cancel_request))
  end)
end)
