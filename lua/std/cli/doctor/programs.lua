--- Checks for the external programs that panto runs.
local process = require "std.system.process"

---@type panto.DoctorCheck
return {
  name = "programs",
  run = function(_, report_finding)
    local shell = process.which "bash" or process.which "sh"
    if shell then
      report_finding("ok", "commands run in " .. shell)
    else
      report_finding("fail", "neither bash nor sh is on PATH")
    end
    local compiler = process.which "cc" or process.which "gcc"
    report_finding("ok", compiler and "C rocks build with " .. compiler or "no C compiler, which only C rocks need")
  end,
}
