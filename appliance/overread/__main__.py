from overread.main import main

main()
