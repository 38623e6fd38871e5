from unprior.cli.main import main

main()
