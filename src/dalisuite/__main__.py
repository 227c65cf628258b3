from dalisuite.cli import main

main()
