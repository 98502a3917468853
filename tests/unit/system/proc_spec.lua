local async = require "std.system.async"
local proc = require "std.system.process"
local stream = require "std.system.stream"
local uv = require "luv"

local function open_pipe()
  local fds = assert(uv.pipe())
  return stream.open_descriptor(fds.read), stream.open_descriptor(fds.write)
end

describe("std.system.process", function()
  it("returns the exit status, stdout and stderr", function()
    local result =
      proc.run { "sh", "-c", 'pwd; echo "$A-$HOME" >&2; exit 3', cwd = "/", env = { A = "a", HOME = false } }
    assert.same({ code = 3, stdout = "/\n", stderr = "a-\n", timed_out = false }, result)
    result = proc.run { "sh", "-c", "kill -TERM $$" }
    assert.same({ 143, 15 }, { result.code, result.signal })
  end)

  it("transfers megabytes in both directions concurrently", function()
    local input = ("\0\255line\n"):rep(1 << 19)
    assert.is_true(proc.run({ "cat", input = input }).stdout == input)
  end)

  it("reports why a program cannot start", function()
    assert.same({ nil, "no-such-program: not found on PATH" }, { proc.run { "no-such-program" } })
    assert.matches("^/no/such/directory: ", select(2, proc.run { "sh", cwd = "/no/such/directory" }))
    assert.matches("NUL", select(2, proc.run { "echo", "a\0b" }))
  end)

  it("does not wait for a program's background descendants", function()
    local result = proc.run { "sh", "-c", "sleep 1000 & echo $!" }
    assert.equal(0, uv.kill(tonumber(result.stdout), "sigkill"))
  end)

  it("terminates a program at its timeout", function()
    local result = proc.run { "sleep", "1000", timeout_ms = 20 }
    assert.is_true(result.timed_out)
    assert.truthy(result.signal)
  end)

  it("kills the process group on cancellation, even if it ignores SIGTERM", function()
    local fds = assert(uv.pipe())
    local output <close> = stream.open_descriptor(fds.read)
    local task = async.spawn(proc.run, { "sh", "-c", "trap '' TERM; sleep 1000 & echo up; wait", stdout = fds.write })
    assert.equal("up", output:read_line())
    uv.fs_close(fds.write)
    async.cancel_tasks { task }
    assert.is_nil((output:read()))
  end)

  it("accepts only known signal names, in either case", function()
    local process <close> = assert(proc.spawn { "sleep", "600" })
    assert.error_matches(function()
      process:kill "stop it"
    end, "no signal is named stop it")
    process:kill "SIGTERM"
    assert.equal(143, process:wait(60000))
  end)

  it("writes an empty chunk list", function()
    local process <close> = assert(proc.spawn { "cat", stdin = "pipe" })
    assert.is_true(process.stdin:write {})
  end)

  it("returns the exit status of each of many concurrent children", function()
    local runs, expected = {}, {}
    for index = 1, 40 do
      expected[index] = index
      runs[index] = function()
        return proc.run({ "sh", "-c", "exit " .. index }).code
      end
    end
    assert.same(expected, async.all(runs))
  end)
end)

describe("std.system.stream", function()
  it("reads the same lines for any chunk boundaries", function()
    local lines = { "one", "", "two\r", "a\u{2028}b", "no line end" }
    local data = table.concat(lines, "\n")
    math.randomseed(9)
    for _ = 1, 30 do
      local reader, writer = open_pipe()
      local writing = async.spawn(function()
        local offset = 1
        while offset <= #data do
          local size = math.random(8)
          assert(writer:write(data:sub(offset, offset + size - 1)))
          offset = offset + size
        end
        writer:close()
      end)
      local received_lines = {}
      for line in reader.read_line, reader do
        received_lines[#received_lines + 1] = line
      end
      writing:await()
      reader:close()
      assert.same(lines, received_lines)
    end
  end)

  it("returns from `read` the bytes that `read_line` buffered", function()
    local reader <close>, writer = open_pipe()
    writer:write "line\nrest"
    writer:close()
    assert.same({ "line", "rest" }, { reader:read_line(), (reader:read()) })
  end)

  it("ends pending reads and fails writes after it is closed", function()
    local reader, writer = open_pipe()
    async.after(1, function()
      reader:close()
    end)
    assert.is_nil((reader:read()))
    assert.matches("EPIPE", select(2, writer:write "x"))
    writer:close()
    assert.same({ nil, "the stream is closed" }, { writer:write "x" })
  end)
end)
