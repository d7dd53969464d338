from dsh_acp.cli.main import main

main()
