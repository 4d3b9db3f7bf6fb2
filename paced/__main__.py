from paced.cli import main

main()
