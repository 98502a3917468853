-- Runs each spec file in its own process, two at a time: panto lua tests/run_parallel.lua [FILE-OR-DIRECTORY...]
local async = require "std.system.async"
local fs = require "std.system.fs"
local proc = require "std.system.process"
local text = require "std.util.text"
local uv = require "luv"

local WORKER_COUNT <const> = 2
local FILE_TIMEOUT_MS <const> = (tonumber(os.getenv "PANTO_TEST_FILE_MINUTES" or "") or 15) * 60 * 1000
local SUMMARY_PATTERN <const> = "(%d+) success%a* / (%d+) failures? / (%d+) errors? / (%d+) pending"

local totals = { passed = 0, failed = 0, skipped = 0 }
local failed_files = {}
local skipped_tests = {}

local function collect_spec_files(path, files)
  if fs.kind(path) ~= "directory" then
    table.insert(files, path)
    return
  end
  for _, name in ipairs(assert(fs.list(path))) do
    if name:find "_spec%.lua$" or fs.kind(path .. "/" .. name) == "directory" then
      collect_spec_files(path .. "/" .. name, files)
    end
  end
end

-- Records the location, title and reason of each skipped test in busted's `output`, as one line.
local function record_skipped_tests(output)
  for _, paragraph in ipairs(text.split(output, "\n\n")) do
    local description = paragraph:match "^%s*Pending %-> (.*)"
    if description then
      table.insert(skipped_tests, (text.trim(description):gsub("\n", ": ")))
    end
  end
end

local function run_spec_file(file)
  local start_ns = uv.hrtime()
  local result = assert(proc.run {
    uv.exepath(),
    "lua",
    "-E",
    "tests/run.lua",
    "--output=plainTerminal",
    file,
    stderr = "stdout",
    timeout_ms = FILE_TIMEOUT_MS,
  })
  local passed_count, failure_count, error_count, skipped_count = result.stdout:match(SUMMARY_PATTERN)
  local failed_count = (failure_count or 0) + (error_count or 0)
  -- A file that crashes, hangs or raises in a callback has failed, whatever busted counted.
  if result.code ~= 0 or not passed_count then
    failed_count = math.max(failed_count, 1)
  end
  totals.passed = totals.passed + (passed_count or 0)
  totals.failed = totals.failed + failed_count
  totals.skipped = totals.skipped + (skipped_count or 0)
  record_skipped_tests(result.stdout)

  local status = "ok"
  if failed_count > 0 then
    status = "FAIL"
  elseif skipped_count ~= "0" then
    status = "SKIP"
  end
  print(("%-4s %s (%d, %.1f s)"):format(status, file, passed_count or 0, (uv.hrtime() - start_ns) / 1e9))
  if failed_count > 0 then
    table.insert(failed_files, file)
    print(("%s\n%s"):format(result.stdout, result.timed_out and "timed out" or "exit status " .. result.code))
  end
  io.stdout:flush()
end

local queue = {}
local paths = arg[1] and arg or { "tests/e2e", "tests/unit" }
for _, path in ipairs(paths) do
  collect_spec_files((path:gsub("/+$", "")), queue)
end
local workers = {}
for index = 1, WORKER_COUNT do
  workers[index] = function()
    while queue[1] do
      run_spec_file(table.remove(queue, 1))
    end
  end
end
async.all(workers)

if skipped_tests[1] then
  table.sort(skipped_tests)
  print("Skipped, so this run does not verify them:\n  " .. table.concat(skipped_tests, "\n  "))
end
if failed_files[1] then
  print("Failed: " .. table.concat(failed_files, " "))
end
print(("%d passed, %d failed, %d skipped"):format(totals.passed, totals.failed, totals.skipped))
os.exit(totals.failed == 0 and totals.passed > 0)
