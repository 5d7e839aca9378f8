from axcgen.cli import main

main()
