from h2n_service.cli import main

main()
