local color = require "std.frontends.tui.render.color"
local fs = require "std.system.fs"
local palette = require "std.frontends.tui.render.palette"
local tables = require "std.util.tables"
local themes = require "std.frontends.tui.render.themes"

local BACKGROUNDS =
  { dark = { "#000000", "#1e1e1e", "#282c34", "#002b36" }, light = { "#ffffff", "#fdf6e3", "#eff1f5" } }

local function compile_codes(colors, depth, background)
  return palette.new({ name = "Test", dark = colors }, { background = background or "dark", depth = depth }).codes
end

-- WCAG's ratio, from 1 to 21.
local function compute_contrast(a, b)
  local one, other = color.compute_luminance(a) + 0.05, color.compute_luminance(b) + 0.05
  return math.max(one / other, other / one)
end

describe("the core themes", function()
  it("are six valid themes, with Panto first", function()
    local names = tables.map(themes, function(theme)
      return assert(palette.validate_theme(theme)) and theme.name
    end)
    assert.same({ "Panto", "Tidepool Tumble", "Mossmallow", "Peachy Pudding", "Plum Pips", "Gilded Inkblot" }, names)
  end)

  it("have sufficient contrast on common backgrounds and on their own tints", function()
    local violations = {}
    for _, theme in ipairs(themes) do
      for mode, backgrounds in pairs(BACKGROUNDS) do
        for _, hex in ipairs(backgrounds) do
          local function check_contrast(role, background_role, min_contrast)
            local background = color.parse_color(hex)
            local background_color = background_role and palette.resolve_color(theme, mode, background_role, background)
              or background
            local contrast = compute_contrast(palette.resolve_color(theme, mode, role), background_color)
            if contrast < min_contrast then
              violations[#violations + 1] = ("%s: %s on %s %s is %.2f"):format(
                theme.name,
                role,
                hex,
                background_role or "",
                contrast
              )
            end
          end
          for role in pairs(theme[mode]) do
            check_contrast(role, nil, role == "border" and 1.4 or 4.5)
          end
          check_contrast("added", "added_bg", 4.5)
          check_contrast("removed", "removed_bg", 4.5)
          check_contrast("added", "added_word_bg", 3)
          check_contrast("removed", "removed_word_bg", 3)
          check_contrast("muted", "selection_bg", 3)
        end
      end
    end
    assert.equal("", table.concat(violations, "\n"))
  end)
end)

describe("a palette", function()
  it("approximates a color in the terminal's color depth", function()
    local colors = { accent = "#5f87ff" }
    assert.equal("1;38;2;95;135;255", compile_codes(colors, 24)["accent bold"])
    assert.equal("38;5;69", compile_codes(colors, 8).accent)
    assert.equal("38;5;22", compile_codes({ success = "#1f6e3d" }, 8).success)
    assert.equal("34", compile_codes(colors, 4).accent)
    assert.equal("7", compile_codes(colors, 4).selection_bg)
  end)

  it("uses no color at depth 0", function()
    local none = compile_codes({ accent = "red", user_bg = 17 }, 0)
    for _, role in ipairs(palette.list_roles()) do
      assert.matches("^[127]?$", none[role])
    end
  end)

  it("accepts color names, numbers, short hex and the default", function()
    local codes =
      compile_codes({ accent = "bright_red", link = 208, code = "#f80", muted = "default", user_bg = "blue" }, 24)
    local actual = { codes.accent, codes.link, codes.code, codes.muted, codes.user_bg }
    assert.same({ "91", "38;5;208", "38;2;255;136;0", "", "44" }, actual)
  end)

  it("inherits missing roles from their parents, then from Panto", function()
    local sparse, core = compile_codes({ accent = "#010203" }, 24), palette.new(themes[1], {}).codes
    assert.equal(sparse.accent, sparse.heading)
    assert.equal(core.error, sparse.removed)
    assert.equal(palette.new(themes[1], { background = "light" }).codes.link, compile_codes({}, 24, "#fdf6e3").link)
  end)

  it("mixes tints with the terminal's background", function()
    assert.equal("48;2;0;20;0", compile_codes({ success = "#00c800" }, 24, "#000000").added_bg)
  end)

  it("reports the invalid field of a theme", function()
    for expected, theme in pairs {
      ["must be a table with a name"] = { dark = {} },
      ["needs a dark or a light"] = { name = "T" },
      ['theme "T": dark must be a table'] = { name = "T", dark = "red" },
      ["dark.acent is not a role (did you mean accent?)"] = { name = "T", dark = { acent = "red" } },
      ["light.link is #12, which is not a color"] = { name = "T", light = { link = "#12" } },
      ["dark.link is 256"] = { name = "T", dark = { link = 256 } },
    } do
      assert.matches(expected, select(2, palette.validate_theme(theme)), 1, true)
    end
  end)

  it("has each role in the manual", function()
    local manual = assert(fs.read "docs/themes.md")
    for _, role in ipairs(palette.list_roles()) do
      assert.matches("`" .. role .. "`", manual, 1, true)
    end
  end)
end)
