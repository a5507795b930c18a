from flowpath_train.cli.main import main

main()
