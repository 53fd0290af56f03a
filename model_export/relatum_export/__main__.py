from relatum_export.cli import main

main()
