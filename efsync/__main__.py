from efsync.cli.main import main

main()
