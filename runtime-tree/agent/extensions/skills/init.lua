--- Skills: directories with a SKILL.md. The model sees only a skill's name and description until it loads the skill.
local prefix = ...
local panto = require "panto"
local registration = panto.lazy_require(prefix .. ".register")

return {
  name = "std.skills",
  activate = function()
    local skills = panto.content.list_documents "skills"
    if next(skills) then
      registration.register_skills(skills)
    end
  end,
}
