vim.api.nvim_create_user_command("Dsh", function(command)
  require("dsh").chat(command)
end, { nargs = "*", range = true, desc = "Chat with dsh in CodeCompanion" })
