from readnext.cli import main

main()
