from relatum.cli import main

main()
