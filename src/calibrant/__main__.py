from calibrant.cli import main

main()
