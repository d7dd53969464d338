-- dsh as an adapter of CodeCompanion. `dsh setup nvim` installs this, and replaces it when it is run again.

local READ_BY_DSH = { "AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", ".cursorrules" }

local M = {}

local function launch()
  local file = vim.api.nvim_get_runtime_file("lua/dsh/launch.json", false)[1]
  if not file then
    return { command = "dsh", args = { "--profile", "acp" }, env = {} }
  end
  return vim.json.decode(table.concat(vim.fn.readfile(file), "\n"))
end

---CodeCompanion puts its rules files before the prompt, whose first line is the session's title. Some of them dsh
---reads by itself.
local function form_messages(adapter, messages, capabilities)
  local prompt = {}
  local rules = {}
  for _, message in ipairs(messages) do
    local file = tostring(message.context and message.context.id):match("^<rules>(.*)</rules>$")
    if not (file and vim.list_contains(READ_BY_DSH, vim.fs.basename(file))) then
      table.insert(file and rules or prompt, message)
    end
  end
  local helpers = require("codecompanion.adapters.acp.helpers")
  return helpers.form_messages(adapter, vim.list_extend(prompt, rules), capabilities)
end

---The adapter. `overrides` is merged into it, as in `{ env = { DSH_MODEL = "openai/qwen3-coder" } }`.
function M.adapter(overrides)
  local start = launch()
  -- Should CodeCompanion change so that we cannot serve buffers, dsh works on the disk and leaves them alone.
  local served = require("dsh.connection").intercept(require("codecompanion.acp"))
  return require("codecompanion.adapters.acp").extend({
    name = "dsh",
    formatted_name = "dsh",
    type = "acp",
    roles = { llm = "assistant", user = "user" },
    opts = { vision = true },
    commands = { default = { start.command, unpack(start.args) } },
    env = start.env,
    defaults = { mcpServers = {}, timeout = 20000 },
    parameters = {
      protocolVersion = 1,
      clientInfo = { name = "CodeCompanion.nvim", version = "1.0.0" },
      clientCapabilities = {
        fs = { readTextFile = served, writeTextFile = served },
        elicitation = served and { form = vim.empty_dict() } or nil,
        _meta = { dsh = { oneField = true } }, -- dsh then asks for a form's fields one by one
      },
    },
    handlers = {
      auth = function() -- without a key, `session/new` says what to do
        return true
      end,
      form_messages = form_messages,
    },
  }, overrides)
end

---`:[range]Dsh [prompt]`
function M.chat(command)
  local installed, codecompanion = pcall(require, "codecompanion")
  if not installed then
    local needs = "dsh needs the plugins olimorris/codecompanion.nvim and nvim-lua/plenary.nvim: "
    return vim.notify(needs .. codecompanion:match("[^\n]*"), vim.log.levels.ERROR)
  end
  if vim.fn.exists(":CodeCompanionChat") == 0 then
    codecompanion.setup()
  end
  local adapters = require("codecompanion.config").adapters.acp
  adapters.dsh = adapters.dsh or M.adapter
  codecompanion.chat(vim.tbl_extend("force", command, { params = { adapter = "dsh" }, user_prompt = command.args }))
end

return M
